"""Takes the axes and inertias of each subtree on the ground about its own first moving body.

About a point at a distance d, a body of size r loses a factor (d/r)² of its inertia's precision,
which a ball far from a robot cannot spare in float32. Poses stay about the one point of `World`.
"""

from __future__ import annotations

from typing import Annotated

from kinegen.derive.algebra.spatial import Motion, Pose
from kinegen.derive.soft.columns import NO_COLUMN
from kinegen.derive.tree.signatures import Positions
from kinegen.derive.tree.tree import Tree
from kinegen.derive.tree.world import World, place_bodies, weigh_bodies
from kinegen.program.arrays import Array, scratch
from kinegen.program.recorder import note
from kinegen.program.routine import Out, Routine


def subtree_root(tree: Tree, body: int) -> int:
    """The first moving body on the path from the ground to a body, or else the ground."""
    return min((i for i in tree.path(body) if tree.tables.last_column[i] != NO_COLUMN), default=0)


def has_own_origins(tree: Tree) -> bool:
    """Whether any subtree has another origin than `World`, which uses that of body 1."""
    return any(subtree_root(tree, i) > 1 for i, _ in tree.outward)


@Routine
def place_subtrees(
    tree: Tree,
    q: Positions,
    poses: Annotated[Array, Out("bodies", 12)],
    axes: Annotated[Array, Out("columns", 6)],
) -> None:
    """Each body's pose, and each column's motion S at the origin of its subtree."""
    common = scratch("common", len(axes), 6)
    place_bodies(tree, q, poses, common)
    for j, owner in enumerate(tree.tables.owner.values.tolist()):
        axes[j].write(Motion.of(common[j]).at(Pose.of(poses[subtree_root(tree, owner)]).p))


class SubtreeOrigins(World):
    """A `World` without velocities, whose axes and inertias are about each subtree's origin."""

    def __init__(self, tree: Tree, q: Array) -> None:
        self.place = place_subtrees if has_own_origins(tree) else place_bodies
        super().__init__(tree, q, place=self.place)

    def inertias(self) -> Array:
        if not has_own_origins(tree := self.tree):
            return super().inertias()
        note("Each body's inertia about the origin of its subtree.")
        count = len(self.poses)
        shifted, inertias = scratch("shifted", count, 12), scratch("inertias", count, 10)
        for i in range(count):
            pose = self.pose(i)
            shifted[i].write(Pose(pose.R, pose.p - self.pose(subtree_root(tree, i)).p))
        weigh_bodies(tree, shifted, inertias)
        return inertias
