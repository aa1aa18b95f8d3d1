"""Solves the KKT system M x + Gᵀλ + f = 0, G x + b = 0 of the constraints and contacts.

The range-space method is tried first. Lanes whose rows prove dependent, or nearly so, take the
null-space method of `gauss`, which gives the λ of least norm and meets conflicting rows in the
sense of least squares. A contact that conflicts with a constraint gives way.
"""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from typing import Any, Literal

import sympy as sp

from kinegen.derive.algebra.dense import add_scaled, vector
from kinegen.derive.dynamics.constraints import gauss, range_space, rank
from kinegen.derive.dynamics.constraints.equations import Equations
from kinegen.derive.dynamics.constraints.partition import Partition
from kinegen.derive.dynamics.split_mass import MassMatrix
from kinegen.derive.items.contacts import contact_equations, contact_gains, contact_step_gains
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array, scratch, zeros
from kinegen.program.operands import Condition
from kinegen.program.primitives import Select
from kinegen.program.recorder import loop, note, unless
from kinegen.program.statements import Call

Level = Literal["position", "velocity", "acceleration"]


class Solver:
    """G x + b = 0 holds the constraints at a level: b is g, the error in G q̇, or the bias.

    G has the constraints' rows and then, if `active` is given, the contacts'. With
    `follows_branches` a singular position is passed, and without it is refused. With `dt` the
    contacts have the gains of a step.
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
        M: MassMatrix | None = None,
        dt: Array | None = None,
    ) -> None:
        self.tree, self.q, self.qd, self.active, self.level = tree, q, qd, active, level
        self.kind = "rows" if active is None else "all_rows"
        self.count, first = tree.sizes[self.kind], tree.sizes["rows"]
        self.equations = equations = Equations(tree, self.kind)
        slip, G, bias = equations.all_velocity_residual, equations.all_G, equations.all_bias
        self.M = M = M or MassMatrix.at(tree, q)
        #: The calls that compute G and b.
        self.calls: list[Call] = [equations.evaluate(q, qd)] if first else []
        self.gains = gains = scratch("gains", 0 if active is None else len(active), 2)
        if active is not None:
            for routine, *arguments in (
                (contact_gains, gains) if dt is None else (contact_step_gains, dt, gains),
                (contact_equations, q, qd, active, gains, slip[first:], G[first:], bias[first:]),
            ):
                routine(tree, *arguments)
                self.calls.append(routine.call(tree, *arguments))
        self.b = {"position": equations.residual, "velocity": slip, "acceleration": bias}[level]
        self.G = equations.gradient if level == "position" else G
        #: One in the lanes that the range-space method solves.
        self.regular = regular = zeros("is_regular", 1)
        self._solve_in_range_space = range_space.factored(M, self.kind, self.G, active, regular)
        self.partition = Partition(tree, self.kind)
        with self.if_irregular():
            self._factor_partition(follows_branches)

    @property
    def is_regular(self) -> Condition:
        return self.regular.booleans[0] if self._solve_in_range_space else sp.false

    def if_irregular(self) -> AbstractContextManager[Any]:
        """Its body must change nothing in the lanes that are regular."""
        is_tried = self._solve_in_range_space is not None
        return unless(self.is_regular, is_rare=True) if is_tried else nullcontext()

    def solve(self, f: Array, b: Array, *, finds_multipliers: bool = True) -> None:
        """Replace f and b, or each column of them, by x and λ."""
        columns = as_matrix(f), as_matrix(b)
        if not self._solve_in_range_space:
            self._solve_in_null_space(*columns, finds_multipliers)
            return
        general = scratch("general_x", *columns[0].shape), scratch("general_b", *columns[1].shape)
        with self.if_irregular():
            for copy, given in zip(general, columns, strict=True):
                copy.flat.copy_from(given)
            self._solve_in_null_space(*general, finds_multipliers)
        self._solve_in_range_space(*columns)
        with self.if_irregular():
            for found, out in zip(general, columns, strict=True):
                with loop(0, out.size) as n:
                    out.flat[n] = Select(self.is_regular, out.flat[n], found.flat[n])

    def _solve_in_null_space(self, f: Array, b: Array, finds_multipliers: bool) -> None:
        M = self.M.whole()
        with loop(0, f.shape[1]) as column:
            forces = vector("forces", len(f), lambda k: -f[k][column])
            right_side = vector("right_side", len(b), lambda r: -b[r][column])
            x = gauss.minimize(self.partition, M, forces, right_side)
            with loop(0, len(f)) as k:
                f[k][column] = x[k]
            if finds_multipliers:
                with loop(0, len(f)) as k:
                    add_scaled(forces, -x[k], M[k])
                multipliers = gauss.least_multipliers(self.partition, forces)
                with loop(0, len(b)) as r:
                    b[r][column] = multipliers[r]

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


def as_matrix(x: Array) -> Array:
    return x if len(x.shape) > 1 else x.reshaped(len(x), 1)
