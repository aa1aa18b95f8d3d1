"""Solves with the Hessian H under hard rows R, by the range-space method.

Gram-Schmidt makes the rows conjugate in H⁻¹, so each multiplier is then one division. Unlike a
factorization of R H⁻¹ Rᵀ, that does not square the condition, which stiff contacts make large.
"""

from __future__ import annotations

from typing import Annotated

import sympy as sp

from kinegen.derive.algebra.dense import add_scaled, inner, inverse_if
from kinegen.derive.soft.linear import Hessian
from kinegen.derive.soft.system import Axes, Inertias, Numbers, PerRow, SoftSystem
from kinegen.derive.tree.signatures import Rates, RatesOut
from kinegen.program.arrays import Array, scratch, zeros
from kinegen.program.recorder import let, loop, note, unless
from kinegen.program.routine import In, Out, Routine

PerHardRowOut = Annotated[Array, Out("hard_rows")]


@Routine
def solve_kkt(
    soft: SoftSystem,
    problem: str,
    axes: Axes,
    inertias: Inertias,
    rows: Numbers,
    points: PerRow,
    x: RatesOut,
    y: PerHardRowOut,
) -> None:
    """Replace x and y by the solution of [H Rᵀ; R 0], with D linearised at `points`."""
    divide_with_hard_rows(Hessian(soft, problem, axes, inertias, rows).factor(points), x, y)


def divide_with_hard_rows(H: Hessian, x: Array, y: Array) -> None:
    """As `solve_kkt`, for a factored H."""
    count = len(y)
    H.divide(x)
    note("R = L B, where L is unit lower triangular and B H⁻¹ Bᵀ is diagonal. W = B H⁻¹.")
    B, W, L = scratch("B", count, len(x)), scratch("W", count, len(x)), scratch("L", count, count)
    inverse = scratch("inverse_pivots", count)
    for s, _, R in H.problem.hard_rows(H.rows):
        B[s].copy_from(R)
        with loop(0, s) as r:
            L[s][r] = ratio = let(inner(B[s], W[r]) * inverse[r])
            add_scaled(B[s], -ratio, B[r])
            y.add_at(s, -ratio * y[r])
        W[s].copy_from(B[s])
        with unless(sp.Eq(inner(R, R), 0)):
            H.divide(W[s])
        pivot = inner(B[s], W[s])
        inverse[s] = inverse_if(sp.Ne(pivot, 0), pivot)
    note("Satisfy each row in turn. A second sweep corrects the round-off of the first.")
    multipliers = zeros("multipliers", count)
    with loop(0, 2), loop(0, count) as s:
        multipliers.add_at(s, change := let(let(inner(B[s], x) - y[s]) * inverse[s]))
        add_scaled(x, -change, W[s])
    note("Back substitution with Lᵀ gives the multipliers of R.")
    with loop(0, count, reverse=True) as s:
        y[s] = own = multipliers[s]
        with loop(0, s) as r:
            multipliers.add_at(r, -L[s][r] * own)


@Routine
def hard_residuals(
    soft: SoftSystem,
    problem: str,
    rows: Numbers,
    a: Rates,
    multipliers: Annotated[Array, In("hard_rows")],
    efforts: RatesOut,
    errors: PerHardRowOut,
) -> None:
    """Subtract Rᵀλ from the efforts, and write c - R a."""
    for s, c, R in soft.problems[problem].hard_rows(rows):
        add_scaled(efforts, -multipliers[s], R)
        errors[s] = c - inner(R, a)
