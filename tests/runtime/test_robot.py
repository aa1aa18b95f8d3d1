"""A robot's description, settings, copies and poses."""

import copy
import math
import pickle

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import kinegen as kg
from support.peers import assert_close
from support.project import ARM, run_python

Q = [0.3, -0.5, 1.0]
WALL = kg.Pose((1, 2, 3), (1, 0, 0, 1))


def test_description(hopper, rng):
    assert (hopper.name, hopper.joint_names) == ("hopper", ["hip", "leg"])
    assert hopper.link_names == ["body", "thigh", "shin", "foot"]
    assert (hopper.position_count, hopper.generalized_count) == (9, 8)
    assert hopper.neutral().tolist() == [0, 0, 0, 0, 0, 0, 1, 0, 0]
    assert hopper.lower_limits.tolist() == [-math.inf] * 7 + [-1, 0]
    assert hopper.effort_limits.tolist() == [math.inf] * 6 + [60, 600]
    q = np.array([hopper.random_configuration(rng) for _ in range(200)])
    assert_close([q[:, 7:].min(axis=0), q[:, 7:].max(axis=0)], [[-1, 0], [1, 0.2]], 0.05)
    assert_close(np.linalg.norm(q[:, 3:7], axis=1), np.ones(200), 1e-15)
    with pytest.raises(ValueError, match='Did you mean "hip"'):
        hopper.position_slice("hips")


@pytest.mark.parametrize("angle", [0, 1e-12, 1e-4, 0.01, 1, 3.14])
def test_integrate_turns_in_world_axes_and_difference_undoes_it(hopper, angle, rng):
    q, dq = hopper.random_configuration(rng), rng.normal(size=8)
    dq[:3] *= angle / np.linalg.norm(dq[:3])
    moved = hopper.integrate(q, dq)
    turned = Rotation.from_rotvec(dq[:3]) * Rotation.from_quat(q[3:7])
    assert_close(Rotation.from_quat(moved[3:7]).as_matrix(), turned.as_matrix(), 1e-14)
    assert_close(moved[:3], q[:3] + dq[3:6], 1e-15)
    assert_close(hopper.difference(q, moved), dq, 1e-14)
    moved[3:7] *= -1
    assert_close(hopper.difference(q, moved), dq, 1e-14)


def test_a_base_frame_moves_the_robot_and_not_gravity(arm):
    mounted = arm.fork()
    mounted.set_base_frame(WALL)
    assert_close(
        mounted.forward_kinematics_all(Q), WALL.matrix @ arm.forward_kinematics_all(Q).matrix
    )
    arm.set_gravity(WALL.rotation.T @ (0, 0, -9.80665))
    assert_close(mounted.inverse_dynamics(Q, Q, Q), arm.inverse_dynamics(Q, Q, Q))


def test_refused_settings_change_nothing(arm, hopper):
    before = arm.gravity(Q)
    for change in (
        lambda: arm.set_gravity((0, math.nan, 0)),
        lambda: arm.set_gravity(9.81),
        lambda: arm.set_gravity(np.ones((2, 3))),
        lambda: arm.set_base_frame(2 * WALL.matrix),
        lambda: arm.set_base_frame(WALL.matrix.T),
        lambda: hopper.set_base_frame(WALL),
    ):
        with pytest.raises(ValueError):
            change()
    assert np.array_equal(arm.gravity(Q), before)


def test_copies_start_with_the_settings_and_then_have_their_own(arm):
    standard = arm.gravity(Q)
    arm.set_gravity((0, 0, -2 * 9.80665))
    for other in arm.fork(), copy.copy(arm), copy.deepcopy(arm), pickle.loads(pickle.dumps(arm)):
        assert_close(other.gravity(Q), 2 * standard)
        other.set_gravity((0, 0, 0))
        assert not other.gravity(Q).any()
        assert_close(arm.gravity(Q), 2 * standard)
    assert_close(kg.build(ARM).gravity(Q), standard)


def test_a_pickle_loads_in_another_process_without_the_compiler(arm, tmp_path):
    arm.set_base_frame(WALL)
    (tmp_path / "arm.pickle").write_bytes(pickle.dumps((arm, arm.link_id("tool"))))
    code = f"""
import pickle, sys
robot, tool = pickle.load(open("arm.pickle", "rb"))
print(robot.jacobian({Q}, tool).tolist(), "sympy" in sys.modules)
"""
    expected = f"{arm.jacobian(Q, 'tool').tolist()} False\n"
    assert run_python("-c", code, cwd=tmp_path, KINEGEN_CFLAGS="") == expected


def test_a_tool_is_a_frame_fixed_to_the_target(arm, rng):
    q, qd, qdd = rng.normal(size=(3, 2, 3))
    flange = kg.Pose((0.3, 0, 0))
    for method, state in [
        (arm.forward_kinematics, [q]),
        (arm.jacobian, [q]),
        (arm.jacobian_derivative, [q, qd]),
        (arm.forward_velocity_kinematics, [q, qd]),
        (arm.forward_acceleration_kinematics, [q, qd, qdd]),
    ]:
        assert_close(method(*state, "forearm", tool=flange), method(*state, "tool"))


def test_poses(rng):
    quaternions = np.vstack([rng.normal(size=(50, 4)), np.eye(4)])
    poses, rotations = kg.Pose((1, 2, 3), quaternions), Rotation.from_quat(quaternions)
    assert_close(poses.rotation, rotations.as_matrix(), 1e-14)
    assert_close(poses.rotation_xyzw, rotations.as_quat(canonical=True), 1e-14)
    assert [pose.translation.tolist() for pose in poses] == [[1, 2, 3]] * 54
    assert np.shares_memory(poses[3].translation, poses.matrix)
    assert np.array_equal(pickle.loads(pickle.dumps(poses)), poses)
    with pytest.raises(ValueError, match="zero"):
        kg.Pose(rotation_xyzw=(0, 0, 0, 0))


def test_errors_survive_the_trip_from_a_worker_process():
    error = pickle.loads(pickle.dumps(kg.SolverError("far", 0.5)))
    assert isinstance(error, kg.KinegenError) and (str(error), error.residual) == ("far", 0.5)
