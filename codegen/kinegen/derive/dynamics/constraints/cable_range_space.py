"""As `range_space`, for a model with cables: in loops, whose cost is linear in their elements.

With W = G M⁻¹, the Delassus matrix is W Gᵀ. Its pivots are checked by the same rules.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from kinegen.derive.algebra import ldl
from kinegen.derive.algebra.dense import add_scaled, inner, inverse_if, vector
from kinegen.derive.dynamics.constraints.partition import scaled_jacobian
from kinegen.derive.dynamics.constraints.range_space import least_gram_pivot, least_pivot_ratio
from kinegen.derive.dynamics.split_mass import SplitMass
from kinegen.derive.items.contacts import row_owners
from kinegen.program.arrays import Array, scratch
from kinegen.program.operands import Index, Scalar
from kinegen.program.recorder import let, loop, note


class CableRangeSpace:
    """The factors. They hold in the lanes where this sets `regular` to one."""

    def __init__(self, M: SplitMass, G: Array, active: Array | None, regular: Array) -> None:
        self.M, self.G, self._regular, tree = M, G, regular.booleans, M.tree
        regular[0] = 1
        self.L = self._factor("L", M.count, lambda k, i: M.block[k][i])

        note("W = G M⁻¹.")
        self.W = W = scratch("W", *G.shape)
        W.flat.copy_from(G)
        with loop(0, len(G)) as r:
            M.divide(self.L, W[r])

        note("Factor the Delassus matrix. An inactive contact's rows get a pivot of one.")
        idle = [] if active is None else [1 - active[n] for n, _ in row_owners(tree)]
        self.delassus = self._factor("delassus", len(G), lambda r, s: inner(W[r], G[s]), idle)

        note("Factor the scaled G Gᵀ: the constraints must be independent whatever the masses.")
        A = scaled_jacobian(tree, G[: tree.sizes["rows"]])
        self._factor("gram", len(A), lambda r, s: inner(A[r], A[s]), least=least_gram_pivot(tree))

    def solve(self, f: Array, b: Array) -> None:
        """Replace each column of f and b by the x and λ with M x + Gᵀλ + f = 0 and G x + b = 0."""
        with loop(0, f.shape[1]) as column:
            x = vector("x", len(f), lambda k: -f[k][column])
            self.M.divide(self.L, x)
            multipliers = vector("errors", len(b), lambda r: b[r][column] + inner(self.G[r], x))
            ldl.solve(ldl.EliminationTree(len(b)), self.delassus, multipliers)
            with loop(0, len(b)) as r:
                b[r][column] = multiplier = multipliers[r]
                add_scaled(x, -multiplier, self.W[r])
            with loop(0, len(x)) as k:
                f[k][column] = x[k]

    def _factor(
        self,
        name: str,
        size: int,
        entry: Callable[[Index, Index], Scalar],
        idle: Sequence[Scalar] = (),
        least: float = 0,
    ) -> Array:
        """`idle` adds to the end of the diagonal. Without `least`, a pivot's bound is relative."""
        A = scratch(name, size, size)
        with loop(0, size) as r, loop(0, r + 1) as s:
            A[r][s] = entry(r, s)
        for row, addend in enumerate(idle, start=size - len(idle)):
            A[row].add_at(row, addend)
        bounds = vector("least_pivots", size, lambda r: least or least_pivot_ratio() * A[r][r])

        def invert(k: Index, pivot: Scalar) -> Scalar:
            is_large = let(pivot > bounds[k])
            self._regular[0] = self._regular[0] & is_large
            return inverse_if(is_large, pivot)

        ldl.factor(ldl.EliminationTree(size), A, invert)
        return A
