"""Solves with the Hessian H = M + JᵀDJ.

The articulated-body algorithm inverts P, the part of H that has the tree's sparsity. H - P comes
from rows between branches and from mimic joints, and has a low rank. Conjugate gradients that
are preconditioned by P converge in about that many passes.
"""

from __future__ import annotations

from typing import Annotated

import sympy as sp

from kinegen.derive.algebra.vectors import dot
from kinegen.derive.rigid import articulated
from kinegen.derive.soft.columns import UPPER, Columns
from kinegen.derive.soft.rows import JointAndBodyVector
from kinegen.derive.soft.system import Axes, Inertias, Numbers, PerRow, SoftSystem
from kinegen.derive.tree.signatures import Rates, RatesOut
from kinegen.program.arrays import Array, each, scratch, stored, zeros
from kinegen.program.iteration import iterate, until
from kinegen.program.operands import Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, note, round_off, unless, when
from kinegen.program.routine import In, Out, Routine
from kinegen_runtime.package.abi import Status

#: Conjugate gradients stop when |H x - b| is this fraction, beyond round-off, of the smaller of |b|
#: and |(H - P) P⁻¹ b|.
_TOLERANCE = 1e-11
#: Without round-off, they would take no more passes than there are coordinates.
_PASSES_PER_COORDINATE = 30

Added = Annotated[Array, In("contact_bodies", "upper")]


def _added(soft: SoftSystem, added: Array) -> dict[int, Array]:
    return {j: added[soft.contacts.bodies.index(j)] for j in soft.contacts.grounded}


@Routine
def factor_tree(
    soft: SoftSystem,
    axes: Axes,
    inertias: Inertias,
    added: Added,
    diagonal: Rates,
    factors: Annotated[Array, Out("nv", 7)],
) -> None:
    """Factor P: M, plus a 6x6 on each body that can touch the ground, plus a diagonal."""
    Columns(soft.tree, axes, inertias).factor(_added(soft, added), diagonal, factors)


@Routine
def solve_tree(
    soft: SoftSystem, axes: Axes, factors: Annotated[Array, In("nv", 7)], x: RatesOut
) -> None:
    """Replace x by P⁻¹ x."""
    x.write(Columns(soft.tree, axes).substitute(factors, list(x)))


@Routine
def times_mass(soft: SoftSystem, axes: Axes, inertias: Inertias, x: Rates, out: RatesOut) -> None:
    """M x."""
    rigid = Columns(soft.tree, axes, inertias).times_mass(x)
    out.write(rigid[k] + rotor * x[k] for k, rotor in enumerate(soft.tree.armature))


@Routine
def times_remainder(
    soft: SoftSystem,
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
        out.add(-effort for effort in columns.times_mass(x, on_bodies, columns.independent))
    motion = soft.motion(problem, axes, x)
    coupling = soft.problems[problem].active(rows, in_tree=False)
    DJx = ((row, row.law_at(row.part_of(points)).times_D(row.times_J(motion))) for row in coupling)
    soft.add_forces(problem, axes, out, DJx)


@Routine
def divide_by_hessian(
    soft: SoftSystem,
    problem: str,
    axes: Axes,
    inertias: Inertias,
    rows: Numbers,
    points: PerRow,
    x: RatesOut,
) -> None:
    """Replace x by H⁻¹ x, with D linearised at `points`."""
    Hessian(soft, problem, axes, inertias, rows, points).divide(x)


class Hessian:
    """H with D linearised at `points`, factored for any number of solves. It has no hard rows."""

    def __init__(
        self,
        soft: SoftSystem,
        problem: str,
        axes: Array,
        inertias: Array,
        rows: Array,
        points: Array,
    ) -> None:
        nv, added = soft.tree.nv, zeros("added", len(soft.contacts.bodies), len(UPPER))
        diagonal, self._factors = zeros("diagonal", nv), scratch("factors", nv, 7)
        for row in soft.problems[problem].active(rows, in_tree=True):
            row.add_hessian(row.law_at(row.part_of(points)), JointAndBodyVector(diagonal, added))
        factor_tree(soft, axes, inertias, added, diagonal, self._factors)
        self._soft, self._matrix = soft, (problem, axes, inertias, added, rows, points)

    def divide(self, x: Array) -> None:
        """Replace x by H⁻¹ x."""
        soft, factors, (problem, axes, _, _, rows, _) = self._soft, self._factors, self._matrix
        constraints, has_no_mimics = soft.problems[problem], articulated.applies_to(soft.tree)
        if has_no_mimics and all(group.is_in_tree for group in constraints.groups):
            solve_tree(soft, axes, factors, x)
            return
        b = scratch("b", len(x))
        b.copy_from(x)
        solve_tree(soft, axes, factors, x)
        is_solved = stored("is_solved", [int(has_no_mimics)])
        for _ in constraints.active(rows, in_tree=False):
            is_solved[0] = 0
        with unless(is_solved.booleans[0]):
            _conjugate_gradients(soft, self._matrix, factors, b, x)


def _conjugate_gradients(
    soft: SoftSystem,
    matrix: tuple[str, Array, Array, Array, Array, Array],
    factors: Array,
    b: Array,
    x: Array,
) -> None:
    """Solve H x = b, given x = P⁻¹ b. A recurrence gives P p, so only H - P is multiplied.

    The given x is the first direction and not the first iterate: stiff rows can make it a million
    times the solution, and starting there would lose digits.
    """
    nv, axes = soft.tree.nv, matrix[1]
    r, y, Hp = scratch("r", nv), scratch("y", nv), scratch("Hp", nv)
    p, Pp, rho, first = scratch("p", nv), scratch("Pp", nv), scratch("rho", 1), scratch("first", 1)

    def norm2(efforts: Array) -> Scalar:
        """Σ τ² / D, with D the articulated inertias, so that units do not matter."""
        for k in each(nv):
            y[k] = efforts[k] * sp.Abs(factors[k][6])
        return inner(efforts, y)

    with iterate(_PASSES_PER_COORDINATE * nv, Status.UNSETTLED) as n:
        with when(n, "==", 0):
            note("The first pass: scale x to least cost, and set the residual r = H x - b.")
            times_remainder(soft, *matrix, x, r)
            first[0] = sp.Min(norm2(r), norm2(b), evaluate=False)
            rho[0] = xPx = inner(b, x)
            xRx = inner(r, x)
            alpha = let(Select(let(sp.Abs(xRx)) > 0, let(xPx / let(xPx + xRx)), 1))
            rest = let(Select(let(sp.Abs(xRx)) > 0, let(xRx / let(xPx + xRx)), 0))
            for k in each(nv):
                p[k], Pp[k] = -x[k], -b[k]
                x[k], r[k] = alpha * x[k], alpha * r[k] - rest * b[k]
        until(~let(norm2(r) > let(round_off() + _TOLERANCE) ** 2 * first[0]))
        y.copy_from(r)
        solve_tree(soft, axes, factors, y)
        next_rho = inner(r, y)
        beta, rho[0] = let(next_rho / rho[0]), next_rho
        for k in each(nv):
            p[k], Pp[k] = y[k] + beta * p[k], r[k] + beta * Pp[k]
        times_remainder(soft, *matrix, p, Hp)
        for k in each(nv):
            Hp.add_at(k, Pp[k])
        alpha = let(next_rho / inner(p, Hp))
        for k in each(nv):
            x.add_at(k, -alpha * p[k])
            r.add_at(k, -alpha * Hp[k])


def inner(a: Array, b: Array) -> Scalar:
    """a · b, as four independent sums that the processor can overlap."""
    left, right = list(a), list(b)
    return let(sp.Add(*(let(dot(left[n::4], right[n::4])) for n in range(4))))
