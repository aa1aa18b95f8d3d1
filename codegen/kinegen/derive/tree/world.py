"""Per-body quantities in world axes, which the table-driven algorithms start from.

All are taken about one point: the first body's origin. The ground's pose says where that is.
"""

from __future__ import annotations

from typing import Annotated

from kinegen.derive.algebra.spatial import Inertia, Motion, Pose
from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.joints.multi_axis import Free
from kinegen.derive.tree.configuration import Configuration
from kinegen.derive.tree.signatures import Positions, Rates
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array, scratch
from kinegen.program.operands import Index
from kinegen.program.recorder import loop, note
from kinegen.program.routine import In, Out, Routine
from kinegen.program.tangent import Tangent

Poses = Annotated[Array, In("bodies", 12)]


@Routine
def place_bodies(
    tree: Tree,
    q: Positions,
    poses: Annotated[Array, Out("bodies", 12)],
    axes: Annotated[Array, Out("columns", 6)],
) -> None:
    """Each body's pose, and each column's motion S."""
    at = Configuration(tree, q)
    poses[0].write(at.pose(0))
    for i, _ in tree.outward:
        poses[i].write(at.pose(i))
        for column, S in enumerate(at.axes(i), start=tree.tables.first_column[i]):
            axes[column].write(S.at(-at.pose(i).p))


@Routine
def move_bodies(
    tree: Tree,
    q: Positions,
    qd: Rates,
    poses: Poses,
    axes: Annotated[Array, In("columns", 6)],
    velocities: Annotated[Array, Out("bodies", 6)],
    axis_rates: Annotated[Array, Out("columns", 6)],
) -> None:
    """Each body's velocity, and the rate of each column's S."""
    tables = tree.tables
    note("Outward: a body has its parent's velocity, and that of its joint.")
    velocities[0].clear()
    with loop(1, len(tree.bodies)) as i:
        velocities[i].write(velocities[tables.parent[i]])
        with loop(tables.first_column[i], tables.first_column[i + 1]) as j:
            velocities[i].add(Motion.of(axes[j]) * qd[tables.coordinate[j]])
    note("Each axis is carried along by its body.")
    with loop(0, len(axes)) as j:
        axis_rates[j].write(Motion.of(velocities[tables.owner[j]]).cross(Motion.of(axes[j])))
    note("The axes of some joints also move within their body.")
    at = Configuration(tree, q)
    rate = Tangent(at.tangent(qd))
    for i, _ in tree.outward:
        for column, S in enumerate(at.subspace(i), start=tables.first_column[i]):
            within = Motion.of(map(rate, S))
            axis_rates[column].add(Pose.of(poses[i]).transform.motion_to_parent(within))


@Routine
def weigh_bodies(tree: Tree, poses: Poses, inertias: Annotated[Array, Out("bodies", 10)]) -> None:
    """Each body's inertia."""
    note("Turn and shift each inertia from its body's frame to the common point.")
    with loop(0, len(tree.bodies)) as i:
        own = Inertia.of(tree.tables.body_inertia[i])
        inertias[i].write(Pose.of(poses[i]).transform.inertia_to_parent(own))
    for i, body in enumerate(tree.bodies):
        if body.variable_links:
            inertias[i].add(Pose.of(poses[i]).transform.inertia_to_parent(tree.variable_inertia(i)))


def floats(at: Configuration) -> bool:
    """Whether the first body carries all others, and its six axes are the unit motions."""
    roots = [body for _, body in at.tree.outward if body.parent == 0]
    if len(roots) != 1 or not isinstance(roots[0].joint, Free):
        return False
    return all([*S] == [*Motion.unit(axis)] for axis, S in enumerate(at.axes(1)))


class World:
    """Calls the routines above and reads their results."""

    def __init__(
        self, tree: Tree, q: Array, qd: Array | None = None, *, place: Routine = place_bodies
    ) -> None:
        self.tree, self._q = tree, q
        bodies, columns = tree.sizes["bodies"], tree.sizes["columns"]
        self.poses, self.axes = scratch("poses", bodies, 12), scratch("axes", columns, 6)
        place(tree, q, self.poses, self.axes)
        if qd is not None:
            self.velocities = scratch("velocities", bodies, 6)
            self.axis_rates = scratch("axis_rates", columns, 6)
            move_bodies(tree, q, qd, self.poses, self.axes, self.velocities, self.axis_rates)

    @property
    def origin(self) -> Vector:
        """The world position of the point that everything here is measured from."""
        return -self.pose(0).p

    @property
    def floats(self) -> bool:
        return floats(Configuration(self.tree, self._q))

    def pose(self, body: Index) -> Pose:
        return Pose.of(self.poses[body])

    def target_pose(self, target: Index) -> Pose:
        tables = self.tree.tables
        world_T_body = self.pose(tables.target_body[target])
        body_T_target = Pose.of(tables.target_offset[target]).transform
        return world_T_body.then(body_T_target)

    def velocity(self, body: Index) -> Motion:
        return Motion.of(self.velocities[body])

    def S(self, column: Index) -> Motion:
        return Motion.of(self.axes[column])

    def S_dot(self, column: Index) -> Motion:
        return Motion.of(self.axis_rates[column])

    def inertias(self) -> Array:
        inertias = scratch("inertias", len(self.poses), 10)
        weigh_bodies(self.tree, self.poses, inertias)
        return inertias

    def accelerations(self, qd: Array, qdd: Array) -> Array:
        """Each body's spatial acceleration, with the ground's upward in place of gravity."""
        tables, accelerations = self.tree.tables, scratch("accelerations", len(self.poses), 6)
        note("Outward: a body has its parent's acceleration, and that of its joint.")
        accelerations[0].write(Motion(linear=-Vector(self.tree.settings.gravity)))
        with loop(1, len(self.poses)) as i:
            accelerations[i].write(accelerations[tables.parent[i]])
            with loop(tables.first_column[i], tables.first_column[i + 1]) as j:
                k = tables.coordinate[j]
                accelerations[i].add(self.S(j) * qdd[k] + self.S_dot(j) * qd[k])
        return accelerations

    def sum_subtrees(self, per_body: Array) -> Array:
        """Add to each body's row those of its descendants."""
        note("Inward: sum over each subtree.")
        with loop(1, len(per_body), reverse=True) as i:
            per_body[self.tree.tables.parent[i]].add(per_body[i])
        return per_body
