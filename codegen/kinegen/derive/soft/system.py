"""`SoftSystem`: a tree with its scene, which the routines of this folder are derived for."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain
from typing import Annotated, Any

from kinegen.derive.algebra.spatial import Force
from kinegen.derive.joints.base import Values
from kinegen.derive.soft import damping, hard_rows, joint_rows, weld_rows
from kinegen.derive.soft.columns import UPPER, Columns
from kinegen.derive.soft.contact_rows import Contacts
from kinegen.derive.soft.rows import Constraint, JointAndBodyVector, Problem
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array, scratch, zeros
from kinegen.program.routine import In, Out

#: The problem of the scene's constraints. Each method's implicit damping is one of that name.
CONSTRAINTS = "constraints"

Axes = Annotated[Array, In("columns", 6)]
Inertias = Annotated[Array, In("bodies", 10)]
Numbers = Annotated[Array, In("numbers_of_{problem}")]
PerRow = Annotated[Array, In("rows_of_{problem}")]
PerRowOut = Annotated[Array, Out("rows_of_{problem}")]


class SoftSystem:
    def __init__(self, tree: Tree) -> None:
        assert tree.scene
        self.tree, self.scene = tree, tree.scene
        self.settings, self.programs = tree.settings, tree.programs
        self.contacts = Contacts(tree, self.scene, "soft")
        sources = joint_rows.sources(self.scene), weld_rows.sources(tree, self.scene)
        hard = hard_rows.sources(tree, hard_rows.of_accelerations)
        self.problems: dict[str, Problem[Any]] = {
            CONSTRAINTS: Problem("soft", chain(*sources, hard), self.contacts)
        }
        for method in "semi_implicit_euler", "implicitfast", "rk4":
            kept = hard_rows.sources(tree, hard_rows.of_changes)
            self.problems[method] = Problem(method, chain(damping.sources(tree, method), kept))
        self.sizes = self.contacts.pool.sizes | {
            "contact_bodies": len(self.contacts.bodies),
            "upper": len(UPPER),
        }
        self.sizes["hard_rows"] = tree.stepped.sizes["pivots_of_rows"]
        for name, problem in self.problems.items():
            self.sizes |= {f"numbers_of_{name}": problem.size, f"rows_of_{name}": problem.row_count}

    @staticmethod
    def of(tree: Tree) -> SoftSystem:
        """The same one each time, so that its tables are emitted once."""
        if SoftSystem not in tree.companions:
            tree.companions[SoftSystem] = SoftSystem(tree)
        return tree.companions[SoftSystem]  # type: ignore[no-any-return]

    def motion(self, problem: str, axes: Array, x: Array) -> JointAndBodyVector:
        """A motion x of the joints, with that of the bodies if the problem has contacts."""
        if not self.problems[problem].has_contacts:
            return JointAndBodyVector(x, scratch("no_bodies", 0))
        return JointAndBodyVector(x, self.contacts.body_motions(axes, x))

    def add_forces(
        self, problem: str, axes: Array, efforts: Array, forces: Iterable[tuple[Constraint, Values]]
    ) -> None:
        """efforts += Σ Jᵀf / R. The contacts' wrenches reach the joints in one inward pass."""
        bodies = self.contacts.bodies if self.problems[problem].has_contacts else []
        total = JointAndBodyVector(efforts, zeros("wrenches", len(bodies), 6))
        for constraint, force in forces:
            constraint.add_force(force, total)
        wrenches = dict(zip(bodies, map(Force.of, total.bodies), strict=True))
        efforts.add(Columns(self.tree, axes).efforts(wrenches))
