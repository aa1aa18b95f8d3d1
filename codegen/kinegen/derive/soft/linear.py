"""Direct solves with the Hessian H = M + JᵀDJ.

If each row acts on one body or one coordinate, H has the tree's sparsity, and the articulated-body
algorithm solves in O(n). Rows between branches and mimic joints need `joint_space`'s matrix.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Annotated

import sympy as sp

from kinegen.derive.algebra.vectors import dot
from kinegen.derive.rigid import articulated
from kinegen.derive.soft import joint_space
from kinegen.derive.soft.columns import UPPER, Columns
from kinegen.derive.soft.contact_rows import ContactGroup
from kinegen.derive.soft.laws import LinearizedLaw
from kinegen.derive.soft.rows import Constraint
from kinegen.derive.soft.system import Axes, Inertias, Numbers, PerRow, SoftSystem
from kinegen.derive.tree.signatures import Rates, RatesOut
from kinegen.program.arrays import Array, scratch, zeros
from kinegen.program.operands import Scalar
from kinegen.program.recorder import let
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
    hessian(soft, problem, axes, inertias, rows).factor(points).divide(x)


class Hessian(ABC):
    """H at one configuration, without the hard rows. Each factorization serves many solves."""

    def __init__(
        self, soft: SoftSystem, problem: str, axes: Array, inertias: Array, rows: Array
    ) -> None:
        self.soft, self.problem, self.rows = soft, soft.problems[problem], rows
        self.name, self.axes, self.inertias = problem, axes, inertias

    @abstractmethod
    def factoring(self, points: Array) -> Iterator[tuple[Constraint, LinearizedLaw]]:
        """Assemble and factor H, with D linearised at `points`.

        It yields each active constraint and its law, so that the caller can share that loop.
        """

    @abstractmethod
    def divide(self, x: Array) -> None:
        """Replace x by H⁻¹ x."""

    def factor(self, points: Array) -> Hessian:
        for _ in self.factoring(points):
            pass
        return self


def hessian(soft: SoftSystem, problem: str, axes: Array, inertias: Array, rows: Array) -> Hessian:
    is_in_tree = all(group.is_in_tree for group in soft.problems[problem].groups)
    kind = _TreeHessian if is_in_tree and articulated.applies_to(soft.tree) else _BlockHessian
    return kind(soft, problem, axes, inertias, rows)


class _TreeHessian(Hessian):
    def factoring(self, points: Array) -> Iterator[tuple[Constraint, LinearizedLaw]]:
        soft, nv = self.soft, self.soft.tree.nv
        added = zeros("added", len(soft.contacts.bodies), len(UPPER))
        diagonal, self._factors = zeros("diagonal", nv), scratch("factors", nv, 7)
        for row in self.problem.active(self.rows):
            yield row, (law := row.law_at(row.part_of(points)))
            (added if row.kind.is_contact else diagonal.reshaped(nv, 1))[row.ends[0]].add(
                row.hessian(law)
            )
        factor_tree(soft, self.axes, self.inertias, added, diagonal, self._factors)

    def divide(self, x: Array) -> None:
        solve_tree(self.soft, self.axes, self._factors, x)


class _BlockHessian(Hessian):
    def __init__(
        self, soft: SoftSystem, problem: str, axes: Array, inertias: Array, rows: Array
    ) -> None:
        super().__init__(soft, problem, axes, inertias, rows)
        self._space = joint_space.JointSpace.of(soft)
        self._M = scratch("M", self._space.sizes["mass_entries"])
        joint_space.mass_entries(self._space, axes, inertias, self._M)

    def factoring(self, points: Array) -> Iterator[tuple[Constraint, LinearizedLaw]]:
        space, axes = self._space, self.axes
        self._H = H = scratch("H", space.sizes["hessian"])
        joint_space.start_hessian(space, self._M, H)
        for group in self.problem.groups:
            if not isinstance(group, ContactGroup):
                for row in group.active(self.rows):
                    yield row, (law := row.law_at(row.part_of(points)))
                    space.add_entries(H, row.ends, row.hessian(law))
                continue
            for body_pair in group.body_pairs(self.rows):
                K, ends = zeros("K", len(UPPER)), body_pair.ends
                for row in body_pair:
                    yield row, (law := row.law_at(row.part_of(points)))
                    K.add(row.hessian(law))
                if len(ends) == 1:
                    joint_space.add_body_stiffness(space, axes, K, *ends, H)
                else:
                    joint_space.add_pair_stiffness(space, axes, K, *ends, body_pair.shift, H)
        joint_space.factor_hessian(space, H)

    def divide(self, x: Array) -> None:
        joint_space.solve_hessian(self._space, self._H, x)


def inner(a: Array, b: Array) -> Scalar:
    """a · b, as four independent sums that the processor can overlap."""
    left, right = list(a), list(b)
    return let(sp.Add(*(let(dot(left[n::4], right[n::4])) for n in range(4))))
