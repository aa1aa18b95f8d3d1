"""(JᵀJ + λ) x = Jᵀe, in scaled coordinates. Its size does not depend on the number of goals.

Without constraints JᵀJ has the zeros of the mass matrix, and Lᵀ D L keeps them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext

from kinegen.derive.algebra.vectors import dot
from kinegen.derive.search.flags import choose
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array, Table, chain, scratch
from kinegen.program.operands import Index, Scalar
from kinegen.program.recorder import let, loop, note, unless
from kinegen.program.reductions import total

#: Up to this many coordinates, looking for zeros to skip costs more than it saves.
_FEW = 12
#: Up to this many, the loops over them are unrolled.
_UNROLLED = 8


class NormalEquations:
    """Row k of H holds the entries for k and for the coordinates that `inboard` leads to."""

    def __init__(self, tree: Tree) -> None:
        self.nv, tables = tree.nv, tree.tables
        self._order, self.inboard = tables.elimination_order, tables.inboard_coordinate
        if tree.constraint_rows:
            self._order = Table("every_coordinate", "In order.", range(self.nv), noun="dof")
            earlier = range(-1, self.nv - 1)
            self.inboard = Table("earlier", "The coordinate before.", earlier, noun="earlier_dof")
        self._outermost = Table(
            "outermost",
            "For each body, where the chain of the coordinates that move it starts.",
            _outermost(tree, self._order.values.tolist()),
            noun="dof",
        )
        self.H, self.g = scratch("H", self.nv, self.nv), scratch("g", self.nv)
        for k in self._in_order():
            self.g[k] = 0
            for i in self._inward(k):
                self.H[k][i] = 0

    def moving(self, body: Index) -> Iterator[Index]:
        """The coordinates that move a body, and perhaps others."""
        return self._in_order() if self.nv <= _UNROLLED else self._inward(self._outermost[body])

    def add_six(self, body: Index, columns: Array, error: list[Scalar]) -> None:
        """The rows of a frame on a body. `columns` has six numbers for each `moving` coordinate."""
        for k in self.moving(body):
            column = list(columns[k])
            self.g.add_at(k, dot(column, error))
            for i in self._inward(k):
                self.H[k].add_at(i, dot(column, column if i == k else columns[i]))

    def add_rows(self, rows: Array, errors: Array) -> None:
        """Any others, in a model with constraints."""
        with loop(0, len(rows)) as r, loop(0, self.nv) as k:
            entry = rows[r][k]
            with self._unless_zero(entry):
                self.g.add_at(k, entry * errors[r])
                with loop(0, k + 1) as i:
                    self.H[k].add_at(i, entry * rows[r][i])

    def trace(self) -> Scalar:
        if self.nv <= _UNROLLED:
            return let(sum(self.H[k][k] for k in range(self.nv)))
        return total(self.nv, lambda k: self.H[k][k])

    def solve(self, ridge: Scalar, x: Array, is_held: Callable[[Index], Scalar]) -> None:
        """Replace the right side x by the solution that is zero where a flag holds it."""
        H, D, most = self.H, scratch("D", self.nv), let(1 / ridge)
        note("The other triangle of H has room for L: its entry (k, i) is at H[i][k].")
        for k in self._in_order():
            D[k] = H[k][k] + ridge
            for i in self._coupled(k):
                H[i][k] = H[k][i]
        note("Eliminate each coordinate from those inboard of it. A held one has no part in that.")
        for k in self._in_order(reverse=True):
            pivot, own, is_free = D[k], x[k], choose(is_held(k), 0, 1)
            inverse = choose(pivot - ridge, is_free / pivot, is_free * most)
            x[k] = own * inverse
            for i in self._coupled(k):
                entry = H[i][k]
                H[i][k] = ratio = let(entry * inverse)
                x.add_at(i, -ratio * own)
                D.add_at(i, -ratio * entry)
                with self._unless_zero(ratio):
                    for j in self._inward(self.inboard[i]):
                        H[j].add_at(i, -ratio * H[j][k])
        note("Substitute back.")
        for k in self._in_order():
            for i in self._coupled(k):
                x.add_at(k, -H[i][k] * x[i])

    def _in_order(self, *, reverse: bool = False) -> Iterator[Index]:
        """The coordinates, inboard first: in Python if they are few, or else in a loop."""
        if self.nv <= _UNROLLED:
            yield from self._order.values.tolist()[:: -1 if reverse else 1]
        else:
            with loop(0, self.nv, reverse=reverse) as position:
                yield self._order[position]

    def _inward(self, k: Index) -> Iterator[Index]:
        """A coordinate and those inboard of it, likewise."""
        if not isinstance(k, int):
            with chain(k, self.inboard) as i:
                yield i
        while isinstance(k, int) and k >= 0:
            yield k
            k = self.inboard[k]

    def _coupled(self, k: Index) -> Iterator[Index]:
        """The rest of row k, unless no equation has that coordinate."""
        with self._unless_zero(self.H[k][k]):
            yield from self._inward(self.inboard[k])

    def _unless_zero(self, value: Scalar) -> AbstractContextManager[None]:
        return unless(choose(value**2, 0, 1)) if self.nv > _FEW else nullcontext()


def _outermost(tree: Tree, order: list[int]) -> list[int]:
    rank, last = {k: place for place, k in enumerate([-1, *order])}, [-1]
    for _, body in tree.outward:
        last.append(max([last[body.parent], *body.coordinates], key=rank.__getitem__))
    return last
