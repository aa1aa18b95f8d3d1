"""Motions, spheres and clearance on the arm of docs/planning.md, against closed forms."""

import pickle

import numpy as np
import pytest

import kinegen as kg
from support.planning_models import arm_at_sheet, capsule_distances
from support.project import ARM

LEFT, RIGHT, RAISED = np.array([[1.0, 0, 0], [-1, 0, 0], [0, -1, 0]])
Q = np.random.default_rng(0).uniform(-2, 1.2, (40, 3))


@pytest.fixture(scope="module")
def robot():
    return kg.build(arm_at_sheet())


def test_a_motion_finds_a_thin_obstacle_wherever_it_is(robot):
    starts = np.outer(np.linspace(0.1, 3, 50), LEFT)
    assert not robot.collides(starts).any() and robot.collides(starts, to=RIGHT).all()
    assert not robot.collides(starts, to=0.1 * LEFT).any()


def test_a_motion_is_judged_within_its_tolerance(robot):
    """The forearm passes over the sheet. The waist turns by 2.07, with 0.9 m of arm beyond it."""
    tilt = 0.5
    start, end = [0.77, -tilt, 0], [-1.3, -tilt, 0]
    least = robot.distance(np.linspace(start, end, 20_001)).distance.min()
    margins = least + np.array([1e-7, -1e-4 * 2.07 * 0.9])
    assert robot.collides(start, margins, to=end).tolist() == [True, False]


def test_a_motion_of_no_length_is_its_configuration(robot):
    least = robot.distance(Q).distance
    assert robot.collides(Q, least + 1e-9, to=Q).all()
    assert not robot.collides(Q, least - 1e-9, to=Q).any()


def test_motions_broadcast_and_fill_out(robot):
    expected, out = [[robot.collides(a, to=b) for b in Q[:9]] for a in Q], np.ones((40, 9), bool)
    assert robot.collides(Q[:, None], to=Q[:9], out=out) is out
    assert out.tolist() == expected and 0 < out.mean() < 1
    with pytest.raises(ValueError, match="to"):
        robot.collides(LEFT, to=[0, np.nan, 0])
    assert robot.collides(RAISED, to=[1e200, -1, 0]), "what cannot be shown to be free collides"


@pytest.mark.parametrize("count", [1, 2, 3, 7, 64, 1000])
def test_the_nearest_sphere_is_that_of_a_full_search(robot, count):
    rng = np.random.default_rng(count)
    centres, radii = rng.uniform(-1, 1, (count, 3)).round(1), rng.uniform(0, 0.05, count) ** 2 * 40
    cloud, each = kg.Spheres(centres, radii), capsule_distances(robot, Q, centres) - radii
    near, own = robot.distance(Q, spheres=cloud), robot.distance(Q).distance
    least = np.minimum(each.min(axis=(1, 2)), own)
    np.testing.assert_allclose(near.distance, least, rtol=0, atol=1e-12)
    for row in np.flatnonzero(least < own):
        shape, sphere = near.pair[row]
        link = ["upper_arm", "forearm"].index(robot.shape_names[shape])
        assert each[row, link, sphere - len(robot.shape_names)] == pytest.approx(least[row])
    assert robot.collides(Q, least + 1e-9, spheres=cloud).all()
    assert not robot.collides(Q, least - 1e-9, spheres=cloud).any()


def test_a_motion_finds_one_point(robot):
    tip = robot.forward_kinematics([1.2345, 0, 0], "tool").translation
    for gap, collides in (-1e-6, True), (1e-3, False):
        cloud = kg.Spheres([tip + np.array([0, 0, 0.02 + gap])])
        assert robot.collides(LEFT, to=3 * LEFT, spheres=cloud) == collides


def test_spheres_are_copied_and_may_be_none(robot):
    centres = np.array([[0.0, 0.6, 0.3]])
    cloud, q = kg.Spheres(centres, 0.01), [np.pi / 2, 0, 0]
    centres += 5
    assert robot.collides(q, spheres=pickle.loads(pickle.dumps(cloud))) and len(cloud) == 1
    assert not robot.collides(q, to=LEFT, spheres=kg.Spheres([]))
    for found, own in zip(
        robot.distance(Q, spheres=kg.Spheres([])), robot.distance(Q), strict=True
    ):
        np.testing.assert_array_equal(found, own)


@pytest.mark.parametrize(
    ("centres", "radii", "message"),
    [
        ([1, 2, 3], 0, r"shape \(n, 3\)"),
        ([[0, 0, 0], [0, np.nan, 0]], 0, r"centres\[1\] is .* must be finite"),
        ([[0, 0, 0]], [1, 2], "radii must be one number or 1"),
        ([[0, 0, 0]], -1, "radii must be from 0"),
        ([[0, 0, 0]], np.nan, "radii must be from 0"),
    ],
)
def test_wrong_spheres_are_refused(centres, radii, message):
    with pytest.raises(ValueError, match=message):
        kg.Spheres(centres, radii)


def test_refusals_name_what_is_missing(robot):
    with pytest.raises(TypeError, match=r"kg\.Spheres\(centres, radii\), not ndarray"):
        robot.collides(LEFT, spheres=np.zeros((4, 3)))
    with pytest.raises(TypeError, match="clearance is a distance"):
        robot.solve_ik(LEFT, {}, clearance=True)
    with pytest.raises(ValueError, match="clearance"):
        robot.solve_ik(LEFT, {}, clearance=np.nan)
    bare = kg.build(ARM)
    for call in (
        lambda: bare.solve_ik(LEFT, {}, clearance=0),
        lambda: bare.collides(LEFT, to=RIGHT),
        lambda: bare.collides(LEFT, spheres=kg.Spheres([])),
    ):
        with pytest.raises(ValueError, match="no shapes that can touch"):
            call()


def test_inverse_kinematics_steers_without_restarts(robot):
    """Only the tool's height is given, and the start has the forearm in the sheet."""
    start, goal, weights = [0.01, 0, 0], {"tool": (0, 0, 0.25)}, {"tool": (0, 0, 0, 0, 0, 1)}
    options, clearances = kg.IkOptions(restarts=0), np.array([0, 0.01, 0.05])
    assert robot.collides(robot.solve_ik(start, goal, options, weights=weights).q)
    found = robot.solve_ik(start, goal, options, weights=weights, clearance=clearances)
    assert found.solved.all() and (robot.distance(found.q).distance >= clearances).all()
    np.testing.assert_allclose(robot.forward_kinematics(found.q, "tool").translation[:, 2], 0.25)
    alone = robot.solve_ik(start, goal, options, weights=weights, clearance=0.01)
    np.testing.assert_array_equal(alone.q, found.q[1])


def test_a_goal_in_an_obstacle_fails_and_stays_clear(robot):
    cloud = kg.Spheres([(0, 0.5, 0.3)], 0.05)
    found = robot.solve_ik(LEFT, {"tool": (0, 0.5, 0.3)}, clearance=0.01, spheres=cloud)
    assert not found.solved and found.residual == pytest.approx(0.08, abs=1e-4)
    assert robot.distance(found.q, spheres=cloud).distance >= 0.01
    with pytest.raises(kg.SolverError, match="and the clearance"):
        robot.inverse_kinematics(LEFT, "tool", (0.6, 0, 0.3), clearance=0.01)


def test_a_posture_stops_at_the_clearance(robot):
    held = ["shoulder", "elbow"]
    found = robot.solve_ik(LEFT, {}, posture=[0.001, 0, 0], hold=held, clearance=0.01)
    assert found.solved and 0.01 <= robot.distance(found.q).distance < 0.0101
