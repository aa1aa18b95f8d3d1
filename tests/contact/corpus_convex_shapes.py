"""Many poses of all pairs of convex shapes: usual, thin, huge, tiny and with many vertices."""

import numpy as np
import pytest

from support.closed_forms import difference
from support.convex_shapes import AWKWARD, FLAT, USUAL, Collection, pairs_of, pebble

FAMILIES = "deep", "shallow", "resting", "resting"


def test_they_are_mujocos(tmp_path, rng):
    shapes = Collection(USUAL | {"fine hull": pebble(7000)})
    compiled, agree = shapes.compiled(tmp_path), []
    for names in [*pairs_of(USUAL), ("box", "fine hull"), ("capsule", "fine hull")]:
        cases = np.array([shapes.random_case(names, family, rng) for family in FAMILIES * 8])
        both = shapes.contacts(compiled, names, cases), shapes.mujoco_contacts(names, cases)
        agree += [difference(ours, theirs) < 1e-4 for ours, theirs in zip(*both, strict=True)]
    assert np.mean(agree) > 0.99


@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_depths_are_the_references_in_any_units(tmp_path_factory, rng, scale):
    shapes = Collection(USUAL | AWKWARD, scale)
    double, single = (shapes.compiled(tmp_path_factory.mktemp("c"), float32=x) for x in (0, 1))
    for names in pairs_of([*USUAL, *AWKWARD, FLAT]):
        cases = np.array(
            [*shapes.aligned_cases(names, rng), shapes.random_case(names, "deep", rng)]
        )
        shapes.check_depths(double, names, cases, 1e-4)
        shapes.check_depths(double, names, cases[1:], 1e-7)
        shapes.check_depths(single, names, cases, 1e-4)
