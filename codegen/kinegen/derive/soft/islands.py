"""Takes the axes and inertias of each tree on the ground about that tree's own first body.

About a point at a distance d, a body of size r loses (d/r)² of its inertia's precision, which a
ball beside a robot cannot spare in float32. Poses stay about the one point of `World`.
"""

from __future__ import annotations

from typing import Annotated

from kinegen.derive.algebra.spatial import Motion, Pose
from kinegen.derive.soft.columns import STILL
from kinegen.derive.tree.signatures import Positions
from kinegen.derive.tree.tree import Tree
from kinegen.derive.tree.world import World, place_bodies, weigh_bodies
from kinegen.program.arrays import Array, scratch
from kinegen.program.recorder import note
from kinegen.program.routine import Out, Routine


def anchor(tree: Tree, body: int) -> int:
    """The first that moves on the way to a body, or else the ground."""
    return min((i for i in tree.path(body) if tree.tables.last_column[i] != STILL), default=0)


def has_islands(tree: Tree) -> bool:
    return any(anchor(tree, i) > 1 for i, _ in tree.outward)


@Routine
def place_islands(
    tree: Tree,
    q: Positions,
    poses: Annotated[Array, Out("bodies", 12)],
    axes: Annotated[Array, Out("columns", 6)],
) -> None:
    """Each body's pose, and each column's motion S at the origin of its anchor."""
    common = scratch("common", len(axes), 6)
    place_bodies(tree, q, poses, common)
    for j, owner in enumerate(tree.tables.owner.values.tolist()):
        axes[j].write(Motion.of(common[j]).at(Pose.of(poses[anchor(tree, owner)]).p))


class Islands(World):
    """A `World` at rest, whose axes and inertias are about each body's anchor."""

    def __init__(self, tree: Tree, q: Array) -> None:
        self.place = place_islands if has_islands(tree) else place_bodies
        super().__init__(tree, q, place=self.place)

    def inertias(self) -> Array:
        if not has_islands(tree := self.tree):
            return super().inertias()
        note("Weigh each body about its anchor.")
        own, inertias = (
            scratch("own", len(self.poses), 12),
            scratch("inertias", len(self.poses), 10),
        )
        for i in range(len(own)):
            pose = self.pose(i)
            own[i].write(Pose(pose.R, pose.p - self.pose(anchor(tree, i)).p))
        weigh_bodies(tree, own, inertias)
        return inertias
