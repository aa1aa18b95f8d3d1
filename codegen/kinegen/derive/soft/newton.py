"""Minimises ½ aᵀM a - τᵀa + Σ s(J a - a_ref) over the accelerations a.

Each pass linearises every force law at some point, and solves that problem exactly. If the true
laws give the same forces at the result, it is the minimum. The first passes are an active-set
method: they solve for all of a and predict the next points from it, which is quick but can cycle.
Later ones are Newton's method with a line search, which converges since the cost is convex. They
solve for a correction Δa and add J Δa to each z, so that a stiff row's force loses no digits to
cancellation.

Every pass satisfies the hard rows R a = c exactly, so the line search stays among such a.
"""

from __future__ import annotations

import math

import sympy as sp

from kinegen.derive.algebra.dense import inner, vector
from kinegen.derive.algebra.vectors import dot
from kinegen.derive.joints.base import Values
from kinegen.derive.soft import laws
from kinegen.derive.soft.kkt import divide_with_hard_rows, hard_residuals, solve_kkt
from kinegen.derive.soft.line_search import difference, line_search
from kinegen.derive.soft.linear import Hessian, divide_by_hessian, times_mass
from kinegen.derive.soft.rows import Constraint
from kinegen.derive.soft.system import Axes, Inertias, Numbers, PerRowOut, SoftSystem
from kinegen.derive.tree.signatures import Rates, RatesOut
from kinegen.program.arrays import Array, each, scratch, stored, zeros
from kinegen.program.implicit import Root, implicit
from kinegen.program.iteration import iterate, until
from kinegen.program.operands import Condition, Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import broadcast, let, note, round_off, unless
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
_ACTIVE_SET_PASSES, _ACTIVE_SET_PASSES_IF_ELLIPTIC = 10, 14
#: Round-off can flip a row at its kink for ever, so forces may also be off by a multiple of the
#: round-off in z. That would let a stiff row keep a wrong force, so it starts small and doubles.
_LEAST_MULTIPLE, _MOST_MULTIPLE = 2**-10, 8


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
    linearized = H.factoring(points, Constraint.law_at_point)
    forces = ((row, law.force([*row.part_of(z)])) for row, law in linearized)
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
    _minimize(Hessian(soft, problem, axes, inertias, rows), efforts, a, z)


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

    Only contacts' wrenches need z, so a problem of equalities alone does not update it.
    """
    _minimize(Hessian(soft, problem, axes, inertias, rows), efforts, a, z)


def _minimize(H: Hessian, efforts: Array, a: Array, z: Array) -> None:
    constraints, rows, nv = H.problem, H.rows, len(a)
    z0, points = (scratch(name, constraints.row_count) for name in ("z0", "points"))
    has_stiff_row = zeros("has_stiff_row", 1).booleans
    for row in constraints.active(rows):
        start = [-a_ref for a_ref in row.reference]
        for per_row, values in (z0, start), (z, start), (points, row.point(start)):
            row.part_of(per_row).write(values)
        has_stiff_row[0] |= _is_stiff(row)
    for s, c, _ in constraints.hard_rows(rows):
        constraints.hard_part(z0)[s] = -c
    if constraints.laws <= {laws.equality}:
        _newton_step(H, efforts, z0, points, a)
        return
    is_elliptic = laws.ellipse in constraints.laws
    active_set_passes = _ACTIVE_SET_PASSES_IF_ELLIPTIC if is_elliptic else _ACTIVE_SET_PASSES
    # Each step starts at a0, where the rows have z0 and the residual is efforts - M a0.
    a0, residual, step = zeros("a0", nv), stored("residual", efforts), scratch("step", nv)
    next_multiple, corrects = stored("multiple", [_LEAST_MULTIPLE]), zeros("corrects", 1).booleans
    is_running = stored("is_running", [1]).booleans
    with iterate(_PASSES, Status.UNSETTLED) as n:
        H.is_wanted = is_running[0]
        _newton_step(H, residual, z0, points, step)
        for k in each(nv):
            a[k] = a0[k] + step[k]
        motion, multiple = H.soft.motion(H.name, H.axes, step), next_multiple[0]
        next_multiple[0] = clipped(2 * multiple, -math.inf, _MOST_MULTIPLE)
        is_newton, is_off = corrects[0], zeros("is_off", 1).booleans
        for row in H.wanted(constraints.active(rows)):
            end = [let(x + dx) for x, dx in zip(row.part_of(z0), row.times_J(motion), strict=True)]
            linearized = row.law_at_point(row.part_of(points)).force(end)
            is_off[0] |= let(row.stiffness * _excess(row, end, linearized, multiple) > 0)
            row.part_of(z).write(end)
            row.part_of(points).write(_next_point(row, end, linearized, H.soft.scene.impratio))
        with unless(~(is_newton & has_stiff_row[0])):
            for row in constraints.active(rows):
                is_off[0] |= is_newton & _is_inexact(row, z0, z, multiple)
        is_converged = let(~is_off[0] & (is_newton | ~has_stiff_row[0]))
        until(is_converged)
        is_running[0] = H.is_wanted & ~is_converged
        is_last = let(broadcast(n) >= active_set_passes - 1)
        corrects[0] = moves = let(is_running[0] & (is_newton | is_last | ~is_off[0]))
        with unless(~moves):
            note("Start the next step from here, so that it also corrects this one's round-off.")
            t, M_step = stored("t", [Select(moves, 1, 0)]), scratch("M_step", nv)
            times_mass(H.soft, H.axes, H.inertias, step, M_step)
            with unless(~(searches := let(moves & is_newton))):
                t[0] *= line_search(constraints, rows, z0, z, inner(step, M_step), searches)
            for k in each(nv):
                a0.add_at(k, t[0] * step[k])
                residual.add_at(k, -t[0] * M_step[k])
            for row in constraints.active(rows):
                row.part_of(z0).add(t[0] * dz for dz in difference(row, z0, z))
                choices = zip(row.point([*row.part_of(z0)]), row.part_of(points), strict=True)
                row.part_of(points).write(Select(moves, *choice) for choice in choices)
            hard = constraints.hard_part(z0)
            hard.write(Select(moves, 0, error) for error in hard)


def _excess(row: Constraint, z: Values, linearized: Values, multiple: Scalar) -> Scalar:
    """The squared difference between f(z) and its linearised value, less what is allowed."""
    force = row.force(z)
    error = [let(linear - f) for linear, f in zip(linearized, force, strict=True)]
    return let(
        let(dot(error, error))
        - let(_TOLERANCE + 4 * round_off()) ** 2 * let(dot(force, force))
        - let(round_off() / 4) ** 2 * let(dot(z, z))
        - let(multiple * row.z_round_off) ** 2
    )


def _solve_error(row: Constraint) -> Scalar:
    return let(row.stiffness_ratio * let(_SOLVE_ROUND_OFFS * round_off()))


def _is_stiff(row: Constraint) -> Condition:
    return let(_solve_error(row) + row.stiffness_ratio / _STIFF_RATIO > 1)


def _is_inexact(row: Constraint, z0: Array, z: Array, multiple: Scalar) -> Condition:
    """Whether the error of a Newton step from z0 to z may leave a stiff row's force wrong."""
    law, end = row.law_at(row.part_of(z0)), [*row.part_of(z)]
    change = law.times_D(difference(row, z0, z))
    fraction = let(Select(_is_stiff(row), clipped(_solve_error(row), -math.inf, 1), 0))
    excess = _excess(row, end, law.force(end), multiple)
    return let(row.stiffness * let(excess + let(fraction**2) * let(dot(change, change))) > 0)


def _next_point(row: Constraint, z: Values, linearized: Values, impratio: float) -> Values:
    """Where an active-set pass linearises next: at z, except for friction.

    Friction that is linearised at z overshoots, from slipping one way to slipping the other. So
    solve z' = z + r (f(z') - linearized), in which the row moves under its own change of force,
    with r its stiffness ratio. That makes the pass a semismooth Newton step on the augmented
    Lagrangian (Alart and Curnier).
    """
    r = row.stiffness_ratio
    if row.kind.law is laws.dry_friction:  # The law is piecewise linear, so only the piece matters.
        y = let(z[0] - r * linearized[0])
        return [Select(let(sp.Abs(y)) < let(1 + r) * row.coefficient, 0, y)]
    if row.kind.law is laws.ellipse:
        ratios = [let(r / max(impratio, 1))] + [r] * (len(z) - 1)
        ys = [let(x - ratio * f) for x, ratio, f in zip(z, ratios, linearized, strict=True)]
        return laws.relaxed_cone_point(ys, row.coefficient, *ratios[:2])
    return z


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
