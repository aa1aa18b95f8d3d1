"""`collides`, `distance` and `distances` for every two kinds of shape, against coal and MuJoCo."""

import numpy as np
import pytest
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

import kinegen as kg
from support.shape_zoo import coal_distances, free_body, mujoco_distances, poses, zoo

Q = np.vstack([poses(40), poses(24, spread=0.4, seed=1)])


@pytest.fixture(scope="module")
def robot():
    return kg.build(zoo())


@pytest.fixture(scope="module")
def each(robot):
    return robot.distances(Q)


@pytest.mark.parametrize("peer", [coal_distances, mujoco_distances])
def test_distances_agree_with_a_peer_apart_and_overlapping(robot, each, peer):
    assert each.distance.shape == (len(Q), 42)
    assert (each.distance < 0).any(axis=0).all() and (each.distance > 0).any(axis=0).all()
    names = np.array(robot.shape_names)[each.pair[0]]
    np.testing.assert_allclose(each.distance, peer(names, Q), rtol=0, atol=1e-6)


def test_gradients_agree_with_differences(robot, each):
    dq = np.random.default_rng(0).normal(0, 1e-6, (len(Q), 6))
    ahead, behind = (robot.distances(robot.integrate(Q, x)).distance for x in (dq, -dq))
    change = np.einsum("rpg,rg->rp", each.gradient, dq)
    np.testing.assert_allclose(change, (ahead - behind) / 2, rtol=0, atol=1e-12)


def test_the_points_are_as_far_apart_as_the_shapes(each):
    lengths = np.linalg.norm(np.diff(each.points, axis=-2)[..., 0, :], axis=-1)
    np.testing.assert_allclose(lengths, abs(each.distance), rtol=0, atol=1e-12)


def test_distance_is_that_of_the_nearest_pair(robot, each):
    nearest = np.arange(len(Q)), each.distance.argmin(axis=1)
    for found, of_all in zip(robot.distance(Q), each, strict=True):
        np.testing.assert_allclose(found, of_all[nearest], rtol=0, atol=1e-9)


def test_collides_changes_where_the_margin_passes_the_distance(robot, each):
    least = each.distance.min(axis=1)
    assert robot.collides(Q, least + 1e-7).all() and not robot.collides(Q, least - 1e-7).any()
    assert robot.collides(Q).tolist() == [robot.collides(q) for q in Q] == (least < 0).tolist()


def test_pairs_beyond_the_range_have_it_as_their_distance(robot, each):
    within = np.linspace(-0.05, 0.1, len(Q))
    found, is_near = robot.distances(Q, within), each.distance < within[:, None]
    np.testing.assert_allclose(found.distance, np.minimum(each.distance, within[:, None]), 0, 1e-9)
    np.testing.assert_allclose(found.gradient, each.gradient * is_near[..., None], 0, 1e-9)
    np.testing.assert_allclose(found.points, each.points * is_near[..., None, None], 0, 1e-9)
    assert (found.pair == each.pair).all()


def test_a_row_does_not_depend_on_its_neighbours(robot):
    order = np.random.default_rng(0).permutation(len(Q))
    for ours, shuffled in zip(
        robot.distances(Q, 0.05), robot.distances(Q[order], 0.05), strict=True
    ):
        assert (ours[order] == shuffled).all()


def test_types_of_results_and_out(robot):
    near = robot.distance(Q[0])
    assert type(robot.collides(Q[0])) is bool and type(near.distance) is float
    assert near.pair.dtype == int and robot.collides(Q.reshape(8, 8, 7)).shape == (8, 8)
    again = robot.distance(Q[1], out=near)
    assert again.points is near.points and again.distance == robot.distance(Q[1]).distance
    flags, rows = np.zeros(len(Q), bool), robot.distance(Q[::-1])
    assert robot.collides(Q, out=flags) is flags and (flags == robot.collides(Q)).all()
    assert robot.distance(Q, out=rows).pair is rows.pair
    assert all((a == b).all() for a, b in zip(rows, robot.distance(Q), strict=True))
    with pytest.raises(TypeError, match="out must be a writeable array of bool"):
        robot.collides(Q, out=np.zeros(len(Q)))
    with pytest.raises(ValueError, match="margin"):
        robot.collides(Q[0], np.nan)


def test_a_robot_without_pairs_says_what_to_add():
    model = kg.Model("bare")
    model.add_link("a", mass=1, inertia=(1, 1, 1))
    model.add_joint("j", "revolute", kg.GROUND, "a")
    with pytest.raises(ValueError, match=r"no shapes that can touch.*collision=True"):
        kg.build(model).collides([0.0])


def test_a_segment_within_a_prism_agrees_with_the_hull_of_their_difference():
    """Its faces are long, thin and coplanar in pairs, which is the hardest case for EPA.

    Some of their normals also lie on an edge of the cube map that starts the hill climbing.
    """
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
