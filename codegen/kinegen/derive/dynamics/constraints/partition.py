"""Finds which constraint equations are independent, and the coordinates that they determine.

This is Gram and Schmidt's method with column pivoting, on G without its units. Masses have no part
in it. Each pivot makes one coordinate depend on the rest (Wehage and Haug's coordinate
partitioning), and what is left at the end repeats the others, in the sense of least squares.
"""

from __future__ import annotations

from typing import Annotated

import sympy as sp

from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array, scratch, stored
from kinegen.program.operands import Index, Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, loop, note, unless
from kinegen.program.reductions import largest, root, total
from kinegen.program.routine import In, Out, Routine


class Partition:
    """For each pivot s, `blends[s]` combines the scaled equations into one whose row is `rows[s]`,
    and moving along `pivots[s]` changes that one alone, by one. Past the rank, all are zero.
    """

    def __init__(self, tree: Tree, kind: str = "rows") -> None:
        """The kind names the number of rows: the constraints', or "all_rows" with the contacts'."""
        self.tree, self.kind, self.count = tree, kind, tree.sizes[f"pivots_of_{kind}"]
        self.blends = scratch("blends", self.count, tree.sizes[kind])
        self.rows = scratch("independent_rows", self.count, tree.nv)
        self.pivots = scratch("pivots", self.count, tree.nv)
        #: Each pivot's weight, as its reciprocal, and last the weight of what remains.
        self._weights = scratch("weights", self.count + 1)

    def factor(self, G: Array, least_weight: Scalar) -> None:
        least = stored("least_weight", [least_weight])
        partition_coordinates(
            self.tree, self.kind, G, least, self.blends, self.rows, self.pivots, self._weights
        )

    @property
    def remainder(self) -> Scalar:
        """The weight of the heaviest equation that was taken to be redundant."""
        return self._weights[self.count]

    def inverse_weight(self, s: Index) -> Scalar:
        return self._weights[s]

    def rank(self) -> Scalar:
        return total(self.count, lambda s: Select(self._weights[s], 1, 0))

    def targets(self, right_side: Array) -> Array:
        """For G x = b, the c in `rows` x = c."""
        scale, rest = self.tree.tables.equation_scale, scratch("rest", len(right_side))
        targets = scratch("targets", self.count)
        with loop(0, len(rest)) as i:
            rest[i] = right_side[i] / scale[i]
        with loop(0, self.count) as s:
            targets[s] = self._take_out(s, rest) * self._weights[s]
        return targets

    def keep_redundant_part(self, scaled: Array) -> None:
        """Of a number for each scaled equation, take out what the independent ones account for."""
        with loop(0, self.count) as s:
            self._take_out(s, scaled)

    def complete(self, x: Array, targets: Array | None = None) -> None:
        """Set the dependent coordinates of x, so that `rows` x = targets, or zero."""
        with loop(0, self.count, reverse=True) as s:
            miss = total(len(x), lambda k: self.rows[s][k] * x[k])
            if targets is not None:
                miss = let(miss - targets[s])
            with loop(0, len(x)) as k:
                x.add_at(k, -miss * self.pivots[s][k])

    def substitute(self, row: Array, targets: Array) -> Scalar:
        """Rid a row of the dependent coordinates. Returns the constant that takes their place."""
        constant = stored("constant", [0])
        with loop(0, self.count) as s:
            share = total(len(row), lambda k: row[k] * self.pivots[s][k])
            constant.add_at(0, share * targets[s])
            with loop(0, len(row)) as k:
                row.add_at(k, -share * self.rows[s][k])
        return constant[0]

    def _take_out(self, s: Index, scaled: Array) -> Scalar:
        share = total(len(scaled), lambda i: self.blends[s][i] * scaled[i])
        with loop(0, len(scaled)) as i:
            scaled.add_at(i, -share * self.blends[s][i])
        return share


@Routine
def partition_coordinates(
    tree: Tree,
    kind: str,
    G: Annotated[Array, In("{kind}", "nv")],
    least_weight: Annotated[Array, In(1)],
    blends: Annotated[Array, Out("pivots_of_{kind}", "{kind}")],
    rows: Annotated[Array, Out("pivots_of_{kind}", "nv")],
    pivots: Annotated[Array, Out("pivots_of_{kind}", "nv")],
    weights: Annotated[Array, Out("weights_of_{kind}")],
) -> None:
    """Reduce G to independent rows. Each is one at its own pivot, and zero at earlier ones."""
    equation_scale, coordinate_scale = tree.tables.equation_scale, tree.tables.coordinate_scale
    A, squares = scratch("scaled", *G.shape), scratch("squares", tree.nv)
    with loop(0, len(A)) as i:
        per_scale = let(1 / equation_scale[i])
        with loop(0, tree.nv) as k:
            A[i][k] = G[i][k] * per_scale * coordinate_scale[k]
    for array in blends, rows, pivots, weights:
        array.clear()
    remainder = stored("remainder", [0])
    with loop(0, len(rows)) as s:
        note("The weight of a coordinate is the length of what is left of its column.")
        squares.clear()
        with loop(0, len(A)) as i, loop(0, tree.nv) as k:
            squares.add_at(k, A[i][k] ** 2)
        heaviest = largest(tree.nv, lambda k: squares[k])
        shortfall = let(least_weight[0] ** 2 - heaviest)
        remainder[0] = Select(shortfall, heaviest, 0)
        with unless(shortfall):
            note("Lanes differ in their pivots, so mark a column rather than index it.")
            wanted = stored("wanted", [Select(shortfall, 0, 1)])
            with loop(0, tree.nv) as k:
                pivots[s][k] = mark = let(Select(heaviest - squares[k], 0, wanted[0]))
                wanted.add_at(0, -mark)
            # Columns that tie differ in their rates, so the weight must be the marked one's own.
            marked = total(tree.nv, lambda k: pivots[s][k] * squares[k])
            weights[s] = inverse = let(
                Select(shortfall, 0, 1 / sp.sqrt(Select(shortfall, 1, marked)))
            )
            _eliminate(A, pivots[s], inverse, blends[s], rows[s])
            note("Give the row and the pivot the coordinates' own units.")
            with loop(0, tree.nv) as k:
                rows[s][k] = rows[s][k] * inverse / coordinate_scale[k]
                pivots[s][k] = pivots[s][k] * coordinate_scale[k]
    weights[len(rows)] = root(remainder[0])


def _eliminate(A: Array, mark: Array, inverse_weight: Scalar, blend: Array, row: Array) -> None:
    note("The marked column is the blend of equations. Take that blend out of every column.")
    with loop(0, len(A)) as i:
        blend[i] = share = let(inverse_weight * total(len(mark), lambda k: mark[k] * A[i][k]))
        with loop(0, len(mark)) as k:
            row.add_at(k, share * A[i][k])
    with loop(0, len(A)) as i, loop(0, len(mark)) as k:
        A[i][k] = Select(mark[k], 0, A[i][k] - blend[i] * row[k])
