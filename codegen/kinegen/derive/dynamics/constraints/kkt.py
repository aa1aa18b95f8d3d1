"""Solves the KKT system M x + Gᵀλ + f = 0, G x + b = 0.

The range-space method is tried first. Lanes whose rows prove dependent, or nearly so, take the
null-space method of `gauss`, which gives the λ of least norm and meets conflicting rows in the
sense of least squares.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import sympy as sp

from kinegen.derive.algebra.dense import add_scaled, vector
from kinegen.derive.dynamics.constraints import gauss, range_space
from kinegen.derive.dynamics.constraints.cable_range_space import CableRangeSpace
from kinegen.derive.dynamics.constraints.partition import Partition
from kinegen.derive.dynamics.split_mass import SplitMass
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array, scratch, zeros
from kinegen.program.operands import Condition
from kinegen.program.primitives import Select
from kinegen.program.recorder import loop, unless


class KKT:
    """The factors. G has the constraints' rows and then, if `active` is given, the contacts'.

    The caller must factor `partition`, within `if_irregular()`.
    """

    def __init__(
        self, tree: Tree, M: Array | SplitMass, G: Array, active: Array | None = None
    ) -> None:
        self.tree, self.M, self.G, self.active, self.count = tree, M, G, active, len(G)
        self.kind = "rows" if active is None else "all_rows"
        #: One in the lanes that the range-space method solves.
        self.regular = zeros("is_regular", 1)
        self._solve_in_range_space = self._factor()
        self.partition = Partition(tree, self.kind)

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

    def _factor(self) -> Callable[[Array, Array], None] | None:
        """Returns the range-space solve, if that is worth trying."""
        tree, kind = self.tree, self.kind
        if isinstance(self.M, SplitMass):
            return CableRangeSpace(self.M, self.G, self.active, self.regular).solve
        if not range_space.applies_to(tree, kind):
            return None
        L, Y = scratch("L", tree.nv, tree.nv), scratch("Y", self.count, tree.nv)
        factors = L, Y, scratch("delassus", self.count, self.count)
        active = scratch("no_contacts", 0) if self.active is None else self.active
        range_space.factor_range_space(tree, kind, self.M, self.G, active, *factors, self.regular)
        return lambda f, b: range_space.solve_range_space(tree, kind, f.shape[1], *factors, f, b)

    def _solve_in_null_space(self, f: Array, b: Array, finds_multipliers: bool) -> None:
        M = self.M.whole() if isinstance(self.M, SplitMass) else self.M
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


def as_matrix(x: Array) -> Array:
    return x if len(x.shape) > 1 else x.reshaped(len(x), 1)
