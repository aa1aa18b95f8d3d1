"""`Soft`: a tree with its scene, which the routines of this folder are derived for."""

from __future__ import annotations

from itertools import chain
from typing import Annotated, Any

from kinegen.derive.algebra.spatial import Force
from kinegen.derive.soft import damping, joint_rows, weld_rows
from kinegen.derive.soft.columns import UPPER, Columns
from kinegen.derive.soft.contact_rows import Contacts
from kinegen.derive.soft.rows import Both, Problem
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array, scratch, zeros
from kinegen.program.routine import In, Out

#: The problem of the scene's constraints. The others are named after the method that they damp.
CONSTRAINTS = "constraints"

Axes = Annotated[Array, In("columns", 6)]
Inertias = Annotated[Array, In("bodies", 10)]
Numbers = Annotated[Array, In("numbers_of_{problem}")]
PerRow = Annotated[Array, In("rows_of_{problem}")]
PerRowOut = Annotated[Array, Out("rows_of_{problem}")]


class Soft:
    def __init__(self, tree: Tree) -> None:
        assert tree.scene
        self.tree, self.scene = tree, tree.scene
        self.settings, self.programs = tree.settings, tree.programs
        self.contacts = Contacts(tree, self.scene)
        sources = joint_rows.sources(self.scene), weld_rows.sources(tree, self.scene)
        self.problems: dict[str, Problem[Any]] = {
            CONSTRAINTS: Problem("soft", chain(*sources, self.contacts.sources()))
        }
        for method in "semi_implicit_euler", "implicitfast":
            self.problems[method] = Problem(method, damping.sources(tree, method))
        self.sizes = tree.sizes | {"touched": len(self.contacts.bodies), "upper": len(UPPER)}
        for name, problem in self.problems.items():
            self.sizes |= {f"numbers_of_{name}": problem.size, f"rows_of_{name}": problem.row_count}

    @staticmethod
    def of(tree: Tree) -> Soft:
        """The same one each time, so that its tables are emitted once."""
        if Soft not in tree.companions:
            tree.companions[Soft] = Soft(tree)
        return tree.companions[Soft]  # type: ignore[no-any-return]

    def spread(self, problem: str, axes: Array, x: Array) -> Both:
        """A motion of the joints, with that of the bodies if the problem needs it."""
        has_contacts = self.problems[problem].has_contacts
        return Both(x, self.contacts.spread(axes, x) if has_contacts else scratch("no_bodies", 0))

    def collector(self, problem: str, efforts: Array) -> Both:
        """For forces that `gather` then adds to the efforts."""
        count = len(self.contacts.bodies) if self.problems[problem].has_contacts else 0
        return Both(efforts, zeros("wrenches", count, 6))

    def gather(self, axes: Array, forces: Both) -> None:
        wrenches = dict(zip(self.contacts.bodies, map(Force.of, forces.bodies), strict=False))
        forces.joints.add(Columns(self.tree, axes).efforts(wrenches))
