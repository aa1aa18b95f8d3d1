"""Real robot files, and Pinocchio in kinegen's conventions. The benchmarks use this too."""

import sysconfig
from pathlib import Path

import numpy as np
import pinocchio as pin

import kinegen as kg

ROBOTS = Path(sysconfig.get_paths()["purelib"], "cmeel.prefix/share/example-robot-data/robots")
XARM7 = ROBOTS / "xarm_description/urdf/xarm7.urdf"
PANDA = ROBOTS / "panda_description/urdf/panda.urdf"
GO2 = ROBOTS / "go2_description/urdf/go2.urdf"
G1 = ROBOTS / "g1_description/urdf/g1_29dof_rev_1_0.urdf"

ANGULAR_FIRST = [3, 4, 5, 0, 1, 2]


class Pinocchio:
    """Answers for one state (q, qd), with joints matched by name.

    Pinocchio's velocity is v = T qd: its base velocity is in base axes, linear first.
    """

    def __init__(self, path, robot, q, qd):
        base = [pin.JointModelFreeFlyer()] if robot.floating_base else []
        self.model = model = pin.buildModelFromUrdf(str(path), *base)
        model.gravity.linear = np.array([0, 0, -9.80665])
        self.data = model.createData()
        self.q, self.T = pin.neutral(model), np.zeros((model.nv, robot.generalized_count))
        self.T_dot = np.zeros_like(self.T)
        for name in robot.joint_names:
            joint, (angle,) = model.joints[model.getJointId(name)], q[robot.position_slice(name)]
            values = [angle] if joint.nq == 1 else [np.cos(angle), np.sin(angle)]
            self.q[joint.idx_q : joint.idx_q + joint.nq] = values
            self.T[joint.idx_v, robot.velocity_slice(name)] = 1
        if robot.floating_base:
            self.q[:7] = q[:7]
            R = pin.XYZQUATToSE3(q[:7]).rotation
            self.T[:3, 3:6] = self.T[3:6, :3] = R.T
            self.T_dot[:3, 3:6] = self.T_dot[3:6, :3] = -R.T @ pin.skew(qd[:3])
        self.qd, self.v = qd, self.T @ qd
        self.state = (model, self.data, self.q)

    def a(self, qdd):
        return self.T @ qdd + self.T_dot @ self.qd

    def frame(self, link):
        return self.model.getFrameId(link, pin.FrameType.BODY)

    def external(self, loads):
        """Resisting loads as Pinocchio's applied forces on joints."""
        forces = [pin.Force.Zero() for _ in range(self.model.njoints)]
        for load in loads:
            frame = self.model.frames[self.frame(load.link_id)]
            forces[frame.parentJoint] -= frame.placement.act(pin.Force(+load.force, +load.torque))
        return forces

    def inverse_dynamics(self, qdd, loads=()):
        return self.T.T @ pin.rnea(*self.state, self.v, self.a(qdd), self.external(loads))

    def forward_dynamics(self, forces, loads=()):
        a = pin.aba(*self.state, self.v, self.T @ forces, self.external(loads))
        return self.T.T @ (a - self.T_dot @ self.qd)

    def mass_matrix(self):
        return self.T.T @ pin.crba(*self.state) @ self.T

    def coriolis_matrix(self):
        C = pin.computeCoriolisMatrix(*self.state, self.v)
        return self.T.T @ (C @ self.T + pin.crba(*self.state) @ self.T_dot)

    def pose(self, link):
        pin.framesForwardKinematics(*self.state)
        return self.data.oMf[self.frame(link)].homogeneous

    def jacobian(self, link):
        J = pin.computeFrameJacobian(*self.state, self.frame(link), pin.LOCAL_WORLD_ALIGNED)
        return J.reshape(6, -1)[ANGULAR_FIRST] @ self.T

    def acceleration(self, qdd, link):
        pin.forwardKinematics(*self.state, self.v, self.a(qdd))
        a = pin.getFrameClassicalAcceleration(
            *self.state[:2], self.frame(link), pin.LOCAL_WORLD_ALIGNED
        )
        return a.vector[ANGULAR_FIRST]

    def centroidal_momentum_matrix(self):
        return pin.computeCentroidalMap(*self.state)[ANGULAR_FIRST] @ self.T


def assert_close(actual, expected, tolerance=1e-9):
    """To a tolerance relative to the largest entry, or absolute if that is below one."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape
    size = np.abs(expected).max(initial=1.0)
    assert np.abs(actual - expected).max(initial=0.0) <= tolerance * size, f"\n{actual}\n{expected}"


def assert_matches_pinocchio(path, robot, rng, *, forward=True):
    """Kinematics of every link and all the dynamics, with loads, in one random state."""
    G = robot.generalized_count
    q = robot.integrate(robot.neutral(), rng.uniform(-1.5, 1.5, G))
    qd, qdd, forces = rng.normal(size=(3, G))
    loads = [kg.Load(link, *rng.normal(size=(2, 3))) for link in robot.link_names]
    peer = Pinocchio(path, robot, q, qd)
    for link in robot.link_names:
        assert_close(robot.forward_kinematics(q, link), peer.pose(link))
        assert_close(robot.jacobian(q, link), peer.jacobian(link))
        assert_close(robot.forward_velocity_kinematics(q, qd, link), peer.jacobian(link) @ qd)
        acceleration = robot.forward_acceleration_kinematics(q, qd, qdd, link)
        assert_close(acceleration, peer.acceleration(qdd, link))
    assert_close(robot.mass_matrix(q), peer.mass_matrix())
    assert_close(robot.coriolis_matrix(q, qd), peer.coriolis_matrix())
    for some in [], loads:
        assert_close(robot.inverse_dynamics(q, qd, qdd, some), peer.inverse_dynamics(qdd, some))
        if forward:
            accelerations = robot.forward_dynamics(q, qd, forces, some)
            assert_close(accelerations, peer.forward_dynamics(forces, some))
    return peer
