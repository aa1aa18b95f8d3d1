"""The kernels that check a whole motion, and the queries that also take the caller's spheres."""

from __future__ import annotations

from typing import Annotated

import sympy as sp

from kinegen.derive.distances import kernels
from kinegen.derive.distances.kernels import Length, PairOut, PointsOut
from kinegen.derive.distances.motions import sweep
from kinegen.derive.distances.moving import moving_shapes
from kinegen.derive.distances.placed import FAR
from kinegen.derive.distances.proximity import Proximity
from kinegen.derive.distances.queries import add_shape_gradient, any_within
from kinegen.derive.distances.separations import Separation
from kinegen.derive.distances.spheres import Cloud
from kinegen.derive.geometry.points import select
from kinegen.derive.tree.signatures import CallerSpheres, NumberOut, Positions, RatesOut
from kinegen.derive.tree.world import World
from kinegen.program.arrays import Array
from kinegen.program.operands import Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import broadcast
from kinegen.program.routine import Out, Routine, piecewise_constant


@Routine
def motion_collides(
    space: Proximity, q: Positions, to: Positions, margin: Length, out: NumberOut
) -> None:
    """0 if the shapes keep the margin on the whole straight motion from q, and otherwise 1."""
    sweep_pairs.per_lane(sp.true, space, q, to, margin, out)


@piecewise_constant
@Routine
def sweep_pairs(
    space: Proximity, q: Positions, to: Positions, margin: Length, out: NumberOut
) -> None:
    """`motion_collides` for one lane, since each takes its own steps."""
    sweep(space, q, to, margin, out, None)


@Routine
def motion_collides_with_spheres(
    space: Proximity,
    q: Positions,
    to: Positions,
    margin: Length,
    spheres: CallerSpheres,
    out: NumberOut,
) -> None:
    """As motion_collides, with the spheres as further obstacles."""
    sweep_all.per_lane(sp.true, space, q, to, margin, spheres, out)


@Routine
def sweep_all(
    space: Proximity,
    q: Positions,
    to: Positions,
    margin: Length,
    spheres: CallerSpheres,
    out: NumberOut,
) -> None:
    """`motion_collides_with_spheres` for one lane."""
    sweep(space, q, to, margin, out, spheres)


@Routine
def collides_with_spheres(
    space: Proximity, q: Positions, margin: Length, spheres: CallerSpheres, out: NumberOut
) -> None:
    """As collides, with the spheres as further obstacles."""
    out[0], world = 0, World(space.tree, q)
    shapes = space.place(world.poses)
    if space.pairs:
        any_within(space, shapes, margin, out)
    Cloud(space, world, shapes, spheres).any_within(margin[0], out)


@Routine
def distance_with_spheres(
    space: Proximity,
    q: Positions,
    spheres: CallerSpheres,
    distance: NumberOut,
    gradient: RatesOut,
    pair: PairOut,
    points: PointsOut,
) -> None:
    """As distance, with the spheres as further obstacles. Their ids follow those of the shapes."""
    if space.pairs:
        kernels.distance(space.tree, q, distance, gradient, pair, points)
    else:
        distance[0] = FAR
        gradient.clear()
        pair.write([-1, -1])
        points.flat.clear()
    world = World(space.tree, q)
    cloud = Cloud(space, world, space.place(world.poses), spheres)
    for moving, number, found, is_near in cloud.within(distance[0], "nearest"):
        distance[0] = Select(is_near, found.distance, distance[0])
        gradient.write(select(is_near, [0] * len(gradient), gradient))
        add_shape_gradient(space, world.axes, moving.shape, found, gradient, -1)
        pair.write(select(is_near, (broadcast(moving.shape), len(space.geoms) + number), pair))
        points.flat.write(select(is_near, _ends(world, found), points.flat))


@Routine
def distances_with_spheres(
    space: Proximity,
    count: int,
    q: Positions,
    within: Length,
    spheres: CallerSpheres,
    distance: Annotated[Array, Out("count")],
    gradient: Annotated[Array, Out("count", "nv")],
    pair: Annotated[Array, Out("count", 2)],
    points: Annotated[Array, Out("count", 2, 3)],
) -> None:
    """As distances, with a further row for each shape that moves and its nearest sphere.

    The spheres' ids follow those of the shapes. If none is nearer than `within`, the id is -1.
    """
    outputs, start = (distance, gradient, pair, points), len(space.pairs)
    if space.pairs:
        kernels.distances(space.tree, q, within, *(output[:start] for output in outputs))
    distance, gradient, pair, points = (output[start:] for output in outputs)
    gradient.flat.clear()
    points.flat.clear()
    for place, shape, _ in moving_shapes(space):
        distance[place] = within[0]
        pair[place].write([broadcast(shape), -1])
    world = World(space.tree, q)
    cloud = Cloud(space, world, space.place(world.poses), spheres)
    for (place, shape, _), number, found, is_near in cloud.within(within[0]):
        distance[place] = Select(is_near, found.distance, within[0])
        add_shape_gradient(space, world.axes, shape, found, gradient[place], -1)
        pair[place][1] = Select(is_near, len(space.geoms) + number, -1)
        points[place].flat.write(select(is_near, _ends(world, found), [0] * 6))


def _ends(world: World, found: Separation) -> list[Scalar]:
    return [*(found.first + world.origin), *(found.second + world.origin)]
