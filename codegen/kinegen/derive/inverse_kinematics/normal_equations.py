"""(JᵀJ + λ I) x = Jᵀe, in scaled coordinates. Its size does not depend on the number of goals.

Without constraints JᵀJ has the sparsity of the mass matrix, and so the same elimination tree.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import NamedTuple

import sympy as sp

from kinegen.derive.algebra import ldl
from kinegen.derive.algebra.vectors import dot
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array, Table, scratch, zeros
from kinegen.program.operands import Condition, Index, Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, loop, unless
from kinegen.program.reductions import total

#: Up to this many unknowns, looking for zeros to skip costs more than it saves.
_FEW = 12
#: Up to this many, the loops over them are unrolled.
_UNROLLED = 8


class Penalty(NamedTuple):
    """The term weight · (row · x - target)² + damping · Σ xₖ², over the row's coordinates k."""

    row: ldl.Sparse
    weight: Scalar
    target: Scalar
    damping: Scalar


@dataclass(frozen=True)
class _Unknowns(ldl.EliminationTree):
    """Its loops run in Python if they are short."""

    #: If given, an unknown whose entry here is zero is in no equation, and its row is skipped.
    diagonal: Array | None = None

    def rows(self, *, reverse: bool = False) -> Iterator[Index]:
        if self.size > _UNROLLED:
            return super().rows(reverse=reverse)
        return reversed(self.ancestors) if reverse else iter(self.ancestors)

    def above(self, k: Index, *, inclusive: bool = False, ordered: bool = False) -> Iterator[Index]:
        if self.size <= _UNROLLED:
            yield from reversed(self.ancestors[k] + [k] * inclusive)
            return
        diagonal = None if inclusive else self.diagonal
        with nullcontext() if diagonal is None else self.unless_zero(diagonal[k]):
            yield from super().above(k, inclusive=inclusive, ordered=ordered)

    def is_chain(self, unknowns: Sequence[int]) -> bool:
        """Whether all lie on one path to the root, so that a row over them makes no fill-in."""
        return any({*unknowns} <= {k, *self.ancestors[k]} for k in unknowns)

    def unless_zero(self, value: Scalar) -> AbstractContextManager[None]:
        return unless(sp.Eq(value, 0)) if self.size > _FEW else nullcontext()


class NormalEquations:
    """The unknowns are the coordinates that are `movable`, which leaves out most of a cable's.

    `coupled` has the coordinates of each `Penalty` that will be added.
    """

    def __init__(
        self,
        tree: Tree,
        movable: list[int],
        coupled: Iterable[Sequence[int]],
        *,
        has_dense_rows: bool,
    ) -> None:
        size, tables = len(movable), tree.tables
        self._unknowns = _Unknowns(size, tables.elimination_order, tables.inboard_coordinate)
        if has_dense_rows or tree.flexible or not all(map(self._unknowns.is_chain, coupled)):
            self._unknowns = _Unknowns(size)
        self._unknown_of = {coordinate: k for k, coordinate in enumerate(movable)}
        self._outermost = Table(
            "outermost",
            "For each body, where the chain of the unknowns that move it starts.",
            _outermost(tree, movable, list(self._unknowns.ancestors)),
            noun="last_unknown",
        )
        self._is_whole = size == tree.nv
        self._movable = Table("movable", "Each unknown's coordinate.", movable, noun="movable_dof")
        #: By unknown, the entries of JᵀJ left of the diagonal.
        self._H = scratch("H", size, size)
        #: By coordinate, Jᵀe and the diagonal of JᵀJ.
        self.g, self.diagonal = zeros("g", tree.nv), zeros("diagonal", tree.nv)
        for k in self._unknowns.rows():
            for i in self._unknowns.above(k):
                self._H[k][i] = 0

    def moving(self, body: Index) -> Iterator[Index]:
        """The coordinates that move a body, and perhaps others."""
        return map(self._coordinate, self._moving(body))

    def add_frame(self, body: Index, columns: Array, error: list[Scalar]) -> None:
        """The six rows of a frame on a body. `columns` has J's for each `moving` coordinate."""
        for k in self._moving(body):
            column = list(columns[self._coordinate(k)])
            self.g.add_at(self._coordinate(k), dot(column, error))
            self.diagonal.add_at(self._coordinate(k), dot(column, column))
            for i in self._unknowns.above(k):
                self._H[k].add_at(i, dot(column, columns[self._coordinate(i)]))

    def add_rows(self, rows: Array, errors: Array) -> None:
        """Those of constraints or obstacles. This needs `has_dense_rows`."""
        with loop(0, len(rows)) as r, loop(0, len(self._H)) as k:
            entry = rows[r][self._coordinate(k)]
            with self._unknowns.unless_zero(entry):
                self.g.add_at(self._coordinate(k), entry * errors[r])
                self.diagonal.add_at(self._coordinate(k), entry**2)
                with loop(0, k) as i:
                    self._H[k].add_at(i, entry * rows[r][self._coordinate(i)])

    def trace(self) -> Scalar:
        if len(self.diagonal) <= _UNROLLED:
            return let(sum(self.diagonal))
        return total(len(self.diagonal), lambda k: self.diagonal[k])

    def solve(
        self,
        lam: Scalar,
        x: Array,
        is_held: Callable[[Index], Condition],
        penalties: Sequence[Penalty],
    ) -> None:
        """Replace the right side x by the solution that is zero in the held coordinates."""
        size, at, largest_inverse = len(self._H), self._coordinate, let(1 / lam)
        A, diagonal = scratch("A", size, size), None
        if self._is_whole and not penalties:
            diagonal = self.diagonal
        unknowns = _Unknowns(size, self._unknowns.order, self._unknowns.parent, diagonal)
        y = x if self._is_whole else scratch("y", size)
        for k in unknowns.rows():
            A[k][k] = self.diagonal[at(k)] + lam
            if y is not x:
                y[k] = x[at(k)]
            for i in unknowns.above(k):
                A[k][i] = self._H[k][i]
        for row, weight, target, damping in penalties:
            entries = {self._unknown_of[coordinate]: a for coordinate, a in row.items()}
            for k, a in entries.items():
                weighted = let(weight * a)
                y.add_at(k, weighted * target)
                A[k].add_at(k, weighted * a + damping)
                for i in (i for i in unknowns.ancestors[k] if i in entries):
                    A[k].add_at(i, weighted * entries[i])

        def invert(k: Index, pivot: Scalar) -> Scalar:
            """No pivot is below λ, except by round-off."""
            one = let(Select(is_held(at(k)), 0, 1))
            return Select(pivot > lam, one / pivot, one * largest_inverse)

        ldl.factor(unknowns, A, invert, skip_zeros=size > _FEW, x=y)
        if y is not x:
            for k in unknowns.rows():
                x[at(k)] = y[k]

    def _coordinate(self, k: Index) -> Index:
        return k if self._is_whole else self._movable[k]

    def _moving(self, body: Index) -> Iterator[Index]:
        if len(self._H) <= _UNROLLED:
            return self._unknowns.rows()
        return self._unknowns.above(self._outermost[body], inclusive=True)


def _outermost(tree: Tree, movable: list[int], order: list[int]) -> list[int]:
    unknowns = {coordinate: k for k, coordinate in enumerate(movable)}
    rank, last = {k: place for place, k in enumerate([-1, *order])}, [-1]
    for _, body in tree.outward:
        own = (unknowns[k] for k in body.coordinates if k in unknowns)
        last.append(max([last[body.parent], *own], key=rank.__getitem__))
    return last
