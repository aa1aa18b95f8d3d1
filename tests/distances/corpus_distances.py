"""Distances in many poses, deep overlaps among them, in float32, and of a real arm."""

import numpy as np
import pytest
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

import kinegen as kg
from support.families import verify_families
from support.shape_zoo import free_body, mujoco_distances, poses, zoo
from support.shelf import Coal, panda_at_shelf, random_configurations


@pytest.mark.parametrize(("float32", "tolerance"), [(False, 1e-6), (True, 1e-5)])
def test_deep_overlaps_agree_with_mujoco(float32, tolerance):
    robot, q = kg.build(zoo(), float32=float32), poses(2000, spread=0.05)
    each = robot.distances(q)
    expected = mujoco_distances(np.array(robot.shape_names)[each.pair[0]], q)
    np.testing.assert_allclose(each.distance, expected, rtol=0, atol=tolerance)


def test_a_segment_within_a_prism_agrees_with_the_hull_of_their_difference():
    """Its faces are long, thin and coplanar in pairs, which is the hardest case for EPA."""
    angles, q = np.linspace(0, 2 * np.pi, 64, endpoint=False), poses(2000, spread=0.02)
    prism = np.array([(np.cos(t), np.sin(t), z) for t in angles for z in (-2, 2)]) * 0.05
    model = free_body()
    model.add(kg.Shape("body", "capsule", (0.01, 0.1)))
    model.add(kg.Shape(kg.GROUND, "hull", vertices=prism))
    ends = q[:, None, :3] + Rotation.from_quat(q[:, 3:]).apply((0, 0, 0.1))[:, None] * [[1], [-1]]
    hulls = (ConvexHull(np.vstack([prism - a, prism - b])) for a, b in ends)
    heights = np.array([hull.equations[:, 3].max() for hull in hulls])
    found, is_inside = kg.build(model).distance(q).distance, heights < 0
    assert is_inside.mean() > 0.9
    np.testing.assert_allclose(found[is_inside] + 0.01, heights[is_inside], rtol=0, atol=1e-12)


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
