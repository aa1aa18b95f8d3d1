"""The equations of motion with their constraints and contacts at one state, ready to solve."""

from __future__ import annotations

from kinegen.derive.dynamics.constraints import rank
from kinegen.derive.dynamics.constraints.equations import Equations
from kinegen.derive.dynamics.constraints.partition import Partition
from kinegen.derive.dynamics.constraints.saddle import Saddle
from kinegen.derive.dynamics.split_mass import mass_to_solve
from kinegen.derive.items.contacts import contact_equations
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array
from kinegen.program.recorder import note


class Solver(Saddle):
    """With `follows_branches` a singular position is passed, and without it is refused.

    `mass_at` gives other positions than q for M.
    """

    def __init__(
        self,
        tree: Tree,
        q: Array,
        qd: Array,
        active: Array | None = None,
        *,
        follows_branches: bool = False,
        mass_at: Array | None = None,
    ) -> None:
        self.q, self.qd, first = q, qd, tree.sizes["rows"]
        self.equations = equations = Equations(tree, "rows" if active is None else "all_rows")
        self.bias, self.velocity_residual = equations.all_bias, equations.all_velocity_residual
        M, G = mass_to_solve(tree, q if mass_at is None else mass_at), equations.all_G
        if first:
            equations.evaluate(q, qd)
        if active is not None:
            outputs = self.velocity_residual[first:], G[first:], self.bias[first:]
            contact_equations(tree, q, qd, active, *outputs)
        super().__init__(tree, M, G, active)
        with self.if_irregular():
            self._partition(follows_branches)

    def _partition(self, follows_branches: bool) -> None:
        tree, equations = self.tree, self.equations
        note("Find which equations are independent.")
        if not tree.sizes["rows"]:
            self.partition.factor(self.G, rank.negligible_weight(tree))
        elif not follows_branches:
            rank.require_one_branch(tree, self.q, self.qd)
            error = rank.scaled_error(tree, equations.residual)
            self.partition.factor(self.G, rank.resolution(tree, error))
        elif self.active is None:
            rank.settle(tree, self.q, self.qd, equations, self.partition)
        else:
            least = rank.settle(tree, self.q, self.qd, equations, Partition(tree))
            self.partition.factor(self.G, least)
