"""Composing poses, and the error between them."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import kinegen as kg
from support import rigs
from support.peers import assert_close
from support.project import ARM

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


@pytest.mark.parametrize(("first", "second"), [((), ()), ((5,), ()), ((), (5,)), ((2, 1), (3,))])
def test_each_form_of_a_rotation_gives_the_same_pose(rng, first, second):
    p, rpy = rng.normal(size=(*first, 3)), rng.uniform(-4, 4, (*second, 3))
    rotations = Rotation.from_euler("xyz", rpy.reshape(-1, 3))
    R = rotations.as_matrix().reshape(*second, 3, 3)
    expected = np.tile(np.eye(4), (*np.broadcast_shapes(first, second), 1, 1))
    expected[..., :3, :3], expected[..., :3, 3] = R, p
    forms = {"rpy": rpy, "rotation": R, "rotation_xyzw": rotations.as_quat().reshape(*second, 4)}
    for convert in np.array, np.asfortranarray, np.ndarray.tolist:
        for form, given in forms.items():
            assert_close(kg.Pose(convert(p), **{form: convert(given)}), expected, 2e-15)
        assert_close(kg.Pose(matrix=convert(expected)), expected, 0)
    assert_close(kg.Pose(matrix=expected.astype(np.float32)), expected, 1e-6)
    assert not np.shares_memory(kg.Pose(matrix=expected).matrix, expected)


@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        ({"rotation": np.diag([1, 1, -1])}, ValueError, "right-handed"),
        ({"rotation": [np.eye(3), 1.001 * np.eye(3)]}, ValueError, "orthonormal"),
        ({"rotation": np.eye(4)}, ValueError, "rotation must be a 3x3 matrix"),
        ({"matrix": np.diag([1, 1, 1, 2])}, ValueError, "matrix is not a rigid pose"),
        ({"matrix": np.diag([1, 1, 1, np.nan])}, ValueError, "matrix"),
        ({"matrix": np.eye(3)}, ValueError, "4x4"),
        ({"rpy": (0, np.inf, 0)}, ValueError, "rpy"),
        ({"rpy": (0, 0, 0, 1)}, ValueError, "rpy must have 3 entries"),
        ({"rpy": ("0", "0", "0")}, TypeError, "real numbers"),
        ({"rotation_xyzw": [(0, 0, 0, 1), (0, 0, 0, 0)]}, ValueError, "is zero"),
        ({"translation": np.zeros((2, 3)), "rpy": np.zeros((3, 3))}, ValueError, "broadcast"),
        ({"rpy": (0, 0, 0), "rotation_xyzw": (0, 0, 0, 1)}, TypeError, "only one"),
        ({"translation": (0, 0, 0), "matrix": np.eye(4)}, TypeError, "alone"),
    ],
)
def test_what_is_no_pose_is_refused(given, error, message):
    with pytest.raises(error, match=message):
        kg.Pose(**given)


def test_the_parts_are_views_with_any_strides(rng):
    batch = poses(rng, 4, 3)[::-2, 1]
    assert_close(batch.inverse() @ batch, [np.eye(4)] * 2, 1e-14)
    assert_close(batch.rotation, batch.matrix[:, :3, :3], 0)
    batch.translation[1] = 1, 2, 3
    assert_close(batch[-1].matrix[:, 3], [1, 2, 3, 1], 0)
    batch.matrix.flags.writeable = False
    assert not batch.rotation.flags.writeable
    assert batch[:0].error_jacobian(kg.Pose()).shape == (0, 6, 6)


@pytest.mark.parametrize("lead", [(), (2, 5)])
def test_a_list_of_targets_gives_their_poses(hopper, rng, lead):
    q, targets = rigs.state(hopper, rng, lead)[0], ["foot", 0, hopper.link_id("foot")]
    expected = np.stack([hopper.forward_kinematics(q, x) for x in targets], axis=-3)
    for given in targets, tuple(targets), iter(targets), np.array([targets[2], 0, targets[2]]):
        assert_close(hopper.forward_kinematics(q, given), expected, 1e-14)
    out = kg.Pose(np.zeros((*lead, 3, 3)))
    assert hopper.forward_kinematics(q, targets, out=out).matrix is out.matrix
    assert_close(out, expected, 1e-14)
    assert hopper.forward_kinematics(q, []).translation.shape == (*lead, 0, 3)
    with pytest.raises(TypeError, match="tool= is for a single target"):
        hopper.forward_kinematics(q, targets, tool=kg.Pose())
    with pytest.raises(TypeError, match="a list of names or ids, not set"):
        hopper.forward_kinematics(q, {"foot"})


def test_poses_hold_symbols_within_a_function(rng):
    fixed = poses(rng)

    def members(robot, q, p, rpy, xyzw):
        (first, tool), turned = robot.forward_kinematics(q, [1, "tool"]), kg.Pose(p, rpy=rpy)
        mixed = kg.Pose(p, rotation=fixed.rotation) @ kg.Pose(rotation=tool.rotation).inverse()
        chained = fixed @ kg.Pose(matrix=tool.matrix) @ kg.Pose((p[0], 0, 1), xyzw) @ fixed
        return (
            *(turned.error(tool), fixed.error(tool), fixed.error_jacobian(turned @ first)),
            *(turned.rotation_xyzw, mixed.matrix, chained.translation),
        )

    model = kg.Model.from_urdf(ARM)
    model.add(kg.Function(members, p=3, rpy=3, xyzw=4))
    robot = kg.build(model)
    given = robot.random_configuration(rng), *rng.normal(size=(2, 3)), rng.normal(size=4)
    for found, expected in zip(
        robot.function("members")(*given), members(robot, *given), strict=True
    ):
        assert_close(found, expected, 1e-13)
    with pytest.raises(kg.ModelError, match="rotation must be orthonormal"):
        model.add(kg.Function(lambda robot, p: kg.Pose(p, rotation=2 * np.eye(3)), name="a", p=3))
