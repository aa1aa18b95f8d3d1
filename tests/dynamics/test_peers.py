"""Real arms, a quadruped and a humanoid against Pinocchio and dynibo."""

import dynibo
import numpy as np
import pinocchio as pin
import pytest

import kinegen as kg
from support.peers import G1, GO2, PANDA, XARM7, Pinocchio, assert_close, assert_matches_pinocchio

ROBOTS = pytest.mark.parametrize(
    ("path", "floating"), [(XARM7, False), (GO2, True), (G1, True)], ids=["xArm7", "Go2", "G1"]
)


@ROBOTS
def test_pinocchio(path, floating, rng):
    robot = kg.build(kg.Model.from_urdf(path, floating_base=floating))
    for _ in range(3):
        assert_matches_pinocchio(path, robot, rng)


@pytest.mark.parametrize("path", [GO2, G1], ids=["Go2", "G1"])
def test_whole_body_quantities(path, rng):
    robot = kg.build(kg.Model.from_urdf(path, floating_base=True))
    q, qd = robot.random_configuration(rng), rng.normal(size=robot.generalized_count)
    peer = Pinocchio(path, robot, q, qd)
    assert_close(robot.center_of_mass(q), pin.centerOfMass(*peer.state))
    assert_close(robot.center_of_mass_jacobian(q), pin.jacobianCenterOfMass(*peer.state) @ peer.T)
    assert_close(robot.centroidal_momentum_matrix(q), peer.centroidal_momentum_matrix())
    assert_close(robot.kinetic_energy(q, qd), pin.computeKineticEnergy(*peer.state, peer.v))
    assert_close(robot.potential_energy(q), pin.computePotentialEnergy(*peer.state))


@ROBOTS
def test_dynibo(path, floating, rng):
    robot = kg.build(kg.Model.from_urdf(path, floating_base=floating))
    peer = (dynibo.FloatingRobot if floating else dynibo.Robot).from_urdf(str(path))
    G = robot.generalized_count
    q, (qd, qdd, forces) = robot.random_configuration(rng), rng.normal(size=(3, G))
    # dynibo's coordinates are breadth first, after those of the base.
    layout = kg.Model.from_urdf(path, joint_order="breadth_first")._layout()
    joints = [robot.velocity_slice(joint.name).start for joint in layout.independent]
    order = [*range(6 * floating), *joints]
    state = [q[np.add(joints, floating)]]
    if floating:
        twists = (dynibo.Twist(x[:3].tolist(), x[3:6].tolist()) for x in (qd, qdd))
        state.insert(0, dynibo.BaseState(dynibo.Pose(q[:3].tolist(), q[3:7].tolist()), *twists))
    wrenches = {link: rng.normal(size=(2, 3)).tolist() for link in robot.link_names}
    ours = [kg.Load(robot.link_id(link), *wrench) for link, wrench in wrenches.items()]
    theirs = [dynibo.Load(peer.link_id(link), *wrench) for link, wrench in wrenches.items()]

    assert_close(robot.mass_matrix(q)[order][:, order], peer.mass_matrix(*state).reshape(G, G))
    assert_close(robot.gravity(q, ours)[order], peer.gravity(*state, theirs))
    assert_close(
        robot.velocity_product_forces(q, qd)[order],
        peer.velocity_product_forces(*state, qd[joints]),
    )
    assert_close(
        robot.inverse_dynamics(q, qd, qdd, ours)[order],
        peer.inverse_dynamics(*state, qd[joints], qdd[joints], theirs),
    )
    assert_close(
        robot.forward_dynamics(q, qd, forces, ours)[order],
        peer.forward_dynamics(*state, qd[joints], forces[order], theirs),
    )
    for link in robot.link_names:
        target = peer.link_id(link)
        pose = peer.forward_kinematics(*state, target)
        assert_close(
            robot.forward_kinematics(q, link), kg.Pose(pose.translation, pose.rotation_xyzw)
        )
        assert_close(
            robot.jacobian(q, link)[:, order], peer.jacobian(*state, target).reshape(G, 6).T
        )
        assert_close(
            robot.jacobian_derivative(q, qd, link)[:, order],
            peer.jacobian_derivative(*state, qd[joints], target).reshape(G, 6).T,
        )


def test_the_pandas_fingers_move_together(rng):
    free, robot = kg.build(kg.Model.from_urdf(PANDA, mimic=False)), kg.build(PANDA)
    assert_matches_pinocchio(PANDA, free, rng)
    assert robot.joint_names == free.joint_names[:8]

    A = np.eye(8)[[*range(8), 7]]
    q, (qd, qdd) = robot.random_configuration(rng), rng.normal(size=(2, 8))
    loads = [kg.Load("panda_rightfinger", *rng.normal(size=(2, 3)))]
    peer = Pinocchio(PANDA, free, A @ q, A @ qd)
    efforts = A.T @ peer.inverse_dynamics(A @ qdd, loads)
    assert_close(robot.inverse_dynamics(q, qd, qdd, loads), efforts)
    assert_close(robot.forward_dynamics(q, qd, efforts, loads), qdd)
    assert_close(robot.mass_matrix(q), A.T @ peer.mass_matrix() @ A)
    assert_close(robot.jacobian(q, "panda_rightfinger"), peer.jacobian("panda_rightfinger") @ A)
