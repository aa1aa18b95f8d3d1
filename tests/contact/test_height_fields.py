"""Shapes on height fields, against MuJoCo's contacts, the reference's and central differences."""

import numpy as np
import pytest

from support.closed_forms import difference, rotation
from support.height_fields import Terrains, case_of, derivative_errors, differences

UPRIGHT = np.eye(3)


@pytest.fixture(scope="module")
def spheres(tmp_path_factory):
    return Terrains(["sphere"], tmp_path_factory.mktemp("spheres"), derivatives=True)


@pytest.fixture(scope="module")
def boxes(tmp_path_factory):
    return Terrains(["box"], tmp_path_factory.mktemp("boxes"))


@pytest.mark.parametrize("field", ["rough", "flat", "stairs"])
def test_spheres(spheres, field, rng):
    """Some hang over the rim."""
    cases = spheres.resting("sphere", field, rng, 40, depth=0.01, reach=1.05)
    ours = spheres.ours("sphere", cases)
    assert all(map(len, ours))
    assert differences(ours, spheres.mujoco("sphere", cases)).max() < 1e-5
    assert differences(ours[:8], spheres.reference("sphere", cases[:8])).max() < 1e-9


@pytest.mark.parametrize(
    ("centre", "contact"),
    [
        ((0, 0, 0.14), (-0.01, 0, 0, 0.095, 0, 0, 1)),
        ((0.03, 0.03, 0.14), (-0.01, 0.03, 0.03, 0.095, 0, 0, 1)),
        ((0.03, 0.004, 0.03), (-0.12, 0.03, 0.004, 0.04, 0, 0, 1)),
        ((0.29, 0, 0), (-0.01, 0.245, 0, 0, 1, 0, 0)),
        ((0.274, 0.06, 0.132), (-0.01, 0.247, 0.06, 0.096, 0.6, 0, 0.8)),
        ((0.001, 0.002, -0.14), (-0.01, 0.001, 0.002, -0.095, 0, 0, -1)),
    ],
    ids=["node", "diagonal", "buried", "side", "rim", "bottom"],
)
def test_a_sphere_touches_a_flat_field_once(spheres, centre, contact):
    cases = [case_of("flat", UPRIGHT, np.array(centre))]
    for source in spheres.ours, spheres.reference, spheres.mujoco:
        (found,) = source("sphere", cases)
        assert difference(found, np.array([contact])) < 1e-7


@pytest.mark.parametrize("centre", [(0, 0, 0.16), (0.31, 0, 0.1), (0, 0, -0.16), (0, -1e30, 0.1)])
def test_a_sphere_beyond_the_field(spheres, centre):
    assert not spheres.rows("sphere", [case_of("flat", UPRIGHT, np.array(centre))]).any()


def test_derivatives(spheres, rng):
    for field, depth in (
        ("rough", 0.01),
        ("rough", 0.08),
        ("stairs", 0.02),
        ("fine", 0.002),
        ("thin", 0.06),
    ):
        cases = spheres.resting("sphere", field, rng, 10, depth=depth)
        forward, reverse = derivative_errors(spheres, "sphere", cases, rng)
        assert forward.max() < 1e-7
        assert reverse.max() < 1e-13


def test_a_flat_field_has_a_plane_s_derivatives_on_its_seams(spheres, rng):
    seams = np.array([(0, 0), (0.125, 0.03), (0.03, -0.125), (0.03, 0.03)])
    points = [(*(xy + rng.normal(0, x, 2)), 0.149) for xy in seams for x in (0, 1e-16, 1e-7, 1e-6)]
    cases = np.array([case_of("flat", UPRIGHT, np.array(point)) for point in points])
    moves = np.zeros_like(cases)
    moves[:, 21:23] = 1, 2
    _, found = spheres.compiled.on_lanes(spheres.forward["sphere"], pair=cases, d_pair=moves)
    assert abs(found["d_contacts"][:, :7] - (0, 1, 2, 0, 0, 0, 0)).max() < 1e-12


@pytest.mark.parametrize(("field", "tilt"), [("rough", 0.05), ("flat", 0.003), ("stairs", 0.5)])
def test_boxes(boxes, field, tilt, rng):
    """Which of two duplicates stays is a tie at times."""
    cases = boxes.resting("box", field, rng, 30, tilt=tilt)
    ours = boxes.ours("box", cases)
    assert np.mean(differences(ours, boxes.mujoco("box", cases)) < 1e-4) >= 0.9
    assert differences(ours[:4], boxes.reference("box", cases[:4])).max() < 1e-9


def test_a_box_through_a_thin_field_touches_its_bottom_too(boxes, rng):
    places = rng.uniform(-1, 1, (30, 3)) * (0.2, 0.2, 0.035)
    cases = np.array([case_of("thin", rotation(rng.normal(0, 0.15, 3)), p) for p in places])
    ours = boxes.ours("box", cases)
    assert sum((found[:, 6] == -1).any() for found in ours) >= 5
    assert np.mean(differences(ours, boxes.mujoco("box", cases)) < 1e-4) >= 0.9
    assert differences(ours[:6], boxes.reference("box", cases[:6])).max() < 1e-9


def test_a_box_on_many_cells_keeps_fifty_contacts_that_span_it(boxes):
    (found,) = boxes.ours("box", [case_of("fine", UPRIGHT, np.array([0.001, 0.002, 0.139]))])
    assert len(found) == 50
    assert found[:, 0] == pytest.approx(-0.001, abs=3e-5)
    assert found[:, 1:3].min(axis=0) == pytest.approx((-0.059, -0.078), abs=0.005)
    assert found[:, 1:3].max(axis=0) == pytest.approx((0.061, 0.082), abs=0.005)


def test_shapes_on_many_cells_have_mujoco_s_contacts(spheres, boxes):
    """Some of the sphere's 46 are at centroids. The box's 261 are thinned to 50."""
    turn = rotation([0.002, 0.001, 0.3])
    for terrains, kind, z in (spheres, "sphere", 0.138), (boxes, "box", 0.1401):
        cases = [case_of("fine", turn, np.array([0.001, 0.002, z]))]
        assert differences(terrains.ours(kind, cases), terrains.mujoco(kind, cases)).max() < 1e-9
