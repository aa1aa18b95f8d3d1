"""A few scalar rows between branches, as rank-one updates of the articulated-body solve.

With u = Jᵀ / √R and w = H⁻¹ u, the inverse of H + D u uᵀ is H⁻¹ - D w wᵀ / (1 + D uᵀw) (Sherman and
Morrison). Update k takes each lane's k-th row, so the lanes share it even if their rows differ.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

import sympy as sp

from kinegen.derive.algebra.dense import add_scaled, inner
from kinegen.derive.soft.rows import Constraint, Group
from kinegen.derive.soft.system import SoftSystem
from kinegen.program.arrays import Array, scratch, zeros
from kinegen.program.operands import Condition, Index, Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import branch, broadcast, let, loop, note

#: Each update costs one more solve. With more rows than this, factoring H by blocks is quicker.
MOST_UPDATES = 4
#: An update's force has a relative error of round-off times the square of the row's stiffness
#: ratio. Stiffer rows than this are factored, which leaves only its first power.
_MOST_STIFFNESS_RATIO = 100


def is_scalar_coupling(group: Group) -> bool:
    return not group.is_in_tree and group.kind.dimension == 1


def updates_for(row: Constraint) -> Scalar:
    """1 for an active row between branches, or more than `MOST_UPDATES` if it cannot be one."""
    is_update = is_scalar_coupling(row.group) and row.stiffness_ratio < _MOST_STIFFNESS_RATIO
    return Select(row.stiffness > 0, Select(is_update, 1, MOST_UPDATES + 1), 0)


class RankOneUpdates:
    """Those of a problem's first `MOST_UPDATES` scalar couplings, at one configuration."""

    def __init__(
        self, soft: SoftSystem, problem: str, axes: Array, rows: Array, count: Scalar
    ) -> None:
        """`count` is the number of updates in each lane."""
        self._groups = [*filter(is_scalar_coupling, soft.problems[problem].groups)]
        self._rows, self._count = rows, count
        self._u, self._w = (scratch(name, MOST_UPDATES, soft.tree.nv) for name in ("u", "w"))
        self._gains = scratch("gains", MOST_UPDATES)
        note("u of each rank-one update.")
        with loop(0, MOST_UPDATES) as k, branch(count > broadcast(k)):
            self._u[k].clear()
            forces = (
                (row, [is_own / sp.sqrt(Select(row.stiffness > 0, row.stiffness, 1))])
                for row, is_own in self._rows_of(k)
            )
            soft.add_forces(problem, axes, self._u[k], forces)

    def factor(self, points: Array, solve: Callable[[Array], None], is_wanted: Condition) -> None:
        """Find w and the gain D / (1 + D uᵀw) of each. `solve` divides by H without any of them."""
        self._gains.clear()
        with loop(0, MOST_UPDATES) as k, branch(is_wanted & (self._count > broadcast(k))):
            D, u, w = zeros("D", 1), self._u[k], self._w[k]
            for row, is_own in self._rows_of(k):
                D.add_at(0, is_own * row.law_at(row.part_of(points)).D[0][0])
            with branch(is_wanted & (D[0] > 0)):
                w.copy_from(u)
                solve(w)
                self.correct(w, k)
                self._gains[k] = D[0] / (1 + D[0] * inner(u, w))

    def correct(self, x: Array, stop: Index = MOST_UPDATES) -> None:
        """Turn a solution without the updates into one with the first `stop` of them."""
        with loop(0, stop) as k, branch(self._gains[k] > 0):
            add_scaled(x, -self._gains[k] * inner(self._u[k], x), self._w[k])

    def _rows_of(self, k: Index) -> Iterator[tuple[Constraint, Scalar]]:
        """In a loop of the program: each row, with 1 in the lanes whose k-th it is, or else 0."""
        earlier = zeros("earlier", 1)
        for group in self._groups:
            for row in group.active(self._rows):
                is_active = let(Select(row.stiffness > 0, 1, 0))
                yield row, let(Select(sp.Eq(earlier[0], broadcast(k)), is_active, 0))
                earlier.add_at(0, is_active)
