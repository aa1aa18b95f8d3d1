"""Finds the accelerations at which the soft constraints' forces balance the rest.

Each pass takes every law as linear about a point, and solves that problem exactly. If the laws give
the same forces at the result as their linear forms did, it is the minimum. The first passes move
each point to the result, which is quick but can cycle. Later ones search along the step, which
makes them Newton's method on a convex cost, and so converges. They also solve for a change, and
add it to each z, so that a hard row's force is not the difference of two large numbers.
"""

from __future__ import annotations

import math

import sympy as sp

from kinegen.derive.algebra.vectors import dot
from kinegen.derive.joints.base import Values
from kinegen.derive.soft import laws
from kinegen.derive.soft.linear import divide_by_hessian, inner, times_mass
from kinegen.derive.soft.rows import Constraint, Problem
from kinegen.derive.soft.system import Axes, Inertias, Numbers, PerRow, PerRowOut, Soft
from kinegen.derive.tree.signatures import Rates, RatesOut
from kinegen.program.arrays import Array, each, scratch, stored, zeros
from kinegen.program.iteration import iterate, until
from kinegen.program.linearize import Differential
from kinegen.program.operands import Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, note, round_off, when
from kinegen.program.reductions import clipped
from kinegen.program.routine import Routine
from kinegen_runtime.package.abi import Status

#: By how much of itself a constraint's force may differ from its linear form, beyond round-off.
_TOLERANCE = 1e-9
#: A solve may be wrong by a row's hardness times this many round-offs, of the change that it finds.
#: If that is all of it, or the hardness is past `_HARD`, passes go on until the change is small.
_DOUBT_ROUND_OFFS, _HARD = 1e3, 1e5
_PASSES = 200
#: The passes before the first search, without and with curved laws.
_PIVOTS, _PIVOTS_IF_CURVED = 10, 2
#: Round-off can flip a row at its kink for ever, so each pass doubles the part of its slack that it
#: may use, between these bounds. Even a little of it lets a stiff row keep a wrong force.
_LEAST_LEEWAY, _MOST_LEEWAY = 2**-10, 8
#: A search ends where the cost's slope is this part of what it was.
_LEVEL, _SEARCH_PASSES = 1e-3, 50


@Routine
def measure_rows(
    soft: Soft, problem: str, axes: Axes, rows: Numbers, a: Rates, z: PerRowOut
) -> None:
    """Each row's acceleration less its reference."""
    motion = soft.spread(problem, axes, a)
    for row in soft.problems[problem].each(rows):
        row.own(z).write(row.z(motion))


@Routine
def solve_linearized(
    soft: Soft,
    problem: str,
    axes: Axes,
    inertias: Inertias,
    rows: Numbers,
    efforts: Rates,
    starts: PerRow,
    points: PerRow,
    d: RatesOut,
) -> None:
    """The change of accelerations from those at which the rows' z are `starts` and some efforts are
    left, with each row's law taken as linear about its point.
    """
    note("Add the forces that the rows would give without a change.")
    d.copy_from(efforts)
    forces = soft.collector(problem, d)
    for row in soft.problems[problem].each(rows):
        row.push(row.piece(row.own(points)).force([*row.own(starts)]), forces)
    soft.gather(axes, forces)
    divide_by_hessian(soft, problem, axes, inertias, rows, points, d)


@Routine
def settle(
    soft: Soft,
    problem: str,
    axes: Axes,
    inertias: Inertias,
    rows: Numbers,
    efforts: Rates,
    a: RatesOut,
) -> None:
    """The accelerations under some efforts and the soft constraints."""
    z = scratch("z", soft.problems[problem].row_count)
    settle_rows(soft, problem, axes, inertias, rows, efforts, a, z)


@Routine
def settle_rows(
    soft: Soft,
    problem: str,
    axes: Axes,
    inertias: Inertias,
    rows: Numbers,
    efforts: Rates,
    a: RatesOut,
    ends: PerRowOut,
) -> None:
    """The same, and each row's z, which for a hard row has more digits than J a - reference.

    Only contacts' wrenches need that, so a problem of equalities alone leaves `ends` unwritten.
    """
    constraints, nv = soft.problems[problem], soft.tree.nv
    starts, points = (scratch(name, constraints.row_count) for name in ("starts", "points"))
    for row in constraints.each(rows):
        for first in starts, points:
            row.own(first).write(-aim for aim in row.reference)
    if constraints.laws <= {laws.equality}:
        solve_linearized(soft, problem, axes, inertias, rows, efforts, starts, points, a)
        return
    pivots = _PIVOTS_IF_CURVED if laws.ellipse in constraints.laws else _PIVOTS
    start, left, d = zeros("start", nv), stored("left", efforts), scratch("d", nv)
    leeway = stored("leeway", [_LEAST_LEEWAY])
    with iterate(_PASSES, Status.UNSETTLED) as n:
        solve_linearized(soft, problem, axes, inertias, rows, left, starts, points, d)
        for k in each(nv):
            a[k] = start[k] + d[k]
        motion = soft.spread(problem, axes, d)
        is_settled, share = stored("is_settled", [1]), leeway[0]
        leeway[0] = clipped(2 * share, -math.inf, _MOST_LEEWAY)
        for is_pivoting, more, less in (True, pivots - 1, n), (False, n, pivots):
            with when(more, ">=", less):
                for row in constraints.each(rows):
                    point, changes = [*row.own(points)], row.measure(motion)
                    z = [let(x + dx) for x, dx in zip(row.own(starts), changes, strict=True)]
                    excess = _excess(row, point, z, share, is_pivoting)
                    is_settled[0] = Select(excess, 0, is_settled[0])
                    row.own(ends).write(z)
                    if is_pivoting:
                        row.own(points).write(_pivoted(row, point, z))
        until(is_settled[0])
        with when(n, ">=", pivots - 1):
            note("Go on from here, so that each further pass also mends the round-off of the last.")
            t, Md = stored("t", [1]), scratch("Md", nv)
            times_mass(soft, axes, inertias, d, Md)
            with when(n, ">=", pivots):
                t[0] = _search(constraints, rows, starts, ends, inner(d, Md))
            for k in each(nv):
                start.add_at(k, t[0] * d[k])
                left.add_at(k, -t[0] * Md[k])
            for row in constraints.each(rows):
                row.own(starts).add(t[0] * change for change in _change(row, starts, ends))
                row.own(points).copy_from(row.own(starts))


def _excess(row: Constraint, point: Values, z: Values, leeway: Scalar, is_pivoting: bool) -> Scalar:
    """Positive if the law's force at z is not that of its linear form, or is still in doubt."""
    piece, true = row.piece(point), row.piece(z).force(z)
    miss = [let(linear - f) for linear, f in zip(piece.force(z), true, strict=True)]
    excess = let(
        let(dot(miss, miss))
        - let(_TOLERANCE + 4 * round_off()) ** 2 * let(dot(true, true))
        - let(round_off() / 4) ** 2 * let(dot(z, z))
        - let(leeway * row.slack) ** 2
    )
    doubt = let(row.hardness * let(_DOUBT_ROUND_OFFS * round_off()))
    is_hard = let(doubt + row.hardness / _HARD - 1)
    if is_pivoting:
        return Select(is_hard, 1, let(row.stiffness * excess))
    change = piece.stiffness([let(end - start) for start, end in zip(point, z, strict=True)])
    doubt = let(Select(is_hard, clipped(doubt, -math.inf, 1), 0))
    return let(row.stiffness * let(excess + let(doubt**2) * let(dot(change, change))))


def _pivoted(row: Constraint, point: Values, z: Values) -> list[Scalar]:
    """Dry friction that would reverse its slip is tried stuck first."""
    reverses = let(dot(row.piece(point).intercept, z))
    return [Select(reverses, 0, entry) for entry in z]


def _search(
    constraints: Problem[object], rows: Array, points: Array, ends: Array, inertial: Scalar
) -> Scalar:
    """The part t of a step d that costs least, given dᵀM d and each z at both ends.

    The cost's slope at t is (t - 1) dᵀM d + Δzᵀ(f' - f(z + t Δz)), with f' the linear forces at 1.
    """
    note("Search along the step for the least cost.")
    sums = stored("sums", [0, inertial])
    for row in constraints.each(rows):
        piece, change = row.piece(row.own(points)), _change(row, points, ends)
        linear = dot(change, piece.force([*row.own(ends)]))
        sums.add(row.stiffness * let(x) for x in (linear, dot(change, piece.stiffness(change))))
    at_end, first_slope = sums
    bracket, slopes = stored("bracket", [0, 1, 1]), scratch("slopes", 2)
    with iterate(_SEARCH_PASSES, Status.OK):
        lower, t, upper = bracket
        slopes.write((at_end + (t - 1) * inertial, inertial))
        for row in constraints.each(rows):
            change = _change(row, points, ends)
            here = [let(x + t * dx) for x, dx in zip(row.own(points), change, strict=True)]
            piece = row.piece(here)
            terms = -dot(change, piece.force(here)), dot(change, piece.stiffness(change))
            slopes.add(row.stiffness * let(term) for term in terms)
        slope, curvature = slopes
        lower, upper = let(Select(slope, lower, t)), let(Select(slope, t, upper))
        is_level = let(_LEVEL * first_slope - sp.Abs(slope))
        until(Select(upper - lower, is_level, 1))
        newton = let(t - slope / curvature)
        is_within = let(newton - lower) * let(upper - newton)
        bracket.write((lower, Select(is_within, newton, let((lower + upper) / 2)), upper))
    return bracket[1]


def _change(row: Constraint, points: Array, ends: Array) -> list[Scalar]:
    return [let(end - point) for point, end in zip(row.own(points), row.own(ends), strict=True)]


@Routine
def imbalance(
    soft: Soft,
    problem: str,
    axes: Axes,
    inertias: Inertias,
    rows: Numbers,
    efforts: Rates,
    a: Rates,
    out: RatesOut,
) -> None:
    """τ + Jᵀf - M a, which `settle` makes zero."""
    times_mass(soft, axes, inertias, a, out)
    for k in each(soft.tree.nv):
        out[k] = efforts[k] - out[k]
    add_row_forces(soft, problem, axes, rows, a, out)


@Routine
def add_row_forces(
    soft: Soft, problem: str, axes: Axes, rows: Numbers, a: Rates, out: RatesOut
) -> None:
    """Add Jᵀf, at some accelerations."""
    motion, forces = soft.spread(problem, axes, a), soft.collector(problem, out)
    for row in soft.problems[problem].each(rows):
        z = row.z(motion)
        row.push(row.piece(z).force(z), forces)
    soft.gather(axes, forces)


@settle.derivative
def _settle_rates(
    soft: Soft,
    d: Differential,
    problem: str,
    axes: Array,
    inertias: Array,
    rows: Array,
    efforts: Array,
    a: Array,
) -> None:
    """The imbalance stays zero, so H da is its rate with a held."""
    settle(soft, problem, axes, inertias, rows, efforts, a)
    out, z = scratch("imbalance", soft.tree.nv), scratch("z", soft.problems[problem].row_count)
    d.through(imbalance.call(soft, problem, axes, inertias, rows, efforts, a, out), holding=[a])
    d(a).copy_from(d(out))
    measure_rows(soft, problem, axes, rows, a, z)
    divide_by_hessian(soft, problem, axes, inertias, rows, z, d(a))
