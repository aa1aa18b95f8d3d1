"""Composing poses, and the error between them."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import kinegen as kg
from support import rigs
from support.peers import assert_close

ANGLES = [0, 1e-12, 9e-5, 1.1e-4, 0.01, 1, 3, np.pi - 1e-3, np.pi - 1e-9]


def poses(rng, *lead):
    return kg.Pose(rng.normal(size=(*lead, 3)), rng.normal(size=(*lead, 4)))


def turned(pose, turn, shift):
    rotation = Rotation.from_rotvec(turn) * Rotation.from_matrix(pose.rotation.copy())
    return kg.Pose(pose.translation + shift, rotation.as_quat())


def test_poses_compose_and_invert_in_batches(rng):
    a, b = poses(rng, 4, 1), poses(rng, 3)
    assert isinstance(a @ b, kg.Pose)
    assert_close((a @ b)[2, 1], a.matrix[2, 0] @ b.matrix[1], 1e-15)
    assert_close(a.inverse(), np.linalg.inv(a.matrix), 1e-14)
    assert_close(b[0] @ b[0].inverse(), np.eye(4), 1e-14)
    assert_close(b[0] @ np.array([0, 0, 0, 1]), [*b.translation[0], 1])


@pytest.mark.parametrize("angle", ANGLES)
def test_the_error_is_the_turn_and_the_shift_in_world_axes(rng, angle):
    for axis in [*np.eye(3), *Rotation.random(3, rng).as_matrix()[:, 0]]:
        pose, shift = poses(rng), rng.normal(size=3)
        assert_close(pose.error(turned(pose, angle * axis, shift)), [*angle * axis, *shift], 1e-14)


def test_half_a_turn_and_none():
    flipped = kg.Pose(rotation_xyzw=(0, 1, 0, 0))
    assert_close(abs(kg.Pose().error(flipped)), [0, np.pi, 0, 0, 0, 0], 1e-15)
    about_y = [[0, 0, np.pi / 2], [0, 1, 0], [np.pi / 2, 0, 0]]
    assert_close(abs(kg.Pose().error_jacobian(flipped)[:3, :3]), about_y, 1e-15)
    assert_close(flipped.error_jacobian(flipped), -np.eye(6), 0)


@pytest.mark.parametrize("angle", ANGLES[:-1])
def test_the_errors_jacobian_gives_its_derivative_by_q(hopper, rng, angle):
    q, _ = rigs.state(hopper, rng)
    pose, steps = hopper.forward_kinematics(q, "foot"), 1e-5 * np.eye(hopper.generalized_count)
    desired = turned(pose, angle * np.array([2, -1, 2]) / 3, (0.1, 0.2, 0.3))
    ahead, behind = (
        hopper.forward_kinematics(hopper.integrate(q, dq), "foot").error(desired)
        for dq in (steps, -steps)
    )
    derivative = pose.error_jacobian(desired) @ hopper.jacobian(q, "foot")
    assert_close(derivative, (ahead - behind).T / 2e-5, 1e-9)


def test_errors_broadcast_and_refuse_what_is_no_pose(rng):
    a, b = poses(rng, 4, 1), poses(rng, 3)
    assert_close(a.error(b.matrix)[2, 1], a[2, 0].error(b[1]), 0)
    assert_close(a.error_jacobian(b)[2, 1], a[2, 0].error_jacobian(b[1]), 0)
    with pytest.raises(ValueError, match="desired is not a rigid pose"):
        a.error(2 * np.eye(4))
