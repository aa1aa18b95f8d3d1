"""The equations of motion with their constraints and contacts at one state, ready to solve."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from kinegen.derive.dynamics.constraints import range_space, rank
from kinegen.derive.dynamics.constraints.equations import Equations
from kinegen.derive.dynamics.constraints.gauss import (
    least_constrained,
    least_multipliers,
    require_inertia,
)
from kinegen.derive.dynamics.constraints.partition import Partition
from kinegen.derive.dynamics.mass_matrix import mass_matrix
from kinegen.derive.items.contacts import contact_equations
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array, scratch
from kinegen.program.primitives import Select
from kinegen.program.recorder import loop, note, unless


class Solver:
    """The constraints' rows come first, and then, if `active` is given, the contacts'.

    Independent rows are solved in their range space. If any lane has others, they are partitioned
    as well. With `follows_branches` a singular position is passed, and without it is refused.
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
        self.tree, self.q, self.qd, self.active = tree, q, qd, active
        self.kind = "rows" if active is None else "all_rows"
        self.count, first = tree.sizes[self.kind], tree.sizes["rows"]
        self.equations = equations = Equations(tree, self.kind)
        self.M, self.G = scratch("M", tree.nv, tree.nv), equations.all_G
        self.bias, self.velocity_residual = equations.all_bias, equations.all_velocity_residual
        mass_matrix(tree, q if mass_at is None else mass_at, self.M)
        if first:
            equations.evaluate(q, qd)
        if active is not None:
            outputs = self.velocity_residual[first:], self.G[first:], self.bias[first:]
            contact_equations(tree, q, qd, active, *outputs)
        self._factors = self._factor() if range_space.applies_to(tree, self.kind) else ()
        self.partition = Partition(tree, self.kind)
        with self.if_irregular():
            self._partition(follows_branches)

    def if_irregular(self) -> AbstractContextManager[Any]:
        """Its body must change nothing in the lanes that are regular."""
        return unless(self.is_regular, is_rare=True) if self._factors else nullcontext()

    @property
    def is_regular(self) -> Any:
        """Positive in the lanes whose solution is that of the range space."""
        return self._margin[0] if self._factors else 0

    def cancel(self, efforts: Array, errors: Array, *, finds_multipliers: bool = True) -> None:
        """Replace f and b, or each column of them, by x and the least λ with M x + Gᵀλ = -f and
        G x = -b. Equations that conflict are met in the sense of least squares.
        """
        width = efforts.shape[1] if len(efforts.shape) > 1 else 1
        columns = efforts.reshaped(self.tree.nv, width), errors.reshaped(self.count, width)
        if not self._factors:
            self._cancel_by_partition(*columns, finds_multipliers)
            return
        general = scratch("general_x", *columns[0].shape), scratch("general_b", *columns[1].shape)
        with self.if_irregular():
            for copy, given in zip(general, columns, strict=True):
                copy.flat.copy_from(given)
            self._cancel_by_partition(*general, finds_multipliers)
        range_space.cancel_in_range_space(self.tree, self.kind, width, *self._factors, *columns)
        with self.if_irregular():
            for found, out in zip(general, columns, strict=True):
                with loop(0, out.size) as n:
                    out.flat[n] = Select(self.is_regular, out.flat[n], found.flat[n])

    def _factor(self) -> tuple[Array, ...]:
        tree, self._margin = self.tree, scratch("is_regular", 1)
        L, Y = scratch("L", tree.nv, tree.nv), scratch("Y", self.count, tree.nv)
        factors = L, Y, scratch("delassus", self.count, self.count)
        active = scratch("no_contacts", 0) if self.active is None else self.active
        range_space.factor_range_space(
            tree, self.kind, self.M, self.G, active, *factors, self._margin
        )
        return factors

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

    def _cancel_by_partition(self, efforts: Array, errors: Array, finds_multipliers: bool) -> None:
        nv = self.tree.nv
        f, x, b = scratch("f", nv), scratch("x", nv), scratch("b", self.count)
        with loop(0, efforts.shape[1]) as column:
            for vector, matrix in (f, efforts), (b, errors):
                with loop(0, len(vector)) as i:
                    vector[i] = -matrix[i][column]
            require_inertia(least_constrained(self.partition, self.M, f, b, x))
            with loop(0, nv) as k:
                efforts[k][column] = x[k]
            if finds_multipliers:
                with loop(0, nv) as k, loop(0, nv) as i:
                    f.add_at(i, -self.M[k][i] * x[k])
                least_multipliers(self.partition, f, b)
                with loop(0, self.count) as r:
                    errors[r][column] = b[r]
