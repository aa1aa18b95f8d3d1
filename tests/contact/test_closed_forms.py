"""The colliders with closed forms, against MuJoCo's contacts and the reference's."""

import numpy as np
import pytest

from kinegen.program.linearize import linearized
from kinegen.program.vjp import vector_jacobian
from support.closed_forms import (
    COLLIDERS,
    aligned_case,
    case_of,
    collide,
    difference,
    found,
    mujoco_contacts,
    poses,
    random_case,
    reference_contacts,
    rotation,
)
from support.programs import Compiled, Subject

BOXES, CAPSULE_BOX, CAPSULES = ("box", "box"), ("capsule", "box"), ("capsule", "capsule")
FAMILIES = "anyhow", "resting", "stacked"
each_pair = pytest.mark.parametrize("kinds", COLLIDERS, ids="-".join)


class Kernels:
    def __init__(self, folders):
        subject = Subject()
        self.values = {kinds: collide.program(subject, *kinds) for kinds in COLLIDERS}
        self.forward = {kinds: linearized(subject, p) for kinds, p in self.values.items()}
        self.reverse = {k: vector_jacobian(subject, p, ["pair"]) for k, p in self.values.items()}
        programs = [*self.values.values(), *self.forward.values(), *self.reverse.values()]
        self.double = Compiled(programs, folders.mktemp("double"), flags=["-O0"])
        self.float32 = Compiled(
            self.values.values(), folders.mktemp("float32"), flags=["-O0"], float32=True
        )

    def candidates(self, kinds, cases, float32=False):
        compiled = self.float32 if float32 else self.double
        contacts = compiled.on_lanes(self.values[kinds], pair=cases)[1]["contacts"]
        return contacts.reshape(len(cases), -1)

    def contacts(self, kinds, cases, float32=False):
        return [*map(found, self.candidates(kinds, cases, float32))]


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    return Kernels(tmp_path_factory)


def random_cases(kinds, rng, count):
    return np.array([random_case(kinds, family, rng) for family in FAMILIES * count])


def differences(ours, theirs):
    return np.array([difference(*both) for both in zip(ours, theirs, strict=True)])


def moved(case, R, p):
    """The same two shapes, elsewhere in the world."""
    return np.r_[*(np.r_[(R @ own).flat, p + R @ centre] for own, centre in poses(case)), case[24:]]


@each_pair
def test_they_are_mujocos_and_the_references(kernels, kinds, rng):
    cases = random_cases(kinds, rng, 300)
    ours = kernels.contacts(kinds, cases)
    assert differences(ours, mujoco_contacts(kinds, cases)).max() < 1e-8
    assert differences(ours[:150], reference_contacts(kinds, cases[:150])).max() < 1e-8
    most = 1 if kinds == CAPSULES else COLLIDERS[kinds].size
    assert {len(contacts) for contacts in ours} >= {0, 1, most}


@each_pair
def test_float32_gives_the_same_depths(kernels, kinds, rng):
    cases = random_cases(kinds, rng, 100)
    double, single = (
        [contacts[:, 0].min(initial=0) for contacts in kernels.contacts(kinds, cases, float32)]
        for float32 in (False, True)
    )
    assert single == pytest.approx(double, abs=1e-6)


@each_pair
def test_no_threshold_depends_on_units(kernels, kinds, rng):
    cases = random_cases(kinds, rng, 30)
    expected = kernels.contacts(kinds, cases)
    for scale in 2.0**-20, 2.0**20:
        factors = np.r_[[1] * 9, [scale] * 3, [1] * 9, [scale] * 10]
        scaled = kernels.contacts(kinds, cases * factors)
        assert not differences([x / np.r_[[scale] * 4, 1, 1, 1] for x in scaled], expected).any()


@each_pair
def test_shapes_that_just_touch_do_not_depend_on_other_lanes(kernels, kinds, rng):
    """An early exit and the distance itself may differ by round-off, about the margin."""
    cases = np.array([random_case(kinds, "resting", rng) for _ in range(300)])
    for case, contacts in zip(cases[::2], kernels.contacts(kinds, cases[::2]), strict=True):
        case[30] = contacts[:, 0].min(initial=case[30]) + 1e-17
    lanes, single = (
        run(kernels.values[kinds], pair=cases)[1]["contacts"]
        for run in (kernels.double.on_lanes, kernels.double.singly)
    )
    assert np.array_equal(lanes, single)


def test_aligned_boxes(kernels, rng):
    cases = np.array([aligned_case(BOXES, rng) for _ in range(200)])
    ours = kernels.contacts(BOXES, cases)
    assert differences(ours, mujoco_contacts(BOXES, cases)).max() < 1e-12
    assert differences(ours, reference_contacts(BOXES, cases)).max() < 1e-12


@pytest.mark.parametrize("float32", [False, True])
def test_round_off_does_not_change_the_corners_of_flush_faces(kernels, rng, float32):
    size = [0.03, 0.05, 0.02]
    stacked = case_of(np.eye(3), np.array([0, 0, 0.039]), [size, size])
    turns = [rotation(rng.normal(size=3)) for _ in range(100)]
    ours = kernels.contacts(BOXES, [moved(stacked, R, 0) for R in turns], float32)
    corners = np.array([(x, y, 0.0195) for x in (0.03, -0.03) for y in (0.05, -0.05)])
    expected = [np.array([(-0.001, *R @ x, *-R[:, 2]) for x in corners]) for R in turns]
    assert differences(ours, expected).max() < (1e-5 if float32 else 1e-13)


@pytest.mark.parametrize(
    ("centre", "ends"), [(0, (-0.05, 0.05)), (0.07, (-0.03, 0.05)), (-0.07, (-0.05, 0.03))]
)
@pytest.mark.parametrize("tilt", [0, 1e-17, -1e-17, 1e-13, -1e-13])
def test_a_level_capsule_rests_on_both_ends_of_its_part_over_a_box(kernels, centre, ends, tilt):
    """MuJoCo gives only one of these where round-off leaves a tie between two edges."""
    expected = np.array([(-0.001, x, 0, 0.0295, 0, 0, -1) for x in ends])
    for way in 1, -1:
        R = np.array([[0, 0, way], [0, 1, 0], [-way, 0, tilt]])
        cases = [case_of(R, np.array([centre, 0, 0.039]), [(0.01, 0.1, 0), (0.05, 0.04, 0.03)])]
        for contacts in (
            *kernels.contacts(CAPSULE_BOX, cases),
            *reference_contacts(CAPSULE_BOX, cases),
        ):
            assert difference(contacts, expected) < 1e-12


def test_parallel_capsules(kernels):
    sizes = [(0.01, 0.05, 0), (0.02, 0.1, 0)]
    cases = [
        case_of(rotation([angle, 0, 0]), np.array([0.029, 0, z]), sizes, margin)
        for angle in (0, 9e-5, 11e-5, np.pi)
        for z in (0, 0.07, -0.12, 0.155)
        for margin in (0, 0.01)
    ]
    ours = kernels.contacts(CAPSULES, cases)
    assert differences(ours, mujoco_contacts(CAPSULES, cases)).max() < 1e-8
    assert differences(ours, reference_contacts(CAPSULES, cases)).max() < 1e-8
    assert {len(contacts) for contacts in ours} == {1, 2}


@each_pair
def test_derivatives(kernels, kinds, rng):
    """Forward mode against central differences, and reverse mode against forward mode."""
    cases = random_cases(kinds, rng, 40)
    ties = [case_of(np.eye(3), np.zeros(3), np.full(6, 0.05))]
    ties += [aligned_case(kinds, rng) for _ in range(40)]
    count, cases = len(cases), np.r_[cases, ties]
    direction, step = rng.normal(size=cases.shape), 1e-9
    tangents = kernels.double.on_lanes(kernels.forward[kinds], pair=cases, d_pair=direction)
    tangents = tangents[1]["d_contacts"].reshape(len(cases), -1)
    after, before = (kernels.candidates(kinds, cases + h * direction) for h in (step, -step))
    central = (after - before)[:count] / (2 * step)
    assert tangents[:count] == pytest.approx(central, rel=1e-4, abs=1e-4)

    seeds = rng.normal(size=tangents.shape)
    gradients = kernels.double.on_lanes(kernels.reverse[kinds], pair=cases, contacts_bar=seeds)
    products = (gradients[1]["by_pair"] * direction).sum(axis=1)
    assert np.isfinite(products).all()
    assert products == pytest.approx((tangents * seeds).sum(axis=1), rel=1e-8, abs=1e-8)
