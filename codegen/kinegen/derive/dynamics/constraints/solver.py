"""The KKT system of a model's constraints and contacts at one state."""

from __future__ import annotations

from typing import Literal

from kinegen.derive.dynamics.constraints import rank
from kinegen.derive.dynamics.constraints.equations import Equations
from kinegen.derive.dynamics.constraints.kkt import KKT
from kinegen.derive.dynamics.constraints.partition import Partition
from kinegen.derive.dynamics.split_mass import SplitMass, mass_to_solve
from kinegen.derive.items.contacts import contact_equations
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array
from kinegen.program.recorder import note
from kinegen.program.statements import Call

Level = Literal["position", "velocity", "acceleration"]


class Solver(KKT):
    """G x + b = 0 holds the constraints at a level: b is g, the error in G q̇, or the bias.

    With `follows_branches` a singular position is passed, and without it is refused.
    """

    def __init__(
        self,
        tree: Tree,
        q: Array,
        qd: Array,
        active: Array | None = None,
        *,
        level: Level = "acceleration",
        follows_branches: bool = False,
        M: Array | SplitMass | None = None,
    ) -> None:
        self.q, self.qd, self.level, first = q, qd, level, tree.sizes["rows"]
        self.equations = equations = Equations(tree, "rows" if active is None else "all_rows")
        slip, G, bias = equations.all_velocity_residual, equations.all_G, equations.all_bias
        M = mass_to_solve(tree, q) if M is None else M
        #: The calls that compute G and b.
        self.calls: list[Call] = [equations.evaluate(q, qd)] if first else []
        if active is not None:
            outputs = slip[first:], G[first:], bias[first:]
            contact_equations(tree, q, qd, active, *outputs)
            self.calls.append(contact_equations.call(tree, q, qd, active, *outputs))
        self.b = {"position": equations.residual, "velocity": slip, "acceleration": bias}[level]
        super().__init__(tree, M, equations.gradient if level == "position" else G, active)
        with self.if_irregular():
            self._factor_partition(follows_branches)

    def _factor_partition(self, follows_branches: bool) -> None:
        tree, q, qd, equations = self.tree, self.q, self.qd, self.equations
        note("Find which equations are independent.")
        if not tree.sizes["rows"]:
            self.partition.factor(self.G, rank.negligible_singular_value(tree))
        elif not follows_branches:
            rank.require_one_branch(tree, q, qd)
            self.partition.factor(self.G, rank.tolerance_at(equations))
        elif self.level != "acceleration":
            self.partition.factor(self.G, tolerance := rank.tolerance_at(equations))
            rank.remove_rounding(q, qd, self.G, self.b, self.partition, tolerance)
        elif self.active is None:
            rank.resolve_rank_deficiency(q, qd, equations, self.partition)
        else:
            tolerance = rank.resolve_rank_deficiency(q, qd, equations, Partition(tree))
            self.partition.factor(self.G, tolerance)
