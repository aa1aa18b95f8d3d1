"""(JᵀJ + λ) x = Jᵀe, in scaled coordinates. Its size does not depend on the number of goals.

Without constraints JᵀJ has the zeros of the mass matrix, and Lᵀ D L keeps them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext

import sympy as sp

from kinegen.derive.algebra.vectors import dot
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array, Table, chain, scratch, zeros
from kinegen.program.operands import Condition, Index, Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, loop, note, unless
from kinegen.program.reductions import total

#: Up to this many unknowns, looking for zeros to skip costs more than it saves.
_FEW = 12
#: Up to this many, the loops over them are unrolled.
_UNROLLED = 8


class NormalEquations:
    """Row k of H holds the entries for k and for the unknowns that `_inboard` leads to.

    The unknowns are the coordinates that are `movable`, which leaves out most of a cable's.
    """

    def __init__(self, tree: Tree, movable: list[int]) -> None:
        self.size, tables = len(movable), tree.tables
        self._order, self._inboard = tables.elimination_order, tables.inboard_coordinate
        if tree.constraint_rows or tree.flexible:
            self._order = Table("unknown", "In order.", range(self.size), noun="unknown_index")
            earlier = range(-1, self.size - 1)
            self._inboard = Table("earlier", "The unknown before.", earlier, noun="earlier_index")
        unknowns = {coordinate: k for k, coordinate in enumerate(movable)}
        self._outermost = Table(
            "outermost",
            "For each body, where the chain of the unknowns that move it starts.",
            _outermost(tree, unknowns, self._order.values.tolist()),
            noun="last_unknown",
        )
        self._is_whole = self.size == tree.nv
        self._movable = Table("movable", "Each unknown's coordinate.", movable, noun="movable_dof")
        self._H = scratch("H", self.size, self.size)
        #: For each coordinate, Jᵀe and its entry of JᵀJ.
        self.g, self.diagonal = zeros("g", tree.nv), zeros("diagonal", tree.nv)
        for k in self._in_order():
            for i in self._inward(self._inboard[k]):
                self._H[k][i] = 0

    def moving(self, body: Index) -> Iterator[Index]:
        """The coordinates that move a body, and perhaps others."""
        return map(self._coordinate, self._moving(body))

    def add_six(self, body: Index, columns: Array, error: list[Scalar]) -> None:
        """The rows of a frame on a body. `columns` has six numbers for each `moving` coordinate."""
        for k in self._moving(body):
            column = list(columns[self._coordinate(k)])
            self.g.add_at(self._coordinate(k), dot(column, error))
            self.diagonal.add_at(self._coordinate(k), dot(column, column))
            for i in self._inward(self._inboard[k]):
                self._H[k].add_at(i, dot(column, columns[self._coordinate(i)]))

    def add_rows(self, rows: Array, errors: Array) -> None:
        """Any others, in a model with constraints."""
        with loop(0, len(rows)) as r, loop(0, self.size) as k:
            entry = rows[r][self._coordinate(k)]
            with self._unless_zero(entry):
                self.g.add_at(self._coordinate(k), entry * errors[r])
                self.diagonal.add_at(self._coordinate(k), entry**2)
                with loop(0, k) as i:
                    self._H[k].add_at(i, entry * rows[r][self._coordinate(i)])

    def trace(self) -> Scalar:
        if len(self.diagonal) <= _UNROLLED:
            return let(sum(self.diagonal))
        return total(len(self.diagonal), lambda k: self.diagonal[k])

    def solve(self, ridge: Scalar, x: Array, is_held: Callable[[Index], Condition]) -> None:
        """Replace the right side x by the solution that is zero in the held coordinates."""
        H, D, most, at = self._H, scratch("D", self.size), let(1 / ridge), self._coordinate
        note("L takes the other triangle of H: its entry (k, i) is at H[i][k].")
        for k in self._in_order():
            D[k] = self.diagonal[at(k)] + ridge
            for i in self._coupled(k):
                H[i][k] = H[k][i]
        note("Eliminate each unknown from those inboard of it. A held one has no part in that.")
        for k in self._in_order(reverse=True):
            pivot, own, is_free = D[k], x[at(k)], let(Select(is_held(at(k)), 0, 1))
            inverse = let(Select(pivot > ridge, is_free / pivot, is_free * most))
            x[at(k)] = own * inverse
            for i in self._coupled(k):
                entry = H[i][k]
                H[i][k] = ratio = let(entry * inverse)
                x.add_at(at(i), -ratio * own)
                D.add_at(i, -ratio * entry)
                with self._unless_zero(ratio):
                    for j in self._inward(self._inboard[i]):
                        H[j].add_at(i, -ratio * H[j][k])
        note("Substitute back.")
        for k in self._in_order():
            for i in self._coupled(k):
                x.add_at(at(k), -H[i][k] * x[at(i)])

    def _coordinate(self, k: Index) -> Index:
        return k if self._is_whole else self._movable[k]

    def _in_order(self, *, reverse: bool = False) -> Iterator[Index]:
        """The unknowns, inboard first: in Python if they are few, or else in a loop."""
        if self.size <= _UNROLLED:
            yield from self._order.values.tolist()[:: -1 if reverse else 1]
        else:
            with loop(0, self.size, reverse=reverse) as position:
                yield self._order[position]

    def _inward(self, k: Index) -> Iterator[Index]:
        """An unknown and those inboard of it, likewise."""
        if not isinstance(k, int):
            with chain(k, self._inboard) as i:
                yield i
        while isinstance(k, int) and k >= 0:
            yield k
            k = self._inboard[k]

    def _moving(self, body: Index) -> Iterator[Index]:
        return self._in_order() if self.size <= _UNROLLED else self._inward(self._outermost[body])

    def _coupled(self, k: Index) -> Iterator[Index]:
        """The rest of row k, unless no equation has that unknown."""
        with self._unless_zero(self.diagonal[self._coordinate(k)]):
            yield from self._inward(self._inboard[k])

    def _unless_zero(self, value: Scalar) -> AbstractContextManager[None]:
        return unless(sp.Eq(value, 0)) if self.size > _FEW else nullcontext()


def _outermost(tree: Tree, unknowns: dict[int, int], order: list[int]) -> list[int]:
    rank, last = {k: place for place, k in enumerate([-1, *order])}, [-1]
    for _, body in tree.outward:
        own = (unknowns[k] for k in body.coordinates if k in unknowns)
        last.append(max([last[body.parent], *own], key=rank.__getitem__))
    return last
