"""Solves with Newton's matrix H = M + JᵀDJ.

Articulated bodies give the inverse of P, the part of H that has the tree's shape. What remains,
from rows between branches and from mimic joints, has low rank. Conjugate gradients that are
preconditioned by P take it in with one pass for each unit of that rank.
"""

from __future__ import annotations

from typing import Annotated

import sympy as sp

from kinegen.derive.algebra.vectors import dot
from kinegen.derive.rigid import articulated
from kinegen.derive.soft.columns import UPPER, Columns
from kinegen.derive.soft.rows import Both
from kinegen.derive.soft.system import Axes, Inertias, Numbers, PerRow, Soft
from kinegen.derive.tree.signatures import Rates, RatesOut
from kinegen.program.arrays import Array, each, scratch, stored, zeros
from kinegen.program.iteration import iterate, until
from kinegen.program.operands import Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, note, round_off, unless, when
from kinegen.program.routine import In, Out, Routine
from kinegen_runtime.package.abi import Status

#: The residual at which conjugate gradients stop, beyond round-off. It is a part of the efforts, or
#: of what the remainder adds to them if that is less.
_TOLERANCE = 1e-11
#: Without round-off, they would take no more passes than there are coordinates.
_PASSES_PER_COORDINATE = 30

Added = Annotated[Array, In("touched", "upper")]


def _added(soft: Soft, added: Array) -> dict[int, Array]:
    return {j: added[soft.contacts.bodies.index(j)] for j in soft.contacts.grounded}


@Routine
def factor_tree(
    soft: Soft,
    axes: Axes,
    inertias: Inertias,
    added: Added,
    diagonal: Rates,
    factors: Annotated[Array, Out("nv", 7)],
) -> None:
    """Factor M, with a 6x6 added to each body that touches the ground, and a diagonal."""
    Columns(soft.tree, axes, inertias).factor(_added(soft, added), diagonal, factors)


@Routine
def solve_tree(soft: Soft, axes: Axes, factors: Annotated[Array, In("nv", 7)], x: RatesOut) -> None:
    """Replace efforts by the accelerations that they give the factored tree."""
    x.write(Columns(soft.tree, axes).substitute(factors, list(x)))


@Routine
def times_mass(soft: Soft, axes: Axes, inertias: Inertias, x: Rates, out: RatesOut) -> None:
    """M x."""
    rigid = Columns(soft.tree, axes, inertias).times_mass(x)
    out.write(rigid[k] + rotor * x[k] for k, rotor in enumerate(soft.tree.armature))


@Routine
def times_remainder(
    soft: Soft,
    problem: str,
    axes: Axes,
    inertias: Inertias,
    added: Added,
    rows: Numbers,
    points: PerRow,
    x: Rates,
    out: RatesOut,
) -> None:
    """(H - P) x, where P has neither the rows between branches nor the motion of mimic joints."""
    out.clear()
    if not articulated.applies_to(soft.tree):
        columns, on_bodies = Columns(soft.tree, axes, inertias), _added(soft, added)
        out.add(columns.times_mass(x, on_bodies))
        out.add(-effort for effort in columns.times_mass(x, on_bodies, columns.free))
    motion, forces = soft.spread(problem, axes, x), soft.collector(problem, out)
    for row in soft.problems[problem].each(rows, in_tree=False):
        row.push(row.piece(row.own(points)).stiffness(row.measure(motion)), forces)
    soft.gather(axes, forces)


@Routine
def divide_by_hessian(
    soft: Soft,
    problem: str,
    axes: Axes,
    inertias: Inertias,
    rows: Numbers,
    points: PerRow,
    x: RatesOut,
) -> None:
    """Replace efforts by accelerations, with each row's law taken as linear about its point."""
    nv, constraints = soft.tree.nv, soft.problems[problem]
    added = zeros("added", len(soft.contacts.bodies), len(UPPER))
    diagonal, factors = zeros("diagonal", nv), scratch("factors", nv, 7)
    for row in constraints.each(rows, in_tree=True):
        row.stiffen(row.piece(row.own(points)), Both(diagonal, added))
    factor_tree(soft, axes, inertias, added, diagonal, factors)

    is_whole = articulated.applies_to(soft.tree)
    if is_whole and all(family.is_in_tree for family in constraints.families):
        solve_tree(soft, axes, factors, x)
        return
    b = scratch("b", nv)
    b.copy_from(x)
    solve_tree(soft, axes, factors, x)
    is_solved = stored("is_solved", [int(is_whole)])
    for _ in constraints.each(rows, in_tree=False):
        is_solved[0] = 0
    with unless(is_solved[0]):
        _conjugate_gradients(soft, (problem, axes, inertias, added, rows, points), factors, b, x)


def _conjugate_gradients(
    soft: Soft,
    matrix: tuple[str, Array, Array, Array, Array, Array],
    factors: Array,
    b: Array,
    x: Array,
) -> None:
    """Given x = P⁻¹ b, which is the first direction. The product with P follows from a recurrence.

    Stiff rows can make that x a million times the solution, so starting there would lose digits.
    """
    nv, axes = soft.tree.nv, matrix[1]
    excess, y, Hp = scratch("excess", nv), scratch("y", nv), scratch("Hp", nv)
    p, Pp, rho, first = scratch("p", nv), scratch("Pp", nv), scratch("rho", 1), scratch("first", 1)

    def size(efforts: Array) -> Scalar:
        """Each is measured by its coordinate's inertia."""
        for k in each(nv):
            y[k] = efforts[k] * sp.Abs(factors[k][6])
        return inner(efforts, y)

    with iterate(_PASSES_PER_COORDINATE * nv, Status.UNSETTLED) as n:
        with when(n, "==", 0):
            note("Take the best multiple of x. What is left is the excess H x - b.")
            times_remainder(soft, *matrix, x, excess)
            first[0] = sp.Min(size(excess), size(b), evaluate=False)
            rho[0] = own = inner(b, x)
            extra = inner(excess, x)
            alpha = let(Select(sp.Abs(extra), let(own / let(own + extra)), 1))
            rest = let(Select(sp.Abs(extra), let(extra / let(own + extra)), 0))
            for k in each(nv):
                p[k], Pp[k] = -x[k], -b[k]
                x[k], excess[k] = alpha * x[k], alpha * excess[k] - rest * b[k]
        until(Select(size(excess) - let(round_off() + _TOLERANCE) ** 2 * first[0], 0, 1))
        y.copy_from(excess)
        solve_tree(soft, axes, factors, y)
        now = inner(excess, y)
        beta, rho[0] = let(now / rho[0]), now
        for k in each(nv):
            p[k], Pp[k] = y[k] + beta * p[k], excess[k] + beta * Pp[k]
        times_remainder(soft, *matrix, p, Hp)
        for k in each(nv):
            Hp.add_at(k, Pp[k])
        alpha = let(now / inner(p, Hp))
        for k in each(nv):
            x.add_at(k, -alpha * p[k])
            excess.add_at(k, -alpha * Hp[k])


def inner(a: Array, b: Array) -> Scalar:
    """As four sums, which the processor works on side by side."""
    left, right = list(a), list(b)
    return let(sp.Add(*(let(dot(left[n::4], right[n::4])) for n in range(4))))
