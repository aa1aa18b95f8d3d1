"""Solves M x + Gᵀλ = f with G x = b, in the quick way where that holds and otherwise in general."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from kinegen.derive.dynamics.constraints import range_space
from kinegen.derive.dynamics.constraints.cable_range_space import CableRangeSpace
from kinegen.derive.dynamics.constraints.gauss import (
    least_constrained,
    least_multipliers,
    require_inertia,
)
from kinegen.derive.dynamics.constraints.partition import Partition
from kinegen.derive.dynamics.split_mass import SplitMass
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array, scratch
from kinegen.program.primitives import Select
from kinegen.program.recorder import loop, unless


class Saddle:
    """G has the constraints' rows and then, if `active` is given, the contacts'.

    Independent rows are solved in their range space. For lanes that have others, the caller must
    factor `partition`, within `if_irregular()`.
    """

    def __init__(
        self, tree: Tree, M: Array | SplitMass, G: Array, active: Array | None = None
    ) -> None:
        self.tree, self.M, self.G, self.active, self.count = tree, M, G, active, len(G)
        self.kind = "rows" if active is None else "all_rows"
        self._cancel_quickly = self._factor()
        self.partition = Partition(tree, self.kind)

    def if_irregular(self) -> AbstractContextManager[Any]:
        """Its body must change nothing in the lanes that are regular."""
        return unless(self.is_regular, is_rare=True) if self._cancel_quickly else nullcontext()

    @property
    def is_regular(self) -> Any:
        """Positive in the lanes whose solution is that of the range space."""
        return self._margin[0] if self._cancel_quickly else 0

    def cancel(self, efforts: Array, errors: Array, *, finds_multipliers: bool = True) -> None:
        """Replace f and b, or each column of them, by x and the least λ with M x + Gᵀλ = -f and
        G x = -b. Equations that conflict are met in the sense of least squares.
        """
        width = efforts.shape[1] if len(efforts.shape) > 1 else 1
        columns = efforts.reshaped(self.tree.nv, width), errors.reshaped(self.count, width)
        if not self._cancel_quickly:
            self._cancel_by_partition(*columns, finds_multipliers)
            return
        general = scratch("general_x", *columns[0].shape), scratch("general_b", *columns[1].shape)
        with self.if_irregular():
            for copy, given in zip(general, columns, strict=True):
                copy.flat.copy_from(given)
            self._cancel_by_partition(*general, finds_multipliers)
        self._cancel_quickly(*columns)
        with self.if_irregular():
            for found, out in zip(general, columns, strict=True):
                with loop(0, out.size) as n:
                    out.flat[n] = Select(self.is_regular, out.flat[n], found.flat[n])

    def _factor(self) -> Callable[[Array, Array], None] | None:
        """Returns what solves in the range space, if that is worth trying."""
        tree = self.tree
        if not (isinstance(self.M, SplitMass) or range_space.applies_to(tree, self.kind)):
            return None
        self._margin = scratch("is_regular", 1)
        if isinstance(self.M, SplitMass):
            return CableRangeSpace(self.M, self.G, self.active, self._margin).cancel
        L, Y = scratch("L", tree.nv, tree.nv), scratch("Y", self.count, tree.nv)
        factors = L, Y, scratch("delassus", self.count, self.count)
        active = scratch("no_contacts", 0) if self.active is None else self.active
        range_space.factor_range_space(
            tree, self.kind, self.M, self.G, active, *factors, self._margin
        )
        return lambda efforts, errors: range_space.cancel_in_range_space(
            tree, self.kind, efforts.shape[1], *factors, efforts, errors
        )

    def _cancel_by_partition(self, efforts: Array, errors: Array, finds_multipliers: bool) -> None:
        nv, M = self.tree.nv, self.M.whole() if isinstance(self.M, SplitMass) else self.M
        f, x, b = scratch("f", nv), scratch("x", nv), scratch("b", self.count)
        with loop(0, efforts.shape[1]) as column:
            for vector, matrix in (f, efforts), (b, errors):
                with loop(0, len(vector)) as i:
                    vector[i] = -matrix[i][column]
            require_inertia(least_constrained(self.partition, M, f, b, x))
            with loop(0, nv) as k:
                efforts[k][column] = x[k]
            if finds_multipliers:
                with loop(0, nv) as k, loop(0, nv) as i:
                    f.add_at(i, -M[k][i] * x[k])
                least_multipliers(self.partition, f, b)
                with loop(0, self.count) as r:
                    errors[r][column] = b[r]
