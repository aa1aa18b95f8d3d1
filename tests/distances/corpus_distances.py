"""Distances in many poses, deep overlaps among them, in float32, and of a real arm."""

import numpy as np
import pytest

import kinegen as kg
from support.families import verify_families
from support.shape_zoo import mujoco_distances, poses, zoo
from support.shelf import Coal, panda_at_shelf, random_configurations


@pytest.mark.parametrize(("float32", "tolerance"), [(False, 1e-6), (True, 1e-5)])
def test_deep_overlaps_agree_with_mujoco(float32, tolerance):
    robot, q = kg.build(zoo(), float32=float32), poses(2000, spread=0.05)
    each = robot.distances(q)
    expected = mujoco_distances(np.array(robot.shape_names)[each.pair[0]], q)
    np.testing.assert_allclose(each.distance, expected, rtol=0, atol=tolerance)


def test_a_panda_before_a_shelf_agrees_with_coal():
    robot, coal = kg.build(panda_at_shelf()), Coal()
    each = robot.distances(q := random_configurations(robot, 500))
    names, theirs = np.array(robot.shape_names)[each.pair[0]], [*map(frozenset, coal.pairs)]
    expected = np.array([*map(coal.distances, q)])[:, [theirs.index(frozenset(x)) for x in names]]
    np.testing.assert_allclose(each.distance, expected, rtol=0, atol=1e-6)
    np.testing.assert_allclose(robot.distance(q).distance, expected.min(axis=1), rtol=0, atol=1e-6)
    assert robot.collides(q).tolist() == [*map(coal.collides, q)]


def test_verify_passes():
    report = verify_families(zoo(), {"collides", "distance", "distances"})
    assert report.passed and len(report.checks) == 4, report
