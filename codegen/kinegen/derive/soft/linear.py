"""Direct solves with the Hessian H = M + JᵀDJ.

While each active row acts on one body or one coordinate, H has the tree's sparsity, and the
articulated-body algorithm solves in O(n). A few scalar rows between branches are `low_rank` updates
of that. Any others, and mimic joints, need the matrix of `joint_space`. Each lane takes the method
that its own rows call for, whatever its neighbours take.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from functools import partial
from typing import Annotated

import sympy as sp

from kinegen.derive.rigid import articulated
from kinegen.derive.soft import joint_space, low_rank
from kinegen.derive.soft.columns import UPPER, Columns
from kinegen.derive.soft.contact_rows import ContactGroup
from kinegen.derive.soft.joint_space import JointSpace
from kinegen.derive.soft.laws import LinearizedLaw
from kinegen.derive.soft.rows import Constraint
from kinegen.derive.soft.system import Axes, Inertias, Numbers, PerRow, SoftSystem
from kinegen.derive.tree.signatures import Rates, RatesOut
from kinegen.program.arrays import Array, each, scratch, zeros
from kinegen.program.operands import Condition, Index, Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import branch, let
from kinegen.program.routine import In, Out, Routine


@Routine
def factor_tree(
    soft: SoftSystem,
    axes: Axes,
    inertias: Inertias,
    added: Annotated[Array, In("contact_bodies", "upper")],
    diagonal: Rates,
    factors: Annotated[Array, Out("nv", 7)],
) -> None:
    """Factor M, plus a 6x6 on each body that can touch the ground, plus a diagonal."""
    on_bodies = {j: added[soft.contacts.bodies.index(j)] for j in soft.contacts.grounded}
    Columns(soft.tree, axes, inertias).factor(on_bodies, diagonal, factors)


@Routine
def solve_tree(
    soft: SoftSystem, axes: Axes, factors: Annotated[Array, In("nv", 7)], x: RatesOut
) -> None:
    """Multiply x by the inverse of the matrix that factor_tree has factored."""
    x.write(Columns(soft.tree, axes).substitute(factors, list(x)))


@Routine
def times_mass(soft: SoftSystem, axes: Axes, inertias: Inertias, x: Rates, out: RatesOut) -> None:
    """M x."""
    rigid = Columns(soft.tree, axes, inertias).times_mass(x)
    out.write(rigid[k] + rotor * x[k] for k, rotor in enumerate(soft.tree.armature))


@Routine
def divide_by_hessian(
    soft: SoftSystem,
    problem: str,
    axes: Axes,
    inertias: Inertias,
    rows: Numbers,
    points: PerRow,
    x: RatesOut,
) -> None:
    """Replace x by H⁻¹ x, with D linearised at `points`."""
    Hessian(soft, problem, axes, inertias, rows).factor(points).divide(x)


class Hessian:
    """H at one configuration, without the hard rows. Each factorization serves many solves."""

    def __init__(
        self, soft: SoftSystem, problem: str, axes: Array, inertias: Array, rows: Array
    ) -> None:
        self.soft, self.name, self.problem = soft, problem, soft.problems[problem]
        self.axes, self.inertias, self.rows = axes, inertias, rows
        self._is_coupled, update_count = self._choose_method()
        #: The lanes whose results are wanted. The others make no work.
        self.is_wanted: Condition = sp.true
        for space in self._if_coupled():
            self._M = scratch("M", space.sizes["mass_entries"])
            joint_space.mass_entries(space, axes, inertias, self._M)
        self._updates = None
        if update_count != 0:
            self._updates = low_rank.RankOneUpdates(soft, problem, axes, rows, update_count)

    def factor(self, points: Array) -> Hessian:
        """Assemble and factor H, with D linearised at `points`."""
        for _ in self.factoring(points):
            pass
        return self

    def factoring(
        self,
        points: Array,
        law_at: Callable[[Constraint, Array], LinearizedLaw] = Constraint.law_at,
    ) -> Iterator[tuple[Constraint, LinearizedLaw]]:
        """As `factor`. It yields each active constraint and its law, so that the caller can share
        those loops.
        """
        soft, nv = self.soft, self.soft.tree.nv
        diagonal = zeros("diagonal", nv)
        for _ in self._if_uncoupled():
            self._added = zeros("added", len(soft.contacts.bodies), len(UPPER))
        for space in self._if_coupled():
            self._H = scratch("H", space.sizes["hessian"])
            joint_space.start_hessian(space, self._M, self._H)
        for group in self.problem.groups:
            if isinstance(group, ContactGroup):
                for body_pair in group.body_pairs(self.rows):
                    K = zeros("K", len(UPPER))
                    for row in self.wanted(body_pair):
                        yield row, (law := law_at(row, row.part_of(points)))
                        K.add(row.hessian(law))
                    trace = let(sum(K[n] for n, (i, j) in enumerate(UPPER) if i == j))
                    with branch(self.is_wanted & (trace > 0)):
                        self._add_stiffness(K, body_pair.ends, body_pair.shift)
                continue
            for row in group.active(self.rows):
                yield row, (law := law_at(row, row.part_of(points)))
                if group.is_in_tree:
                    diagonal.add_at(row.ends[0], *row.hessian(law))
                    continue
                for space in self._if_coupled():
                    space.add_row(self._H, row, law)
        for _ in self._if_uncoupled():
            self._factors = scratch("factors", nv, 7)
            factor_tree(soft, self.axes, self.inertias, self._added, diagonal, self._factors)
            if self._updates:
                solve = partial(solve_tree, soft, self.axes, self._factors)
                self._updates.factor(points, solve, self.is_wanted)
        for space in self._if_coupled():
            joint_space.factor_hessian(space, diagonal, self._H)

    def wanted(self, rows: Iterable[Constraint]) -> Iterator[Constraint]:
        """Skips each contact that none of the wanted lanes has."""
        for row in rows:
            may_skip = row.kind.is_contact and self.is_wanted is not sp.true
            with branch(self.is_wanted & sp.Ne(row.stiffness, 0)) if may_skip else nullcontext():
                yield row

    def divide(self, x: Array) -> None:
        """Replace x by H⁻¹ x."""
        may_differ = self._is_coupled not in (sp.true, sp.false)
        by_tree = scratch("by_tree", len(x)) if may_differ else x
        if may_differ:
            by_tree.copy_from(x)
        for space in self._if_coupled():
            joint_space.solve_hessian(space, self._H, x)
        for _ in self._if_uncoupled():
            solve_tree(self.soft, self.axes, self._factors, by_tree)
            if self._updates:
                self._updates.correct(by_tree)
            for k in each(len(x)) if may_differ else ():
                x[k] = Select(self._is_coupled, x[k], by_tree[k])

    def _add_stiffness(self, K: Array, ends: list[Index], shift: Array) -> None:
        """Add the 6x6 of the contacts of one body with the ground, or of two bodies."""
        if len(ends) == 2:
            for space in self._if_coupled():
                joint_space.add_pair_stiffness(space, self.axes, K, *ends, shift, self._H)
            return
        for _ in self._if_uncoupled():
            self._added[ends[0]].add(K)
        for space in self._if_coupled():
            joint_space.add_body_stiffness(space, self.axes, K, *ends, self._H)

    def _choose_method(self) -> tuple[Condition, Scalar]:
        """Whether H needs `joint_space`, and otherwise its number of rank-one updates.

        Each is a constant if the model decides it.
        """
        groups = [group for group in self.problem.groups if not group.is_in_tree]
        has_mimics = not articulated.applies_to(self.soft.tree)
        if has_mimics or not all(group.kind.may_be_inactive for group in groups):
            return sp.true, 0
        if not groups:
            return sp.false, 0
        count = zeros("count", 1)
        for group in groups:
            for row in group.active(self.rows):
                count.add_at(0, low_rank.updates_for(row))
        is_coupled = let(count[0] > low_rank.MOST_UPDATES)
        if not any(map(low_rank.is_scalar_coupling, groups)):
            return is_coupled, 0
        return is_coupled, let(Select(is_coupled, 0, count[0]))

    def _if_coupled(self) -> Iterator[JointSpace]:
        for _ in self._if_any(self._is_coupled):
            yield JointSpace.of(self.soft)

    def _if_uncoupled(self) -> Iterator[None]:
        return self._if_any(let(~self._is_coupled))

    def _if_any(self, condition: Condition) -> Iterator[None]:
        """In a branch of the program, for when any lane needs it. None is derived if none can."""
        if condition is not sp.false:
            with nullcontext() if condition is sp.true else branch(condition & self.is_wanted):
                yield
