"""Searches the caller's tree of spheres for those that are near the shapes which move."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Annotated, NamedTuple

import sympy as sp

from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.distances.bounds import ball_bound, box_distance, greatest
from kinegen.derive.distances.moving import Moving, moving_ids, moving_shapes
from kinegen.derive.distances.placed import FAR, Kind, Placed
from kinegen.derive.distances.proximity import Proximity, Shapes
from kinegen.derive.distances.separations import Separation, gap, separation
from kinegen.derive.geometry.points import select
from kinegen.derive.tree.signatures import CallerSpheres
from kinegen.derive.tree.world import World
from kinegen.program.arrays import Array, SphereTree, scratch, stored, zeros
from kinegen.program.iteration import iterate, until
from kinegen.program.operands import Condition, Index, Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import as_index, branch, broadcast, let, loop, note
from kinegen.program.routine import INDEX, In, Out, Routine, piecewise_constant
from kinegen_runtime.package.abi import Status
from kinegen_runtime.package.sphere_tree import DEPTH, Node

_NODES = 2 << DEPTH
#: A search for a lower bound may fall short by this fraction of the distance beyond the floor. It
#: then visits few of a dense surface's many points that are almost equally near.
_SHORTFALL = 0.25
#: A node is worth a search for its distance from a shape if it is this small, relative to that.
_SMALL = 0.25
#: For these `ball_bound` is the distance.
_EXACTLY_BOUNDED = "sphere", "capsule", "box"

Point = Annotated[Array, In(3)]
Number = Annotated[Array, In(1)]


class Nearest(NamedTuple):
    """What a search leaves of one shape. If it finds no sphere, the number is -1."""

    distance: Scalar
    number: Scalar = -1
    #: The sphere's, in the world.
    centre: Vector = Vector()
    radius: Scalar = 0

    @staticmethod
    def of(entries: Iterable[Scalar]) -> Nearest:
        distance, number, *centre, radius = entries
        return Nearest(distance, number, Vector(centre), radius)

    @property
    def numbers(self) -> list[Scalar]:
        return [self.distance, self.number, *self.centre, self.radius]


NEAREST_SIZE = 6


def _in_order(ball: Placed, shape: Placed) -> tuple[Placed, Placed]:
    return (shape, ball) if shape.kind == "height_field" else (ball, shape)


@piecewise_constant
@Routine
def search_spheres(
    space: Proximity,
    kind: Kind,
    precision: str,
    shape: Annotated[Index, INDEX],
    shapes: Shapes,
    spheres: CallerSpheres,
    origin: Point,
    floor: Number,
    best: Annotated[Array, Out(NEAREST_SIZE)],
) -> None:
    """Replace the best if a sphere is nearer to the shape, for one lane.

    A rough search ends at the first that is. One for a bound gives a lower bound of the distance,
    which is below the floor only if the distance is.
    """
    own, first_leaf = space.placed(kind, shape, shapes), spheres[0]
    stack, size = scratch("stack", DEPTH + 2, 2), stored("size", [1])

    def read(node: Index, entry: int) -> Scalar:
        return spheres[node * int(Node.SIZE) + int(entry)]

    def centre(node: Index) -> Vector:
        return Vector(read(node, Node.CENTRE + i) for i in range(3))

    def ball(node: Index) -> Placed:
        return Placed.sphere((centre(node) - Vector(origin)).bound(), read(node, Node.REACH))

    def bounded(node: Index) -> tuple[Scalar, Scalar]:
        """The node's box against a sphere about the shape, and the converse. Also its number."""
        about, half = ball(node), Vector(read(node, Node.HALF_SIZES + i) for i in range(3))
        bound = box_distance(about.centre - own.centre, half)
        bound = let(bound - read(node, Node.RADIUS) - own.outer_radius)
        if kind != "sphere":
            bound = greatest((bound, ball_bound(about.centre, about.outer_radius, own)))
        return bound, broadcast(node)

    stack[0].write(bounded(1))
    with iterate(as_index(2 * first_leaf, _NODES), Status.OK):
        until(size[0] < 1)
        size[0] = top = let(size[0] - 1)
        (bound, number), limit = stack[as_index(top, DEPTH)], best[0]
        with branch(bound < limit):
            node, is_leaf = as_index(number, _NODES - 1), let(number >= first_leaf)
            distance = stored("distance", [bound])
            if kind not in _EXACTLY_BOUNDED:
                note("Its bounding box is near. Only a leaf may need its exact distance.")
                pair, is_wanted = _in_order(ball(node), own), precision != "rough"
                is_small = read(node, Node.REACH) < _SMALL * own.dimensions.reach
                with branch(is_small & ~is_leaf if is_wanted else is_small | is_leaf):
                    distance[0] = gap(space, *pair, limit, sp.true, is_exact=False)
                with branch(is_leaf if is_wanted else sp.false):
                    distance[0] = gap(space, *pair, limit, sp.true, is_exact=True)
            is_near = let(distance[0] < limit)
            with branch(is_near & is_leaf):
                excess = let(distance[0] - floor[0])
                kept = {"rough": -FAR, "bound": floor[0] + (1 - _SHORTFALL) * excess}
                sphere = read(node, Node.NUMBER), centre(node), read(node, Node.RADIUS)
                best.write(Nearest(kept.get(precision, distance[0]), *sphere).numbers)
            with branch(is_near & ~is_leaf):
                note("The nearer child goes on top.")
                left, right = bounded(2 * node), bounded(2 * node + 1)
                is_left, place = let(left[0] < right[0]), as_index(top, DEPTH)
                stack[place].write(select(is_left, right, left))
                stack[place + 1].write(select(is_left, left, right))
                size[0] = top + 2


@piecewise_constant
@Routine
def nearest_spheres(
    space: Proximity,
    count: int,
    wanted: str,
    shapes: Shapes,
    spheres: CallerSpheres,
    origin: Point,
    limit: Number,
    found: Annotated[Array, Out("count", NEAREST_SIZE)],
) -> None:
    """Finds a sphere within the limit for each moving shape, any, or the nearest, in one lane."""
    precision, least = "rough" if wanted == "any" else "exact", stored("least", limit)
    with loop(0, count) as place:
        found[place][1] = -1

    def unless_far(hub: Index, growth: Scalar) -> AbstractContextManager[None]:
        about = stored("about", Nearest(least[0] + growth).numbers)
        with branch((least[0] > -FAR) & (growth >= 0)):
            search_spheres(space, "sphere", "rough", hub, shapes, spheres, origin, limit, about)
        return branch((least[0] > -FAR) & ((growth < 0) | (Nearest.of(about).number >= 0)))

    for place, shape, kind in moving_shapes(space, unless_far):
        found[place][0] = least[0]
        with branch(least[0] > -FAR):
            given = shape, shapes, spheres, origin, limit, found[place]
            search_spheres(space, kind, precision, *given)
        if wanted != "each":
            least[0] = found[place][0]


class Cloud:
    """The caller's spheres, against the shapes at one configuration."""

    def __init__(self, space: Proximity, world: World, shapes: Array, spheres: SphereTree) -> None:
        self._space, self._world, self._shapes, self._spheres = space, world, shapes, spheres
        self._origin, self._count = stored("origin", world.origin), len(moving_ids(space))

    def any_within(self, margin: Scalar, is_hit: Array) -> None:
        """As `queries.any_within`."""
        with branch(is_open := self._unless_empty(is_hit[0] <= 0)):
            found = self._search("any", margin, is_open)
            with loop(0, self._count) as place:
                is_hit[0] = Select(is_open & (Nearest.of(found[place]).number >= 0), 1, is_hit[0])

    def lower_bound(self, moving: Moving, floor: Scalar, limit: Scalar) -> Scalar:
        """Of a shape's distance, or the limit if that is less. It is for one lane."""
        best = stored("best", Nearest(limit).numbers)
        given = self._shapes, self._spheres, self._origin, stored("floor", [floor]), best
        with branch(self._unless_empty(sp.true)):
            search_spheres(self._space, moving.kind, "bound", moving.shape, *given)
        return best[0]

    def within(
        self, limit: Scalar, wanted: str = "each", where: Condition = sp.true
    ) -> Iterator[tuple[Moving, Scalar, Separation, Condition]]:
        """Each shape that has a sphere within the limit in any lane, the number of its nearest, the
        separation from the shape to that, and those lanes. It yields within the program's branches.

        If only the "nearest" is wanted, that comes last, and some farther ones may come before.
        """
        with branch(is_open := self._unless_empty(where)):
            found = self._search(wanted, limit, is_open)
            for moving in moving_shapes(self._space):
                nearest = Nearest.of(found[moving.place])
                with branch(is_near := let(is_open & (nearest.number >= 0))):
                    yield (
                        moving,
                        nearest.number,
                        self._separation(moving, nearest, is_near),
                        is_near,
                    )

    def _separation(self, moving: Moving, nearest: Nearest, where: Condition) -> Separation:
        own = self._space.placed(moving.kind, moving.shape, self._shapes)
        ball = Placed.sphere((nearest.centre - self._world.origin).bound(), nearest.radius)
        first, second = _in_order(ball, own)
        found = separation(self._space, first, second, let(Select(where, FAR, -FAR)), where)
        return found if first is own else found._replace(normal=-found.normal)

    def _unless_empty(self, where: Condition) -> Condition:
        return let(where & (self._spheres[0] > 0))

    def _search(self, wanted: str, limit: Scalar, where: Condition) -> Array:
        found = zeros("nearest", self._count, NEAREST_SIZE)
        given = self._origin, stored("limit", [sp.Min(let(limit), FAR, evaluate=False)]), found
        nearest_spheres.per_lane(
            where, self._space, self._count, wanted, self._shapes, self._spheres, *given
        )
        return found
