"""Minimises ½ aᵀM a - τᵀa + Σ s(J a - a_ref) over the accelerations a.

Each pass linearises every force law at some point, and solves that problem exactly. If the true
laws give the same forces at the result, it is the minimum. The first passes are an active-set
method: they solve for all of a and linearise again there, which is quick but can cycle. Later ones
are Newton's method with a line search, which converges since the cost is convex. They solve for a
correction Δa and add J Δa to each z, so that a stiff row's force loses no digits to cancellation.

Every pass satisfies the hard rows R a = c exactly, so the line search stays among such a.
"""

from __future__ import annotations

import math

import sympy as sp

from kinegen.derive.algebra.dense import vector
from kinegen.derive.algebra.vectors import dot
from kinegen.derive.joints.base import Values
from kinegen.derive.soft import laws
from kinegen.derive.soft.kkt import divide_with_hard_rows, hard_residuals, solve_kkt
from kinegen.derive.soft.linear import Hessian, divide_by_hessian, hessian, inner, times_mass
from kinegen.derive.soft.rows import Constraint, Problem
from kinegen.derive.soft.system import Axes, Inertias, Numbers, PerRowOut, SoftSystem
from kinegen.derive.tree.signatures import Rates, RatesOut
from kinegen.program.arrays import Array, each, scratch, stored, zeros
from kinegen.program.implicit import Root, implicit
from kinegen.program.iteration import iterate, until
from kinegen.program.operands import Condition, Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, note, round_off, when
from kinegen.program.reductions import clipped
from kinegen.program.routine import Routine
from kinegen_runtime.package.abi import Status

#: The relative difference allowed between a force and its linearised value, beyond round-off.
_TOLERANCE = 1e-9
#: A solve's relative error in Δa is taken as this many round-offs times a row's stiffness ratio.
_SOLVE_ROUND_OFFS = 1e3
#: A row is stiff if that error is about one, or its ratio is past this. Then Δa must get small too.
_STIFF_RATIO = 1e5
_PASSES = 200
#: The number of active-set passes, with piecewise linear laws and with elliptic cones.
_ACTIVE_SET_PASSES, _ACTIVE_SET_PASSES_IF_ELLIPTIC = 10, 2
#: Round-off can flip a row at its kink for ever, so forces may also be off by a multiple of the
#: round-off in z. That would let a stiff row keep a wrong force, so it starts small and doubles.
_LEAST_MULTIPLE, _MOST_MULTIPLE = 2**-10, 8
#: The line search ends where the cost's slope has fallen to this fraction of its first value.
_SLOPE_FRACTION, _LINE_SEARCH_PASSES = 1e-3, 50


@Routine
def compute_z(
    soft: SoftSystem, problem: str, axes: Axes, rows: Numbers, a: Rates, z: PerRowOut
) -> None:
    """z = J a - a_ref."""
    motion = soft.motion(problem, axes, a)
    for row in soft.problems[problem].active(rows):
        row.part_of(z).write(row.z(motion))


def _newton_step(H: Hessian, residual: Array, z: Array, points: Array, step: Array) -> None:
    """Solve (M + JᵀDJ) Δa = residual + Jᵀf(z), with D and f linearised at `points`. Hard rows add
    their forces, so that R Δa = -z.
    """
    step.copy_from(residual)
    forces = ((row, law.force([*row.part_of(z)])) for row, law in H.factoring(points))
    H.soft.add_forces(H.name, H.axes, step, forces)
    if errors := H.problem.hard_part(z):
        divide_with_hard_rows(H, step, vector("errors", len(errors), lambda s: -errors[s]))
    else:
        H.divide(step)


@Routine
def solve_constraints(
    soft: SoftSystem,
    problem: str,
    axes: Axes,
    inertias: Inertias,
    rows: Numbers,
    efforts: Rates,
    a: RatesOut,
) -> None:
    """The accelerations a with M a = efforts + Jᵀf(J a - a_ref) - Rᵀλ and R a = c."""
    z = scratch("z", soft.problems[problem].row_count)
    minimize_cost(soft, problem, axes, inertias, rows, efforts, a, z)


@implicit(solve_constraints)
def _(
    soft: SoftSystem, problem: str, axes: Array, inertias: Array, rows: Array, *efforts_and_a: Array
) -> Root:
    """The Jacobian of the residual efforts by a is -H, with H = M + JᵀDJ at the solution."""
    given, a = (soft, problem, axes, inertias, rows), efforts_and_a[1]
    r, z = scratch("residual", soft.tree.nv), scratch("z", soft.problems[problem].row_count)
    compute_z(soft, problem, axes, rows, a, z)
    residual = residual_efforts.call(*given, *efforts_and_a, r)
    if not soft.problems[problem].hard:
        return Root([a], [r], [residual], lambda x: divide_by_hessian(*given, z, x))
    multipliers = hard_multipliers(given, efforts_and_a[0], a, z)
    errors = scratch("errors", len(multipliers))
    calls = residual, hard_residuals.call(soft, problem, rows, a, multipliers, r, errors)
    return Root([a], [r, errors], calls, lambda x, y: solve_kkt(*given, z, x, y))


def hard_multipliers(
    given: tuple[SoftSystem, str, Array, Array, Array], efforts: Array, a: Array, z: Array
) -> Array:
    """λ at a solution, by one more Newton step, which takes out the round-off of stiff forces."""
    unbalanced = scratch("unbalanced", len(a))
    multipliers = zeros("multipliers", given[0].sizes["hard_rows"])
    residual_efforts(*given, efforts, a, unbalanced)
    solve_kkt(*given, z, unbalanced, multipliers)
    return multipliers


@Routine
def minimize_cost(
    soft: SoftSystem,
    problem: str,
    axes: Axes,
    inertias: Inertias,
    rows: Numbers,
    efforts: Rates,
    a: RatesOut,
    z: PerRowOut,
) -> None:
    """The accelerations, and each row's z, which for a stiff row has more digits than J a - a_ref.

    Only contacts' wrenches need z, so a problem of equalities alone leaves it unwritten.
    """
    constraints, nv = soft.problems[problem], soft.tree.nv
    z0, points = (scratch(name, constraints.row_count) for name in ("z0", "points"))
    for row in constraints.active(rows):
        for start in z0, points:
            row.part_of(start).write(-a_ref for a_ref in row.reference)
    for s, c, _ in constraints.hard_rows(rows):
        constraints.hard_part(z0)[s] = -c
    H = hessian(soft, problem, axes, inertias, rows)
    if constraints.laws <= {laws.equality}:
        _newton_step(H, efforts, z0, points, a)
        return
    is_elliptic = laws.ellipse in constraints.laws
    first_search = _ACTIVE_SET_PASSES_IF_ELLIPTIC if is_elliptic else _ACTIVE_SET_PASSES
    # Each step starts at a0, where the rows have z0 and the residual is efforts - M a0.
    a0, residual, step = zeros("a0", nv), stored("residual", efforts), scratch("step", nv)
    next_multiple = stored("multiple", [_LEAST_MULTIPLE])
    with iterate(_PASSES, Status.UNSETTLED) as n:
        _newton_step(H, residual, z0, points, step)
        for k in each(nv):
            a[k] = a0[k] + step[k]
        motion = soft.motion(problem, axes, step)
        is_converged, multiple = stored("is_converged", [1]), next_multiple[0]
        next_multiple[0] = clipped(2 * multiple, -math.inf, _MOST_MULTIPLE)
        for is_active_set, more, less in (True, first_search - 1, n), (False, n, first_search):
            with when(more, ">=", less):
                for row in constraints.active(rows):
                    point, Jstep = [*row.part_of(points)], row.times_J(motion)
                    end = [let(x + dx) for x, dx in zip(row.part_of(z0), Jstep, strict=True)]
                    is_off = _is_off(row, point, end, multiple, is_active_set)
                    is_converged[0] = Select(is_off, 0, is_converged[0])
                    row.part_of(z).write(end)
                    if is_active_set:
                        row.part_of(points).write(_next_point(row, point, end))
        until(is_converged.booleans[0])
        with when(n, ">=", first_search - 1):
            note("Start the next step from here, so that it also corrects this one's round-off.")
            t, M_step = stored("t", [1]), scratch("M_step", nv)
            times_mass(soft, axes, inertias, step, M_step)
            with when(n, ">=", first_search):
                t[0] = _line_search(constraints, rows, z0, z, inner(step, M_step))
            for k in each(nv):
                a0.add_at(k, t[0] * step[k])
                residual.add_at(k, -t[0] * M_step[k])
            for row in constraints.active(rows):
                row.part_of(z0).add(t[0] * dz for dz in _difference(row, z0, z))
                row.part_of(points).copy_from(row.part_of(z0))
            constraints.hard_part(z0).clear()


def _is_off(
    row: Constraint, point: Values, z: Values, multiple: Scalar, is_active_set: bool
) -> Condition:
    """Whether f(z) differs from its linearisation at `point`, or a stiff row needs another pass."""
    law, force = row.law_at(point), row.force(z)
    error = [let(linear - f) for linear, f in zip(law.force(z), force, strict=True)]
    excess = let(
        let(dot(error, error))
        - let(_TOLERANCE + 4 * round_off()) ** 2 * let(dot(force, force))
        - let(round_off() / 4) ** 2 * let(dot(z, z))
        - let(multiple * row.z_round_off) ** 2
    )
    solve_error = let(row.stiffness_ratio * let(_SOLVE_ROUND_OFFS * round_off()))
    is_stiff = let(solve_error + row.stiffness_ratio / _STIFF_RATIO > 1)
    if not is_active_set:
        change = law.times_D([let(end - start) for start, end in zip(point, z, strict=True)])
        solve_error = let(Select(is_stiff, clipped(solve_error, -math.inf, 1), 0))
        excess = let(excess + let(solve_error**2) * let(dot(change, change)))
    is_off = let(row.stiffness * excess > 0)
    return is_stiff | is_off if is_active_set else is_off


def _next_point(row: Constraint, point: Values, z: Values) -> list[Scalar]:
    """z, except that dry friction whose slip would reverse is first tried stuck, at z = 0."""
    reverses = let(dot(row.law_at(point).intercept, z) > 0)
    return [Select(reverses, 0, entry) for entry in z]


def _line_search(
    constraints: Problem[object], rows: Array, z0: Array, z1: Array, inertial: Scalar
) -> Scalar:
    """The fraction t of a step Δa that costs least, by Newton's method within a bracket.

    `inertial` is ΔaᵀM Δa. With Δz = z1 - z0 and f₁ the linearised forces at z1, the cost's slope
    is (t - 1) ΔaᵀM Δa + Δzᵀ(f₁ - f(z0 + t Δz)).
    """
    note("Search along the step for the least cost.")
    sums = stored("sums", [0, inertial])
    for row in constraints.active(rows):
        law, dz = row.law_at(row.part_of(z0)), _difference(row, z0, z1)
        terms = dot(dz, law.force([*row.part_of(z1)])), dot(dz, law.times_D(dz))
        sums.add(row.stiffness * let(term) for term in terms)
    dz_f1, first_descent = sums
    bracket, derivatives = stored("bracket", [0, 1, 1]), scratch("derivatives", 2)
    with iterate(_LINE_SEARCH_PASSES, Status.OK):
        lower, t, upper = bracket
        derivatives.write((dz_f1 + (t - 1) * inertial, inertial))
        for row in constraints.active(rows):
            dz = _difference(row, z0, z1)
            z = [let(x + t * dx) for x, dx in zip(row.part_of(z0), dz, strict=True)]
            law = row.law_at(z)
            terms = -dot(dz, law.force(z)), dot(dz, law.times_D(dz))
            derivatives.add(row.stiffness * let(term) for term in terms)
        slope, curvature = derivatives
        lower, upper = let(Select(slope > 0, lower, t)), let(Select(slope > 0, t, upper))
        until(~let(lower < upper) | (let(sp.Abs(slope)) < _SLOPE_FRACTION * first_descent))
        newton = let(t - slope / curvature)
        is_within = (lower < newton) & (newton < upper)
        bracket.write((lower, Select(is_within, newton, let((lower + upper) / 2)), upper))
    return bracket[1]


def _difference(row: Constraint, z0: Array, z1: Array) -> list[Scalar]:
    return [let(end - start) for start, end in zip(row.part_of(z0), row.part_of(z1), strict=True)]


@Routine
def residual_efforts(
    soft: SoftSystem,
    problem: str,
    axes: Axes,
    inertias: Inertias,
    rows: Numbers,
    efforts: Rates,
    a: Rates,
    out: RatesOut,
) -> None:
    """efforts + Jᵀf - M a, which `solve_constraints` makes zero, or Rᵀλ with hard rows."""
    times_mass(soft, axes, inertias, a, out)
    for k in each(soft.tree.nv):
        out[k] = efforts[k] - out[k]
    add_row_forces(soft, problem, axes, rows, a, out)


@Routine
def add_row_forces(
    soft: SoftSystem, problem: str, axes: Axes, rows: Numbers, a: Rates, out: RatesOut
) -> None:
    """Add Jᵀf(J a - a_ref)."""
    motion, active = soft.motion(problem, axes, a), soft.problems[problem].active(rows)
    soft.add_forces(problem, axes, out, ((row, row.force(row.z(motion))) for row in active))
