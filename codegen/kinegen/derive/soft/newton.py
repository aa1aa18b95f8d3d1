"""Finds the accelerations at which the soft constraints' forces balance the rest.

Each pass takes every law as linear about a point, and solves that problem exactly. If the laws give
the same forces at the result as their linear forms did, it is the minimum. The first passes move
each point to the result, which is quick but can cycle. Later ones search along the step, which
makes them Newton's method on a convex cost, and so converges.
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
from kinegen.program.arrays import Array, each, scratch, stored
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
    points: PerRow,
    a: RatesOut,
) -> None:
    """The accelerations, with each row's law taken as linear about its point."""
    note("Add the forces that the rows would give at no acceleration.")
    a.copy_from(efforts)
    forces = soft.collector(problem, a)
    for row in soft.problems[problem].each(rows):
        row.push(row.piece(row.own(points)).force([-aim for aim in row.reference]), forces)
    soft.gather(axes, forces)
    divide_by_hessian(soft, problem, axes, inertias, rows, points, a)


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
    constraints, nv = soft.problems[problem], soft.tree.nv
    points, ends = (scratch(name, constraints.row_count) for name in ("points", "ends"))
    if constraints.laws <= {laws.equality}:
        points.clear()
        solve_linearized(soft, problem, axes, inertias, rows, efforts, points, a)
        return
    pivots = _PIVOTS_IF_CURVED if laws.ellipse in constraints.laws else _PIVOTS
    start, leeway = scratch("start", nv), stored("leeway", [_LEAST_LEEWAY])
    with iterate(_PASSES, Status.UNSETTLED) as n:
        with when(n, "==", 0):
            for row in constraints.each(rows):
                row.own(points).write(-aim for aim in row.reference)
        with when(n, ">=", pivots):
            start.copy_from(a)
        solve_linearized(soft, problem, axes, inertias, rows, efforts, points, a)
        measure_rows(soft, problem, axes, rows, a, ends)
        is_settled, share = stored("is_settled", [1]), leeway[0]
        leeway[0] = clipped(2 * share, -math.inf, _MOST_LEEWAY)
        for is_pivoting, more, less in (True, pivots - 2, n), (False, n, pivots - 1):
            with when(more, ">=", less):
                for row in constraints.each(rows):
                    point, z = [*row.own(points)], [*row.own(ends)]
                    is_settled[0] = Select(_excess(row, point, z, share), 0, is_settled[0])
                    if is_pivoting:
                        row.own(points).write(_pivoted(row, point, z))
        until(is_settled[0])
        with when(n, "==", pivots - 1):
            for row in constraints.each(rows):
                row.own(points).copy_from(row.own(ends))
        with when(n, ">=", pivots):
            _search(soft, constraints, (axes, inertias, rows), (points, ends), (start, a))


def _excess(row: Constraint, point: Values, z: Values, leeway: Scalar) -> Scalar:
    """Positive if the law's force at z is not that of its linear form."""
    pairs = zip(row.piece(point).force(z), row.piece(z).force(z), strict=True)
    miss = [let(linear - true) for linear, true in pairs]
    allowed = let(_TOLERANCE + 4 * round_off()) ** 2 * let(dot(z, z)) + let(leeway * row.slack) ** 2
    return let(row.stiffness * let(dot(miss, miss) - allowed))


def _pivoted(row: Constraint, point: Values, z: Values) -> list[Scalar]:
    """Dry friction that would reverse its slip is tried stuck first."""
    reverses = let(dot(row.piece(point).intercept, z))
    return [Select(reverses, 0, entry) for entry in z]


def _search(
    soft: Soft,
    constraints: Problem[object],
    given: tuple[Array, Array, Array],
    z: tuple[Array, Array],
    a: tuple[Array, Array],
) -> None:
    """Move the first z, and the second a, to the least cost between the two of each.

    The cost's slope at t is (t - 1) dᵀM d + Δzᵀ(f' - f(z + t Δz)), with f' the linear forces at 1.
    """
    (axes, inertias, rows), (points, ends), (start, end), nv = given, z, a, soft.tree.nv
    note("Search along the step for the least cost.")
    d, Md = scratch("d", nv), scratch("Md", nv)
    for k in each(nv):
        d[k] = end[k] - start[k]
    times_mass(soft, axes, inertias, d, Md)
    inertial = inner(d, Md)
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
    t = bracket[1]
    for k in each(nv):
        end[k] = start[k] + t * d[k]
    for row in constraints.each(rows):
        row.own(points).add(t * change for change in _change(row, points, ends))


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
