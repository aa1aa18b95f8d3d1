"""As `range_space`, for a model with cables: in loops, whose cost is linear in their elements.

With W = G M⁻¹, the Delassus matrix is W Gᵀ. Its pivots are trusted by the same rules.
"""

from __future__ import annotations

from collections.abc import Callable

from kinegen.derive.algebra import dense
from kinegen.derive.dynamics.constraints.range_space import least_pivot_part, least_weight
from kinegen.derive.dynamics.split_mass import SplitMass
from kinegen.derive.items.contacts import row_owners
from kinegen.program.arrays import Array, scratch
from kinegen.program.operands import Index, Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, loop, note
from kinegen.program.reductions import total


class CableRangeSpace:
    """The factors. They hold in the lanes where this leaves `margin` positive."""

    def __init__(self, M: SplitMass, G: Array, active: Array | None, margin: Array) -> None:
        self.M, self.G, self._margin, tree = M, G, margin, M.tree
        margin[0] = 1
        self.L = scratch("L", *M.block.shape)
        self._factor(self.L, M.count, lambda k, i: M.block[k][i])

        note("Divide each row of G by M.")
        self.W = W = scratch("W", *G.shape)
        W.flat.copy_from(G)
        with loop(0, len(G)) as r:
            M.divide(self.L, W[r])

        note("Factor the Delassus matrix. An inactive contact's rows get a pivot of one.")
        self.delassus, rows = scratch("delassus", len(G), len(G)), tree.sizes["rows"]
        idle = [] if active is None else [1 - active[n] for n, _ in row_owners(tree)]
        self._factor(self.delassus, len(G), lambda r, s: _dot(W[r], G[s]), idle=idle)

        note("Geometry alone must make the constraints independent too.")
        A, tables = scratch("scaled_G", rows, tree.nv), tree.tables
        with loop(0, rows) as r:
            scale = let(1 / tables.equation_scale[r])
            with loop(0, tree.nv) as k:
                A[r][k] = G[r][k] * tables.coordinate_scale[k] * scale
        gram = scratch("gram", rows, rows)
        self._factor(gram, rows, lambda r, s: _dot(A[r], A[s]), least=least_weight(tree) ** 2)

    def cancel(self, efforts: Array, errors: Array) -> None:
        """Replace each column of f and b by the x and λ with M x + Gᵀλ = -f and G x = -b."""
        z, multipliers = scratch("z", len(efforts)), scratch("multipliers", len(errors))
        with loop(0, efforts.shape[1]) as column:
            with loop(0, len(z)) as k:
                z[k] = -efforts[k][column]
            self.M.divide(self.L, z)
            with loop(0, len(errors)) as r:
                multipliers[r] = errors[r][column] + _dot(self.G[r], z)
            dense.solve(self.delassus, multipliers)
            with loop(0, len(errors)) as r:
                errors[r][column] = multiplier = multipliers[r]
                with loop(0, len(z)) as k:
                    z.add_at(k, -self.W[r][k] * multiplier)
            with loop(0, len(z)) as k:
                efforts[k][column] = z[k]

    def _factor(
        self,
        out: Array,
        size: int,
        entry: Callable[[Index, Index], Scalar],
        *,
        idle: list[Scalar] | None = None,
        least: float = 0,
    ) -> None:
        """`idle` adds to the end of the diagonal. Without `least`, that measures the pivots."""
        with loop(0, size) as r, loop(0, r + 1) as s:
            out[r][s] = entry(r, s)
        for row, addend in enumerate(idle or [], start=size - len(idle or [])):
            out[row].add_at(row, addend)
        bounds = scratch("least_pivots", size)
        with loop(0, size) as r:
            bounds[r] = least or least_pivot_part() * out[r][r]

        def invert(k: Index, pivot: Scalar) -> Scalar:
            is_sound = let(pivot - bounds[k])
            self._margin[0] = Select(self._margin[0], is_sound, 0)
            return let(1 / let(Select(is_sound, pivot, 1)))

        dense.factor(out, size, invert)


def _dot(a: Array, b: Array) -> Scalar:
    return total(len(a), lambda k: a[k] * b[k])
