"""Solves A x = b for a positive semidefinite A of any rank, without a branch."""

from __future__ import annotations

from typing import Annotated

import sympy as sp

from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array, scratch, stored, zeros
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, loop, note, round_off
from kinegen.program.routine import In, Out, Routine

Square = Annotated[Array, Out("rows", "rows")]
Given = Annotated[Array, In("rows", "rows")]


@Routine
def reveal_rank(
    tree: Tree, floor: Annotated[Array, In(1)], A: Square, L: Square, N: Square
) -> None:
    """Cholesky's method with pivoting: A = L' L, where rows of L past the rank are zero.

    A pivot below `floor`, or lost in the round-off of the first, counts as zero. N gets the factors
    of L L', with ones for the rows that are zero. A is overwritten.
    """
    size = len(A)
    largest, threshold = scratch("largest", 1), stored("threshold", [floor[0]])
    N.clear()
    with loop(0, size) as k:
        note("Lanes differ in their pivots, so select a row rather than index it.")
        largest[0] = 0
        L[k].clear()
        with loop(0, size) as i:
            gain = let(A[i][i] - largest[0])
            with loop(0, size) as j:
                L[k][j] = Select(gain, A[i][j], L[k][j])
            largest[0] = Select(gain, A[i][i], largest[0])
        pivot = largest[0]
        threshold[0] = sp.Max(threshold[0], 64 * round_off() * pivot, evaluate=False)
        counts = let(pivot - threshold[0])
        scale = let(Select(counts, 1 / sp.sqrt(Select(counts, pivot, 1)), 0))
        N[k][k] = Select(counts, 0, 1)
        with loop(0, size) as j:
            L[k][j] = L[k][j] * scale
        with loop(0, size) as i, loop(0, size) as j:
            A[i].add_at(j, -L[k][i] * L[k][j])
    note("Eliminate in L L', which is positive definite.")
    with loop(0, size) as i, loop(i, size) as j, loop(0, size) as k:
        N[i].add_at(j, L[i][k] * L[j][k])
    with loop(0, size) as k:
        N[k][k] = inverse = let(1 / N[k][k])
        with loop(k + 1, size) as i:
            N[i][k] = ratio = let(N[k][i] * inverse)
            with loop(i, size) as j:
                N[i].add_at(j, -ratio * N[k][j])


@Routine
def least_norm(
    tree: Tree,
    L: Given,
    N: Given,
    b: Annotated[Array, In("rows")],
    x: Annotated[Array, Out("rows")],
) -> None:
    """The pseudo-inverse of A times b, which is L' (L L')^-2 L b."""
    size = len(L)
    y = zeros("y", size)
    with loop(0, size) as i, loop(0, size) as j:
        y.add_at(i, L[i][j] * b[j])
    with loop(0, 2):
        with loop(0, size) as i, loop(0, i) as j:
            y.add_at(i, -N[i][j] * y[j])
        with loop(0, size, reverse=True) as i:
            y[i] = y[i] * N[i][i]
            with loop(i + 1, size) as j:
                y.add_at(i, -N[j][i] * y[j])
    x.clear()
    with loop(0, size) as i, loop(0, size) as j:
        x.add_at(j, L[i][j] * y[i])
