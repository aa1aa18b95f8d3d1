"""Upper bounds of the shapes' speeds along a straight motion that takes unit time.

On such a motion each joint's angular velocity ω and linear velocity v are constant in its parent.
It moves a point at r from the child's origin at no more than |v| + |ω × r|. The path from there to
the point is split at each body's origin: its first piece r₁ gives |ω × r₁|, and each later one at
most |ω| |rₖ|. Every piece is affine in time in its own body, so its norms are greatest at an end.
"""

from __future__ import annotations

from typing import Annotated

import sympy as sp

from kinegen.derive.algebra.spatial import Motion, Pose
from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.distances.bounds import greatest
from kinegen.derive.distances.proximity import Proximity, Shapes
from kinegen.derive.tree.signatures import Rates
from kinegen.derive.tree.world import Poses
from kinegen.program.arrays import Array, chain, scratch, stored
from kinegen.program.operands import Scalar
from kinegen.program.recorder import let, loop, note
from kinegen.program.routine import In, Out, Routine

#: For each body: |ω| and |v| of its joint; |ω × r| and |r| from its parent's origin to its own,
#: with the parent's ω; and the greatest of those two from its origin to its shapes, with its ω.
LEVER_SIZE = 6


def _norm(v: Vector) -> Scalar:
    v = v.bound()
    return let(sp.sqrt(let(v.dot(v))))


def _raise(row: Array, *values: Scalar) -> None:
    row.write(greatest(pair) for pair in zip(row, values, strict=True))


@Routine
def measure_levers(
    space: Proximity,
    poses: Poses,
    axes: Annotated[Array, In("columns", 6)],
    shapes: Shapes,
    dq: Rates,
    levers: Annotated[Array, Out("bodies", LEVER_SIZE)],
) -> None:
    """Raise the levers to their values at one end of the motion."""
    tables, omega = space.tree.tables, scratch("omega", len(poses), 3)
    omega[0].clear()
    with loop(1, len(poses)) as i:
        joint, p, parent = stored("joint", [0] * 6), Pose.of(poses[i]).p, tables.parent[i]
        with loop(tables.first_column[i], tables.first_column[i + 1]) as j:
            joint.add(Motion.of(axes[j]) * dq[tables.coordinate[j]])
        own, r = Motion.of(joint).at(p), (p - Pose.of(poses[parent]).p).bound()
        omega[i].write(own.angular)
        swing = Vector(omega[parent]).cross(r)
        _raise(levers[i][:4], *map(_norm, (own.angular, own.linear, swing, r)))
    note("A distance is that of the cores, so a sphere's or a capsule's radius is no lever.")
    with loop(0, len(space.geoms)) as shape:
        placed, i = space.placed("box", shape, shapes), space.body[shape]
        r, reach = (placed.centre - Pose.of(poses[i]).p).bound(), placed.dimensions.reach
        swing = _norm(Vector(omega[i]).cross(r)) + levers[i][0] * reach
        _raise(levers[i][4:], swing, _norm(r) + reach)


@Routine
def bound_speeds(
    space: Proximity,
    levers: Annotated[Array, In("bodies", LEVER_SIZE)],
    speeds: Annotated[Array, Out("bodies", "bodies")],
) -> None:
    """The greatest speed of each body's shapes, relative to itself and to each of its ancestors."""
    with loop(0, len(levers)) as i:
        walk = stored("walk", [0, 0, *levers[i][4:]])
        with chain(i, space.tree.tables.parent) as ancestor:
            (speed, beyond, swing, length), (omega, v, *piece) = walk, levers[ancestor][:4]
            speeds[i][ancestor] = speed
            walk.write([speed + v + swing + omega * beyond, beyond + length, *piece])
