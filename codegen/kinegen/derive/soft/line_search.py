"""The line search of Newton's method for soft constraints."""

from __future__ import annotations

import sympy as sp

from kinegen.derive.algebra.vectors import dot
from kinegen.derive.soft.rows import Constraint, Problem
from kinegen.program.arrays import Array, scratch, stored
from kinegen.program.iteration import iterate, until
from kinegen.program.operands import Condition, Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, note
from kinegen_runtime.package.abi import Status

#: The search ends where the cost's slope has fallen to this fraction of its first value.
_SLOPE_FRACTION = 1e-3
_PASSES = 50


def line_search(
    constraints: Problem[object],
    rows: Array,
    z0: Array,
    z1: Array,
    inertial: Scalar,
    is_needed: Condition,
) -> Scalar:
    """The fraction t of a step Δa that costs least, by Newton's method within a bracket.

    `inertial` is ΔaᵀM Δa. With Δz = z1 - z0 and f₁ the linearised forces at z1, the cost's slope
    is (t - 1) ΔaᵀM Δa + Δzᵀ(f₁ - f(z0 + t Δz)). Where no search is needed, t is 1.
    """
    note("Search along the step for the least cost.")
    sums = stored("sums", [0, inertial])
    for row in constraints.active(rows):
        law, dz = row.law_at(row.part_of(z0)), difference(row, z0, z1)
        terms = dot(dz, law.force([*row.part_of(z1)])), dot(dz, law.times_D(dz))
        sums.add(row.stiffness * let(term) for term in terms)
    dz_f1, first_descent = sums
    bracket, derivatives = stored("bracket", [0, 1, 1]), scratch("derivatives", 2)
    with iterate(_PASSES, Status.OK):
        lower, t, upper = bracket
        derivatives.write((dz_f1 + (t - 1) * inertial, inertial))
        for row in constraints.active(rows):
            dz = difference(row, z0, z1)
            z = [let(x + t * dx) for x, dx in zip(row.part_of(z0), dz, strict=True)]
            law = row.law_at(z)
            terms = -dot(dz, law.force(z)), dot(dz, law.times_D(dz))
            derivatives.add(row.stiffness * let(term) for term in terms)
        slope, curvature = derivatives
        lower, upper = let(Select(slope > 0, lower, t)), let(Select(slope > 0, t, upper))
        is_flat = let(sp.Abs(slope)) < _SLOPE_FRACTION * first_descent
        until(~is_needed | ~let(lower < upper) | is_flat)
        newton = let(t - slope / curvature)
        is_within = (lower < newton) & (newton < upper)
        bracket.write((lower, Select(is_within, newton, let((lower + upper) / 2)), upper))
    return bracket[1]


def difference(row: Constraint, z0: Array, z1: Array) -> list[Scalar]:
    return [let(end - start) for start, end in zip(row.part_of(z0), row.part_of(z1), strict=True)]
