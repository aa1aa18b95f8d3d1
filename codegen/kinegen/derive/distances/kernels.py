"""The kernels `collides`, `distance` and `distances`."""

from __future__ import annotations

from typing import Annotated

import sympy as sp

from kinegen.derive.distances.placed import FAR
from kinegen.derive.distances.proximity import Proximity
from kinegen.derive.distances.queries import (
    add_gradient,
    any_within,
    nearest_pair,
    pairs_within,
    separation_of,
)
from kinegen.derive.geometry.points import select
from kinegen.derive.tree.signatures import NumberOut, Positions, RatesOut
from kinegen.derive.tree.tree import Tree
from kinegen.derive.tree.world import World
from kinegen.program.arrays import Array, stored
from kinegen.program.primitives import Select
from kinegen.program.recorder import as_index, broadcast, loop
from kinegen.program.routine import In, Out, Routine

Length = Annotated[Array, In()]
PairOut = Annotated[Array, Out(2)]
PointsOut = Annotated[Array, Out(2, 3)]


@Routine
def collides(tree: Tree, q: Positions, margin: Length, out: NumberOut) -> None:
    """1 if any two shapes that may touch are nearer than the margin, and otherwise 0."""
    space, out[0] = Proximity.of(tree), 0
    any_within(space, space.place(World(tree, q).poses), margin, out)


@Routine
def distance(
    tree: Tree,
    q: Positions,
    distance: NumberOut,
    gradient: RatesOut,
    pair: PairOut,
    points: PointsOut,
) -> None:
    """The least signed distance of two shapes that may touch, and its gradient.

    Also the ids of those shapes, and the point of each that is nearest to the other or deepest.
    """
    least_distance.per_lane(sp.true, Proximity.of(tree), q, distance, gradient, pair, points)


@Routine
def least_distance(
    space: Proximity,
    q: Positions,
    distance: NumberOut,
    gradient: RatesOut,
    pair: PairOut,
    points: PointsOut,
) -> None:
    """`distance` for one lane, since each has its own pair and its own order of search."""
    world, best = World(space.tree, q), stored("best", [FAR, 0])
    nearest_pair(space, shapes := space.place(world.poses), best)
    nearest = as_index(best[1], len(space.pairs) - 1)
    found = separation_of(space, nearest, shapes, FAR)
    distance[0] = found.distance
    gradient.clear()
    add_gradient(space, world.axes, nearest, found, gradient)
    pair.write(broadcast(space.shapes_of[2 * nearest + n]) for n in (0, 1))
    points.flat.write([*(found.first + world.origin), *(found.second + world.origin)])


@Routine
def distances(
    tree: Tree,
    q: Positions,
    within: Length,
    distance: Annotated[Array, Out("pairs")],
    gradient: Annotated[Array, Out("pairs", "nv")],
    pair: Annotated[Array, Out("pairs", 2)],
    points: Annotated[Array, Out("pairs", 2, 3)],
) -> None:
    """What distance gives, for each pair of shapes that may touch.

    A pair that is not nearer than `within` has that distance, and a zero gradient and points.
    """
    space, world = Proximity.of(tree), World(tree, q)
    gradient.flat.clear()
    points.flat.clear()
    with loop(0, len(distance)) as i:
        distance[i] = within[0]
        pair[i].write(broadcast(space.shapes_of[2 * i + n]) for n in (0, 1))
    for i, found, is_near in pairs_within(space, space.place(world.poses), within[0]):
        distance[i] = Select(is_near, found.distance, within[0])
        add_gradient(space, world.axes, i, found, gradient[i])
        ends = [*(found.first + world.origin), *(found.second + world.origin)]
        points[i].flat.write(select(is_near, ends, [0] * 6))
