"""GJK, EPA and the patches of flat parts, against MuJoCo, the reference and finite differences."""

from itertools import product

import numpy as np
import pytest

from kinegen.derive.geometry import cube_maps
from kinegen.model.soft.hulls import convex_hull
from kinegen.program.linearize import linearized
from kinegen.program.vjp import vector_jacobian
from support.closed_forms import difference, poses, rotation
from support.convex_shapes import AWKWARD, FLAT, USUAL, Collection, pairs_of, pebble

PAIRS = pairs_of(USUAL)
FAMILIES = "deep", "shallow", "resting", "resting"


@pytest.fixture(scope="module")
def shapes():
    return Collection(USUAL | AWKWARD)


@pytest.fixture(scope="module")
def derivatives(shapes):
    subject, program = shapes.shapes, shapes.program
    return linearized(subject, program), vector_jacobian(subject, program, ["pair"])


@pytest.fixture(scope="module")
def double(shapes, derivatives, tmp_path_factory):
    return shapes.compiled(tmp_path_factory.mktemp("double"), *derivatives)


@pytest.fixture(scope="module")
def single(shapes, tmp_path_factory):
    return shapes.compiled(tmp_path_factory.mktemp("float32"), float32=True)


@pytest.fixture(scope="module")
def cases(shapes):
    rng = np.random.default_rng(0)
    return {x: np.array([shapes.random_case(x, f, rng) for f in FAMILIES]) for x in PAIRS}


def test_they_are_mujocos_and_the_references(shapes, double, cases):
    counts, misses = set(), []
    for names, own in cases.items():
        theirs = shapes.mujoco_contacts(names, own), shapes.reference_contacts(names, own)
        for ours, peer, reference in zip(shapes.contacts(double, names, own), *theirs, strict=True):
            assert difference(ours, reference) < 1e-9, names
            counts.add(len(ours))
            if difference(ours, peer) > 1e-4:
                misses.append((names[0], len(ours), len(peer)))
    # Round-off decides MuJoCo's choice among equal quadrilaterals on a cap.
    assert set(misses) <= {("cylinder", 4, 4)}
    assert len(misses) <= 1
    assert counts >= {1, 2, 3, 4}


def test_float32_gives_the_same_contacts(shapes, double, single, cases):
    for names, own in cases.items():
        expected, deepest = (shapes.rows(x, names, own)[:, 4] for x in (double, single))
        assert deepest[:, 0] == pytest.approx(expected[:, 0], abs=1e-6), names
        assert deepest[:, 4:] == pytest.approx(expected[:, 4:], abs=1e-3), names


@pytest.mark.parametrize(
    "names",
    [
        ("sphere", FLAT),
        ("thin capsule", FLAT),
        ("thin capsule", "long cylinder"),
        ("thin ellipsoid", "huge box"),
        ("ellipsoid", "ellipsoid"),
        ("thin cylinder", "thin box"),
        ("huge box", "cube hull"),
        ("cube hull", "cube hull"),
        (FLAT, FLAT),
    ],
    ids="-".join,
)
def test_aligned_and_concentric_shapes(shapes, double, single, names, rng):
    cases = np.array([*shapes.aligned_cases(names, rng)])
    shapes.check_depths(double, names, cases, 1e-5)
    shapes.check_depths(single, names, cases, 1e-4)


def test_round_off_does_not_change_the_corners_of_flush_faces(shapes, double, single, rng):
    names, turns = ("cube hull", "cube hull"), [rotation(rng.normal(size=3)) for _ in range(50)]
    stacked = poses(shapes.case(names, np.eye(3), [0, 0, 0.099], 0))
    cases = [np.r_[*(np.r_[(W @ R).flat, W @ p] for R, p in stacked), 0] for W in turns]
    corners = np.array([*product((-0.05, 0.05), (-0.05, 0.05), [0.0495])])
    for compiled in double, single:
        for W, ours in zip(turns, shapes.contacts(compiled, names, cases), strict=True):
            assert difference(ours, np.array([(-0.001, *W @ x, *W[:, 2]) for x in corners])) < 1e-6


@pytest.mark.parametrize("names", PAIRS, ids="-".join)
def test_contacts_start_at_the_margin(shapes, double, cases, names):
    """So the culling loses none."""
    shallow = cases[names][1]
    distance = shapes.rows(double, names, [shallow])[0, 4, 0]
    near, far = (np.r_[shallow[:24], 0.01] for _ in range(2))
    for case, beyond in (near, -1e-8), (far, 1e-8):
        case[21:24] += shapes.rows(double, names, [shallow])[0, 4, 4:] * (0.01 + beyond - distance)
    assert [len(x) > 0 for x in shapes.contacts(double, names, [near, far])] == [True, False]


def rigid_motion(case, rng):
    """The tangent of a case in which both shapes move."""
    turns = (np.cross(rng.normal(size=3), R.T).T for R, _ in poses(case))
    return np.r_[*(np.r_[turn.flat, rng.normal(0, 0.1, 3)] for turn in turns), 0]


@pytest.mark.parametrize("names", PAIRS, ids="-".join)
def test_derivatives(shapes, double, derivatives, cases, names, rng):
    """Forward mode against central differences, and reverse mode against forward mode."""
    (forward, reverse), step, count = derivatives, 1e-7, len(FAMILIES)
    ties = [
        shapes.case(names, np.eye(3), p, 0.004) for p in ([0, 0, 0], [0, 0, 0.05], [0.05, 0, 0])
    ]
    cases = np.r_[cases[names], ties]
    inputs, direction = shapes.inputs(names, cases), np.array([rigid_motion(x, rng) for x in cases])
    tangents = double.on_lanes(forward, **inputs, d_pair=direction)[1]["d_contacts"]
    moved = ((cases + h * direction)[:count] for h in (step, -step))
    after, before = (shapes.rows(double, names, x).reshape(count, -1) for x in moved)
    assert tangents[:count] == pytest.approx((after - before) / (2 * step), rel=1e-5, abs=1e-5)

    seeds = rng.normal(size=tangents.shape)
    gradients = double.on_lanes(reverse, **inputs, contacts_bar=seeds)[1]["by_pair"]
    products = (gradients * direction).sum(axis=1)
    assert np.isfinite(products).all()
    assert products == pytest.approx((tangents * seeds).sum(axis=1), rel=1e-8, abs=1e-8)


def test_a_cube_map_bounds_the_support_function(rng):
    vertices = pebble(100) * (1, 0.1, 3)
    k, *by_cell = cube_maps.tabulate(vertices, range(100))
    chosen, slacks = (x.reshape(6, k, k) for x in by_cell)
    for face, (u, v) in product(range(6), rng.uniform(-1, 1, (100, 2))):
        n = np.roll([1 if face < 3 else -1, u, v], face % 3)
        cell = face, int((u + 1) * k / 2), int((v + 1) * k / 2)
        assert (vertices @ n).max() <= vertices[chosen[cell]] @ n + slacks[cell] + 1e-15


def test_a_vertex_inside_a_face_is_no_corner_of_it():
    _, vertices, faces = convex_hull(np.array([*AWKWARD["cube hull"], (0.01, 0.02, 0.05 + 1e-7)]))
    assert len(vertices) == 8
    assert [len(face.corners) for face in faces] == [4] * 6
