"""A rank-revealing QR factorization of G, by modified Gram-Schmidt with column pivoting.

G is first scaled to have no units, and masses have no part in it. Each pivot makes one coordinate
depend on the rest (Wehage and Haug's coordinate partitioning). The norm σ of a pivot's column
estimates a singular value, and the factorization stops at the first below a tolerance.

Constraints have priority over contacts. Their rows are factored first, and each of those pivots is
eliminated from the contacts' rows as in Gaussian elimination. So a solve holds the constraints, and
meets the contacts in the sense of least squares among the motions that are left.
"""

from __future__ import annotations

from typing import Annotated, NamedTuple

import sympy as sp

from kinegen.derive.algebra.dense import add_scaled, inner, vector
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array, scratch, stored, zeros
from kinegen.program.operands import Condition, Index, Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, loop, note, unless
from kinegen.program.reductions import largest, root, total
from kinegen.program.routine import In, Out, Routine


class Partition:
    """G = S Σₛ σₛ Q[s]ᵀ R[s], for the equations' scales S. Past the rank, all entries are zero.

    The Q[s] are orthonormal within the rows of their pivot's priority, and zero in those of a
    higher one. pivots[s] is along the dependent coordinate, with R[s]·pivots[s] = 1.
    """

    def __init__(self, tree: Tree, kind: str = "rows") -> None:
        """The kind names the number of rows: the constraints', or "all_rows" with the contacts'."""
        self.tree, self.kind, self.count = tree, kind, tree.sizes[f"pivots_of_{kind}"]
        self.priorities = priorities(tree, kind)
        self.Q = scratch("Q", self.count, tree.sizes[kind])
        self.R = scratch("R", self.count, tree.nv)
        self.pivots = scratch("pivots", self.count, tree.nv)
        self._sigmas = scratch("sigmas", self.count + 1)

    def factor(self, G: Array, tolerance: Scalar) -> None:
        arrays = G, stored("tolerance", [tolerance]), self.Q, self.R, self.pivots, self._sigmas
        pivoted_qr(self.tree, self.kind, self.count + 1, *arrays)

    @property
    def remainder(self) -> Scalar:
        """The largest σ that was dropped."""
        return self._sigmas[self.count]

    def inverse_sigma(self, s: Index) -> Scalar:
        return self._sigmas[s]

    def rank(self) -> Scalar:
        return total(self.count, lambda s: Select(self._sigmas[s] > 0, 1, 0))

    def right_side(self, b: Array) -> Array:
        """The c for which R x = c solves G x = b, in the sense of least squares."""
        rest = vector("rest", len(b), lambda i: b[i] / self.tree.tables.equation_scale[i])
        return vector("c", self.count, lambda s: self._project_out(s, rest) * self._sigmas[s])

    def solve(self, b: Array) -> Array:
        """The x with G x = b whose independent coordinates are zero."""
        self.back_substitute(x := zeros("x", self.tree.nv), self.right_side(b))
        return x

    def keep_redundant_part(self, scaled: Array) -> None:
        """Replace a vector of scaled equations by its part that no motion can meet."""
        with loop(0, self.count) as s:
            self._project_out(s, scaled)

    def keep_idle_part(self, scaled: Array) -> None:
        """The transpose of that projection, which leaves scaled multipliers that exert nothing."""
        with loop(0, self.count, reverse=True) as s:
            add_scaled(scaled, -inner(self.Q[s], scaled), self._own_part(s))

    def remove_redundant_part(
        self, matrix: Array, where: Condition, *, is_scaled: bool = False
    ) -> None:
        """In some lanes, project each column on to the range of Q."""

        def scale(i: Index) -> Scalar:
            return 1 if is_scaled else self.tree.tables.equation_scale[i]

        with loop(0, matrix.shape[1]) as k:
            part = vector("part", len(matrix), lambda i: matrix[i][k] / scale(i))
            self.keep_redundant_part(part)
            with loop(0, len(matrix)) as i:
                matrix[i].add_at(k, Select(where, -part[i] * scale(i), 0))

    def back_substitute(self, x: Array, c: Array | None = None) -> None:
        """Set the dependent coordinates of x, so that R x = c, or zero."""
        with loop(0, self.count, reverse=True) as s:
            add_scaled(x, (c[s] if c else 0) - inner(self.R[s], x), self.pivots[s])

    def substitute(self, row: Array, c: Array) -> Scalar:
        """Rid a row of the dependent coordinates by R x = c. Returns the constant term."""
        constant = stored("constant", [0])
        with loop(0, self.count) as s:
            factor = inner(row, self.pivots[s])
            constant.add_at(0, factor * c[s])
            add_scaled(row, -factor, self.R[s])
        return constant[0]

    def _project_out(self, s: Index, scaled: Array) -> Scalar:
        component = inner(self._own_part(s), scaled)
        add_scaled(scaled, -component, self.Q[s])
        return component

    def _own_part(self, s: Index) -> Array:
        """Q[s] within the rows of its pivot's priority."""
        column: Array = self.Q[s]
        if len(self.priorities) == 1:
            return column
        upper, lower = (slice(rows.start, rows.stop) for rows in self.priorities)
        is_upper = let(inner(column[upper], column[upper]) > 0)
        (own := scratch("own_part", len(column))).copy_from(column)
        with loop(lower.start, lower.stop) as i:
            own[i] = Select(is_upper, 0, own[i])
        return own


def priorities(tree: Tree, kind: str) -> list[range]:
    """The rows of the constraints and then those of the contacts, as far as there are any."""
    first = tree.sizes["rows"]
    return [rows for rows in (range(first), range(first, tree.sizes[kind])) if rows]


def scaled_jacobian(tree: Tree, G: Array) -> Array:
    """G with each equation and each coordinate divided by its scale."""
    A = scratch("scaled_G", *G.shape)
    with loop(0, len(A)) as i:
        per_scale = let(1 / tree.tables.equation_scale[i])
        with loop(0, tree.nv) as k:
            A[i][k] = G[i][k] * per_scale * tree.tables.coordinate_scale[k]
    return A


class _Block(NamedTuple):
    """The rows of one priority, during the step for one pivot."""

    rows: range
    #: Whether its rank is exhausted, and whether the pivot is taken from it.
    is_finished: Condition = sp.false
    is_own: Condition = sp.true


def _pivot_candidates(
    A: Array, spans: list[range], tolerance: Scalar
) -> tuple[Array, list[_Block]]:
    """The columns' squared norms in the first block of rows that has one above the tolerance."""
    by_block = [zeros("squares", A.shape[1]) for _ in spans]
    for rows, squares in zip(spans, by_block, strict=True):
        with loop(rows.start, rows.stop) as i, loop(0, len(squares)) as k:
            squares.add_at(k, A[i][k] ** 2)
    if len(spans) == 1:
        return by_block[0], [_Block(spans[0])]
    upper, lower = by_block
    is_finished = let(largest(len(upper), lambda k: upper[k]) < tolerance**2)
    squares = vector("candidates", len(upper), lambda k: Select(is_finished, lower[k], upper[k]))
    return squares, [_Block(spans[0], is_finished), _Block(spans[1], is_own=is_finished)]


@Routine
def pivoted_qr(
    tree: Tree,
    kind: str,
    count: int,
    G: Annotated[Array, In("{kind}", "nv")],
    tolerance: Annotated[Array, In(1)],
    Q: Annotated[Array, Out("pivots_of_{kind}", "{kind}")],
    R: Annotated[Array, Out("pivots_of_{kind}", "nv")],
    pivots: Annotated[Array, Out("pivots_of_{kind}", "nv")],
    sigmas: Annotated[Array, Out("count")],
) -> None:
    """Factor the scaled G. sigmas has 1/σ for each pivot, and then the largest σ dropped."""
    A, coordinate_scale = scaled_jacobian(tree, G), tree.tables.coordinate_scale
    for array in Q, R, pivots, sigmas:
        array.clear()
    remainder = stored("remainder", [0])
    with loop(0, len(R)) as s:
        note("The pivot is the column with the largest norm.")
        squares, blocks = _pivot_candidates(A, priorities(tree, kind), tolerance[0])
        most = largest(tree.nv, lambda k: squares[k])
        is_done = let(most < tolerance[0] ** 2)
        remainder[0] = Select(is_done, most, 0)
        with unless(is_done):
            note("Lanes differ in their pivots, so each is held as a unit vector.")
            wanted = stored("wanted", [Select(is_done, 0, 1)])
            with loop(0, tree.nv) as k:
                pivots[s][k] = mark = let(Select(squares[k] < most, 0, wanted[0]))
                wanted.add_at(0, -mark)
            # Columns that tie differ in their derivatives, so σ must be the chosen one's own.
            squared = Select(is_done, 1, inner(pivots[s], squares))
            sigmas[s] = inverse = let(Select(is_done, 0, 1 / sp.sqrt(squared)))
            note("Normalise that column, and make the others orthogonal to it.")
            for rows, is_finished, is_own in blocks:
                with loop(rows.start, rows.stop) as i:
                    entry = let(Select(is_finished, 0, inverse * inner(pivots[s], A[i])))
                    Q[s][i] = entry
                    add_scaled(R[s], Select(is_own, entry, 0), A[i])
            with loop(0, len(A)) as i, loop(0, tree.nv) as k:
                A[i][k] = Select(pivots[s][k] > 0, 0, A[i][k] - Q[s][i] * R[s][k])
            note("Give the row and the pivot the coordinates' own units.")
            with loop(0, tree.nv) as k:
                R[s][k] = R[s][k] * inverse / coordinate_scale[k]
                pivots[s][k] = pivots[s][k] * coordinate_scale[k]
    sigmas[len(R)] = root(remainder[0])
