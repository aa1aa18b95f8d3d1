"""Solves with a small symmetric matrix A = Lᵀ D L, in loops."""

from __future__ import annotations

from collections.abc import Callable

from kinegen.program.arrays import Array
from kinegen.program.operands import Index, Scalar
from kinegen.program.recorder import let, loop

#: Gives the inverse of the pivot in a row, and judges that pivot.
Inversion = Callable[[Index, Scalar], Scalar]


def factor(A: Array, size: int, invert: Inversion) -> None:
    """Replace the lower triangle of the first rows by L, with the inverse of D on the diagonal."""
    with loop(0, size, reverse=True) as k:
        A[k][k] = inverse = invert(k, A[k][k])
        with loop(0, k, reverse=True) as i:
            ratio = let(A[k][i] * inverse)
            with loop(0, i + 1) as j:
                A[i].add_at(j, -ratio * A[k][j])
            A[k][i] = ratio


def solve(L: Array, x: Array) -> None:
    """Multiply a vector by the inverse of a factored matrix."""
    with loop(0, len(x), reverse=True) as k, loop(0, k) as i:
        x.add_at(i, -L[k][i] * x[k])
    with loop(0, len(x)) as k:
        x[k] = L[k][k] * x[k]
        with loop(0, k) as i:
            x.add_at(k, -L[k][i] * x[i])
