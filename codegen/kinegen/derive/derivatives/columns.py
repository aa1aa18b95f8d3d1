"""For each column j: the axis S, the terms ψ̇ = v × S and ψ̈ = a × S + v × ψ̇ of the parent's motion,
and the body's force, inertia I and Coriolis matrix B. All are in world axes.

Each matrix here has a column for each of the tree's. A loop over those reads consecutive numbers,
so even a single call runs it on vectors.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Annotated

from kinegen.derive.algebra.spatial import Force, Inertia, Motion, Pose
from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.dynamics.coriolis import BodyCoriolis
from kinegen.derive.tree.configuration import Configuration
from kinegen.derive.tree.signatures import Positions, Rates
from kinegen.derive.tree.tree import Tree
from kinegen.derive.tree.world import World
from kinegen.program.arrays import Array, Table, scratch
from kinegen.program.operands import Index, Scalar
from kinegen.program.recorder import let, loop, note
from kinegen.program.routine import Out, Routine


def column(matrix: Array | Table, j: Index, count: int) -> list[Scalar]:
    return [matrix[row][j] for row in range(count)]


def write_column(matrix: Array, j: Index, entries: Iterable[Scalar]) -> None:
    for row, entry in zip(matrix, list(entries), strict=True):
        row[j] = entry


@dataclass(frozen=True)
class Disturbance:
    """ψ̇ and ψ̈ per unit of a column's position, and ψ̈ per unit of its velocity."""

    psi_dot: Motion = field(default_factory=Motion)
    psi_ddot: Motion = field(default_factory=Motion)
    by_rate: Motion = field(default_factory=Motion)

    @staticmethod
    def at(matrix: Array, j: Index) -> Disturbance:
        return Disturbance(*(Motion.of(column(matrix[start:], j, 6)) for start in (0, 6, 12)))

    @staticmethod
    def inherited(S: Motion, v: Motion, a: Motion) -> Disturbance:
        """From the parent's velocity and acceleration. A lone axis may take its own body's."""
        psi_dot = v.cross(S).bound()
        return Disturbance(psi_dot, a.cross(S) + v.cross(psi_dot), psi_dot * 2)

    def __iter__(self) -> Iterator[Scalar]:
        return iter((*self.psi_dot, *self.psi_ddot, *self.by_rate))


@dataclass(frozen=True)
class Subtree:
    """The composite force, inertia and Coriolis matrix B of some bodies."""

    force: Force
    inertia: Inertia
    B: BodyCoriolis

    SIZE = 28

    @staticmethod
    def at(matrix: Array, j: Index) -> Subtree:
        x = column(matrix, j, Subtree.SIZE)
        return Subtree(Force.of(x[:6]), Inertia.of(x[6:16]), BodyCoriolis.of(x[16:]))

    def __iter__(self) -> Iterator[Scalar]:
        return iter((*self.force, *self.inertia, *self.B))


def joint_motion(at: Configuration, i: int, qd: Array, qdd: Array) -> tuple[Motion, Motion]:
    """The velocity of body i's joint and its derivative in that body, at the body's origin."""
    axes = list(zip(at.tree.bodies[i].coordinates, at.axes(i), strict=True))
    v, a = (sum((S * x[k] for k, S in axes), Motion()).bound() for x in (qd, qdd))
    return v, a - Motion(linear=v.angular.cross(v.linear))


def turning_axes(
    at: Configuration, i: int, joint: tuple[Motion, Motion], v_parent: Motion, v: Motion
) -> Iterator[Disturbance]:
    """The terms in Ṡ and ∂S/∂q, for a joint with several axes.

    Axes that are fixed in the parent do not move with the subtree.
    """
    note(f"The axes of the joint of {at.tree.bodies[i].name} turn within it.")
    p, v_joint = at.pose(i).p, joint[0]
    for S in at.axes(i):
        by_rate = v_joint.cross(S).bound().at(-p)
        if not at.tree.bodies[i].joint.axes_in_parent:
            yield Disturbance(by_rate=by_rate)
            continue
        dv, da = (turned_back(S, motion).at(-p).bound() for motion in joint)
        coupling = S.angular.cross(v_joint.linear) + v_joint.angular.cross(S.linear)
        yield Disturbance(dv, da + (v_parent + v).cross(dv), by_rate - Motion(linear=coupling))


def turned_back(S: Motion, motion: Motion) -> Motion:
    """The derivative of a motion that is fixed in the parent, in a child that moves along S."""
    return Motion(motion.angular.cross(S.angular), motion.linear.cross(S.angular))


@Routine
def describe_columns(
    tree: Tree,
    q: Positions,
    qd: Rates,
    qdd: Rates,
    axes: Annotated[Array, Out(6, "columns")],
    disturbances: Annotated[Array, Out(18, "columns")],
    bodies: Annotated[Array, Out(Subtree.SIZE, "columns")],
) -> None:
    """Each column's axis and disturbance, and its body's force, inertia and B."""
    at = Configuration(tree, q)
    count, first_column = tree.sizes["columns"], tree.tables.first_column
    states, inertias = scratch("states", 24, count), _own_inertias(at)
    v, a = {0: Motion()}, {0: Motion(linear=-Vector(tree.settings.gravity))}
    turning: dict[int, list[Scalar]] = {}
    for i, body in tree.outward:
        p, v_parent, a_parent = at.pose(i).p, v[body.parent], a[body.parent]
        own = [S.at(-p).bound() for S in at.axes(i)]
        if len(own) > 1:
            joint = joint_motion(at, i, qd, qdd)
            v_joint, a_joint = (motion.at(-p).bound() for motion in joint)
        else:
            v_joint, a_joint = (
                own[0] * x[body.coordinates[0]] if own else Motion() for x in (qd, qdd)
            )
        v[i] = (v_parent + v_joint).bound()
        a[i] = (a_parent + a_joint + v_parent.cross(v_joint.bound())).bound()
        for j, S in enumerate(own, start=first_column[i]):
            write_column(axes, j, S)
            write_column(states, j, (*at.pose(i), *v[i], *a[i]))
        if len(own) > 1:
            for n, more in enumerate(turning_axes(at, i, joint, v_parent, v[i])):
                pairs = zip(Disturbance.inherited(own[n], v_parent, a_parent), more, strict=True)
                turning[first_column[i] + n] = [let(x + y) for x, y in pairs]

    note("Each body's inertia about the common point, and its force I a + v ×* I v.")
    with loop(0, count) as j:
        state = column(states, j, 24)
        pose, v_j, a_j = Pose.of(state[:12]), Motion.of(state[12:18]), Motion.of(state[18:])
        S = Motion.of(column(axes, j, 6))
        write_column(disturbances, j, Disturbance.inherited(S, v_j, a_j))
        I = pose.transform.inertia_to_parent(Inertia.of(column(inertias, j, 10))).bound()
        B = BodyCoriolis.moving(I, v_j)
        write_column(bodies, j, Subtree(I @ a_j + v_j.cross_force(B.momentum), I, B))
    for j, entries in turning.items():
        write_column(disturbances, j, entries)


def _own_inertias(at: Configuration) -> Array | Table:
    """Each body's, in its frame, at its last column. One without a column joins its parent."""
    tree, count = at.tree, at.tree.sizes["columns"]
    carried = {i: tree.inertia(i) for i in range(len(tree.bodies))}
    columns: list[list[Scalar]] = [[0] * 10] * count
    for i, body in tree.inward:
        if body.coordinates:
            columns[tree.tables.last_column[i]] = [*carried[i].bound()]
        elif tree.tables.last_column[i] >= 0:
            carried[body.parent] += at.X(i).inertia_to_parent(carried[i].bound())
    rows = [[let(own[n]) for own in columns] for n in range(10)]
    if all(entry.is_Number for row in rows for entry in row):
        return Table("column_inertia", "By column, the inertia of the body that it moves.", rows)
    inertias = scratch("inertias", 10, count)
    inertias.flat.write(entry for row in rows for entry in row)
    return inertias


class Disturbances:
    """The `Disturbance` of each column of a `World`."""

    def __init__(self, world: World, q: Array, qd: Array, qdd: Array) -> None:
        tree, tables = world.tree, world.tree.tables
        self.world, self.accelerations = world, world.accelerations(qd, qdd)
        self.rows = scratch("disturbances", len(world.axes), 3, 6)
        note("For each axis: ψ̇ = v × S and ψ̈ = a × S + v × ψ̇, with its parent's v and a.")
        with loop(0, len(world.axes)) as j:
            parent, S = tables.parent[tables.owner[j]], world.S(j)
            v, a = world.velocity(parent), Motion.of(self.accelerations[parent])
            self.rows[j].flat.write(Disturbance.inherited(S, v, a))
        at = Configuration(tree, q)
        for i, body in tree.outward:
            if body.joint.velocity_count > 1:
                velocities = world.velocity(body.parent), world.velocity(i)
                turning = turning_axes(at, i, joint_motion(at, i, qd, qdd), *velocities)
                for j, more in enumerate(turning, start=tables.first_column[i]):
                    self.rows[j].flat.add(more)

    def __getitem__(self, j: Index) -> Disturbance:
        return Disturbance(*map(Motion.of, self.rows[j]))
