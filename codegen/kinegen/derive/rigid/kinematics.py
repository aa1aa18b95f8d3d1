"""Kernels for the pose, velocity, acceleration and Jacobian of a frame on any body."""

from __future__ import annotations

from typing import Annotated

from kinegen.derive.algebra.spatial import Motion, Pose
from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.tree.configuration import Configuration
from kinegen.derive.tree.signatures import (
    BodyIndex,
    CallerTargets,
    JacobianOut,
    Offset,
    PoseOut,
    Positions,
    Rates,
    SixOut,
)
from kinegen.derive.tree.tree import Tree
from kinegen.derive.tree.world import World
from kinegen.program.arrays import Array, chain, zeros
from kinegen.program.operands import Index, Scalar
from kinegen.program.recorder import loop, note
from kinegen.program.routine import Out, OutPerTarget, Routine, switch

#: Up to this `Tree.path_total`, each body's Jacobian is unrolled.
_UNROLLED_JACOBIANS = 300


@Routine
def forward_kinematics(
    tree: Tree, q: Positions, body: BodyIndex, offset: Offset, out: PoseOut
) -> None:
    """The target's pose in the world, as a homogeneous matrix."""
    _place_target(World(tree, q), body, offset, out)


@Routine
def forward_kinematics_all(
    tree: Tree, q: Positions, out: Annotated[Array, Out("links", 4, 4)]
) -> None:
    """Every link's pose in the world, as homogeneous matrices."""
    world, tables = World(tree, q), tree.tables
    with loop(0, len(out)) as link:
        _place_target(world, tables.target_body[link], tables.target_offset[link], out[link])


@Routine
def forward_kinematics_list(
    tree: Tree, q: Positions, targets: CallerTargets, out: Annotated[Array, OutPerTarget(4, 4)]
) -> None:
    """The poses of some targets in the world, as homogeneous matrices."""
    world = World(tree, q)
    with loop(0, targets.count) as i:
        write_pose(world, world.target_pose(targets[i]), out[i])


@Routine
def forward_velocity_kinematics(
    tree: Tree, q: Positions, qd: Rates, body: BodyIndex, offset: Offset, out: SixOut
) -> None:
    """The target's angular velocity and the velocity of its origin, in world axes."""
    world, tables = World(tree, q), tree.tables
    note("Sum S qd over the axes that move the body.")
    velocity = zeros("velocity", 6)
    with chain(tables.last_column[body], tables.previous) as j:
        velocity.add(world.S(j) * qd[tables.coordinate[j]])
    note("Take that at the target.")
    out.write(Motion.of(velocity).at(_point(world.pose(body), offset)))


@Routine
def forward_acceleration_kinematics(
    tree: Tree, q: Positions, qd: Rates, qdd: Rates, body: BodyIndex, offset: Offset, out: SixOut
) -> None:
    """The target's angular acceleration and the acceleration of its origin, in world axes."""
    world, tables = World(tree, q, qd), tree.tables
    note("Sum the rate of S qd over the axes that move the body.")
    acceleration = zeros("acceleration", 6)
    with chain(tables.last_column[body], tables.previous) as j:
        k = tables.coordinate[j]
        acceleration.add(world.S(j) * qdd[k] + world.S_dot(j) * qd[k])
    note("From the spatial acceleration to that of the target's origin.")
    p = _point(world.pose(body), offset)
    v = world.velocity(body).at(p)
    out.write(Motion.of(acceleration).at(p) + Motion(linear=v.angular.cross(v.linear)))


@Routine
def body_jacobian(tree: Tree, body: int, q: Positions, offset: Offset, out: JacobianOut) -> None:
    """The Jacobian of a frame on one body."""
    at = Configuration(tree, q)
    J = jacobian_columns(at, body, _point(at.pose(body), offset))
    if len(J) < tree.nv:
        out.clear()
    for k, column in J.items():
        for row, entry in enumerate(column):
            if entry != 0 or len(J) == tree.nv:
                out[row][k] = entry


def jacobian_columns(at: Configuration, body: int, point: Vector) -> dict[int, Motion]:
    """The columns that are not zero, by coordinate, for a point that moves with a body."""
    J: dict[int, Motion] = {}
    for i in at.tree.path(body):
        for k, S in zip(at.tree.bodies[i].coordinates, at.axes(i), strict=True):
            J[k] = (J.get(k, Motion()) + S.at(point - at.pose(i).p)).bound()
    return J


@Routine
def jacobian(tree: Tree, q: Positions, body: BodyIndex, offset: Offset, out: JacobianOut) -> None:
    """The matrix that takes qd to the target's angular and linear velocity, in world axes."""
    if tree.path_total <= _UNROLLED_JACOBIANS:
        bodies = range(len(tree.bodies))
        switch(body, ((i, body_jacobian.call(tree, i, q, offset, out)) for i in bodies))
        return
    world, tables = World(tree, q), tree.tables
    p = _point(world.pose(body), offset)
    out.clear()
    note("Each axis that moves the body, taken at the target.")
    with chain(tables.last_column[body], tables.previous) as j:
        add_column(out, tables.coordinate[j], [*world.S(j).at(p)])


@Routine
def jacobian_derivative(
    tree: Tree, q: Positions, qd: Rates, body: BodyIndex, offset: Offset, out: JacobianOut
) -> None:
    """The rate of the target's Jacobian."""
    world, tables = World(tree, q, qd), tree.tables
    note("The target's position and velocity.")
    p = _point(world.pose(body), offset)
    p_dot = world.velocity(body).at(p).linear.bound()
    out.clear()
    note("A column changes as its axis moves, and as the target does.")
    with chain(tables.last_column[body], tables.previous) as j:
        column = world.S_dot(j).at(p) + Motion(linear=world.S(j).angular.cross(p_dot))
        add_column(out, tables.coordinate[j], [*column])


def add_column(matrix: Array, column: Index, entries: list[Scalar]) -> None:
    for row, entry in enumerate(entries):
        matrix[row].add_at(column, entry)


def _point(world_T_body: Pose, body_T_target: Array) -> Vector:
    return world_T_body.point(Pose.of(body_T_target).p)


def _place_target(world: World, body: Index, offset: Array, out: Array) -> None:
    note("The body's pose in the world, times the target's in the body.")
    world_T_body, body_T_target = world.pose(body), Pose.of(offset).transform
    write_pose(world, world_T_body.then(body_T_target), out)


def write_pose(world: World, world_T_target: Pose, out: Array) -> None:
    """As a homogeneous matrix, from the world's own origin."""
    for row, position in enumerate(world_T_target.p + world.origin):
        out[row].write((*world_T_target.R.rows[row], position))
    out[3].write((0, 0, 0, 1))
