"""GJK, EPA and the patches of flat parts, against MuJoCo, the reference and finite differences."""

import numpy as np
import pytest

from kinegen.program.linearize import linearized
from kinegen.program.vjp import vector_jacobian
from support.closed_forms import poses
from support.convex_shapes import PAIRS, Collection

FAMILIES = "deep", "shallow", "resting", "resting"


@pytest.fixture(scope="module")
def shapes():
    return Collection()


@pytest.fixture(scope="module")
def derivatives(shapes):
    subject, program = shapes.shapes, shapes.program
    return linearized(subject, program), vector_jacobian(subject, program, ["pair"])


@pytest.fixture(scope="module")
def compiled(shapes, derivatives, tmp_path_factory):
    return shapes.compiled(tmp_path_factory.mktemp("double"), *derivatives)


@pytest.fixture(scope="module")
def cases(shapes):
    rng = np.random.default_rng(0)
    return {x: np.array([shapes.random_case(x, f, rng) for f in FAMILIES * 2]) for x in PAIRS}


def motion(case, rng):
    """The tangent of a case in which both shapes move rigidly."""
    parts = (
        np.r_[np.cross(rng.normal(size=3), R.T).T.flat, rng.normal(0, 0.1, 3)]
        for R, _ in poses(case)
    )
    return np.r_[*parts, 0]


@pytest.mark.parametrize("names", PAIRS, ids="-".join)
def test_derivatives(shapes, compiled, derivatives, cases, names, rng):
    """Forward mode against central differences, and reverse mode against forward mode."""
    cases, (forward, reverse), step = cases[names], derivatives, 1e-7
    inputs, direction = shapes.inputs(names, cases), np.array([motion(x, rng) for x in cases])
    tangents = compiled.on_lanes(forward, **inputs, d_pair=direction)[1]["d_contacts"]
    after, before = (
        compiled.on_lanes(shapes.program, **shapes.inputs(names, cases + h * direction))[1]
        for h in (step, -step)
    )
    central = (after["contacts"] - before["contacts"]) / (2 * step)
    assert tangents == pytest.approx(central, rel=1e-5, abs=1e-5)

    seeds = rng.normal(size=tangents.shape)
    gradients = compiled.on_lanes(reverse, **inputs, contacts_bar=seeds)[1]["by_pair"]
    products = (gradients * direction).sum(axis=1)
    assert products == pytest.approx((tangents * seeds).sum(axis=1), rel=1e-9, abs=1e-9)
