"""The factorization A = Lᵀ D L of a symmetric matrix, unrolled or in loops (Featherstone, 6.5).

Row k of L has entries only at the ancestors of k in an elimination tree, so there is no fill-in. A
dense matrix is a chain. In memory, L is left of the diagonal and D⁻¹ is on it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property

import sympy as sp

from kinegen.derive.algebra.vectors import dot
from kinegen.program.arrays import Array, Table, chain
from kinegen.program.operands import Index, Scalar
from kinegen.program.recorder import let, loop, unless

#: Given a row and its pivot, checks the pivot and gives what stands for its inverse.
PivotRule = Callable[[Index, Scalar], Scalar]
#: A sparse vector: the entries that may be other than zero.
Sparse = Mapping[int, Scalar]


@dataclass(frozen=True)
class EliminationTree:
    """Without tables it is the chain 0, 1, 2, ..., for a dense matrix."""

    size: int
    #: The rows, parents first.
    order: Table | None = None
    #: Each row's parent, or -1.
    parent: Table | None = None

    @cached_property
    def ancestors(self) -> dict[int, list[int]]:
        """Those of each row, root first. The rows are in `order`."""
        ancestors: dict[int, list[int]] = {}
        for k in self.order.values.tolist() if self.order else range(self.size):
            parent = self.parent[k] if self.parent else k - 1
            ancestors[k] = [*ancestors[parent], parent] if parent >= 0 else []
        return ancestors

    def rows(self, *, reverse: bool = False) -> Iterator[Index]:
        """In a loop of the program: each row, parents first."""
        with loop(0, self.size, reverse=reverse) as position:
            yield self.order[position] if self.order else position

    def above(self, k: Index, *, inclusive: bool = False, ordered: bool = False) -> Iterator[Index]:
        """In a loop of the program: the ancestors of k, nearest first if `ordered`."""
        if self.parent:
            with chain(k if inclusive else self.parent[k], self.parent) as i:
                yield i
        else:
            with loop(0, k + int(inclusive), reverse=ordered) as i:
                yield i


def factor(
    tree: EliminationTree,
    A: Array,
    invert: PivotRule,
    *,
    skip_zeros: bool = False,
    x: Array | None = None,
) -> None:
    """Replace the lower triangle by the factors, in loops. `skip_zeros` tests each entry of L.

    A vector `x` is multiplied by A⁻¹ on the way, which saves one of `solve`'s passes over L.
    """
    for k in tree.rows(reverse=True):
        A[k][k] = inverse = let(invert(k, A[k][k]))
        if x is not None:
            x[k] = (own := x[k]) * inverse
        for i in tree.above(k, ordered=True):
            ratio = let(A[k][i] * inverse)
            if x is not None:
                x.add_at(i, -ratio * own)
            with unless(sp.Eq(ratio, 0)) if skip_zeros else nullcontext():
                for j in tree.above(i, inclusive=True):
                    A[i].add_at(j, -ratio * A[k][j])
            A[k][i] = ratio
    if x is not None:
        for k in tree.rows():
            for i in tree.above(k):
                x.add_at(k, -A[k][i] * x[i])


def solve(tree: EliminationTree, L: Array, x: Array) -> None:
    """Multiply a vector or a matrix by A⁻¹, in loops."""
    x = x.reshaped(len(x), width := x.size // max(len(x), 1))

    def columns() -> Iterator[Index]:
        with loop(0, width) if width > 1 else nullcontext(0) as j:
            yield j

    for k in tree.rows(reverse=True):
        for i in tree.above(k):
            for j in columns():
                x[i].add_at(j, -L[k][i] * x[k][j])
    for k in tree.rows():
        for j in columns():
            x[k][j] = L[k][k] * x[k][j]
        for i in tree.above(k):
            for j in columns():
                x[k].add_at(j, -L[k][i] * x[i][j])


@dataclass(frozen=True)
class Unrolled:
    """The factors as values of straight code, in which a zero costs nothing."""

    #: By rows, leaves first.
    L: dict[int, dict[int, Scalar]]
    inverse_D: dict[int, Scalar]

    @staticmethod
    def factor(
        tree: EliminationTree,
        entry: Callable[[int, int], Scalar],
        invert: PivotRule,
        out: Array | None = None,
    ) -> Unrolled:
        """`entry(k, i)` is asked for i = k and its ancestors. The factors also go to `out`."""
        L, DL, inverse_D = dict[int, dict[int, Scalar]](), dict[int, dict[int, Scalar]](), {}
        for k, above in reversed(tree.ancestors.items()):
            column = {n: row[k] for n, row in L.items() if k in row}
            DL[k] = {
                i: let(entry(k, i) - dot(column.values(), [DL[n][i] for n in column]))
                for i in (k, *above)
            }
            inverse_D[k] = let(invert(k, DL[k][k]))
            L[k] = {i: let(DL[k][i] * inverse_D[k]) for i in above}
            if out is not None:
                for i, value in ({k: inverse_D[k]} | L[k]).items():
                    out[k][i] = value
        return Unrolled(L, inverse_D)

    @staticmethod
    def read(tree: EliminationTree, A: Array | Sequence[Array]) -> Unrolled:
        L = {k: {i: A[k][i] for i in above} for k, above in reversed(tree.ancestors.items())}
        return Unrolled(L, {k: A[k][k] for k in L})

    def inward(self, b: Sparse) -> dict[int, Scalar]:
        """L⁻ᵀ b."""
        x = dict(b)
        for k in (k for k in self.L if k in x):
            x[k] = let(x[k])
            for i, entry in self.L[k].items():
                x[i] = let(x.get(i, 0) - entry * x[k])
        return x

    def scaled(self, b: Sparse) -> dict[int, Scalar]:
        """D⁻¹ b, not yet bound."""
        return {k: self.inverse_D[k] * let(entry) for k, entry in b.items()}

    def outward(self, b: Sparse) -> dict[int, Scalar]:
        """L⁻¹ b."""
        x: dict[int, Scalar] = {}
        for k, row in reversed(self.L.items()):
            x[k] = let(b[k] - sparse_dot(row, x))
        return x

    def solve(self, b: Sparse) -> dict[int, Scalar]:
        """A⁻¹ b."""
        return self.outward(self.scaled(self.inward(b)))


def sparse_dot(a: Sparse, b: Sparse) -> Scalar:
    shared = sorted(a.keys() & b.keys())
    return dot([a[k] for k in shared], [b[k] for k in shared])
