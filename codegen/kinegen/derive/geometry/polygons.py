"""Clips a convex polygon, and chooses four of its corners, for one lane at a time."""

from __future__ import annotations

from collections.abc import Callable

import sympy as sp

from kinegen.derive.algebra.vectors import Vector
from kinegen.program.arrays import Array, scratch, stored
from kinegen.program.iteration import iterate, until
from kinegen.program.operands import Condition, Index, Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import as_index, branch, broadcast, let, loop, note, round_off
from kinegen_runtime.package.abi import Status

#: A corner is its position; the edge that was cut to make it and the normal of the plane that cut
#: it; whether that edge lay in an earlier plane; and whether its own next edge lies in a plane.
CORNER_SIZE = 11
#: Squared areas that differ by less than this fraction are equal, as many of a regular polygon are.
_TIE = 1e-9
#: The area grows at each step, so a walk ends long before this.
_LONGEST_WALK = 2**20


class Polygon:
    """A convex polygon, or a segment, whose corners remember how clipping made them."""

    def __init__(self, capacity: int) -> None:
        self.corners, self.count = scratch("polygon", capacity, CORNER_SIZE), stored("count", [0])

    @property
    def size(self) -> Index:
        return as_index(self.count[0], len(self.corners))

    def __getitem__(self, k: Scalar) -> Array:
        """The corner k, for a real number k from -count to 2 count."""
        count = self.count[0]
        k = Select(k < 0, k + count, Select(k < count, k, k - count))
        corner: Array = self.corners[as_index(k, len(self.corners) - 1)]
        return corner

    def append(self, *entries: Scalar) -> None:
        row = [*entries, *[0] * (CORNER_SIZE - len(entries))]
        self.corners[as_index(self.count[0], len(self.corners) - 1)].write(row)
        self.count.add_at(0, 1)

    def clip(self, origin: Vector, inward: Vector, resolution: Scalar) -> None:
        """Keep the part on the inner side of a plane (Sutherland and Hodgman).

        A corner within `resolution` of the plane is on it, so that no corner is doubled.
        """

        def height(corner: Array) -> Scalar:
            return let(inward.dot(Vector(corner[:3]) - origin))

        kept, count = Polygon(len(self.corners)), self.count[0]
        with loop(0, self.size) as k:
            start, end = self.corners[k], self[broadcast(k) + 1]
            h0, h1 = height(start), height(end)
            is_edge = (count > 2) | (broadcast(k) < count - 1)
            leaves, enters = (
                (h0 > resolution) & (h1 < -resolution),
                (h1 > resolution) & (h0 < -resolution),
            )
            with branch(is_edge & (leaves | enters)):
                edge = (Vector(end[:3]) - Vector(start[:3])).bound()
                point = Vector(start[:3]) + edge * (h0 / (h0 - h1))
                kept.append(*point, *edge, *inward, start[10], Select(leaves, 1, start[10]))
            with branch(h1 >= -resolution):
                is_last = (h1 <= resolution) & (height(self[broadcast(k) + 2]) < -resolution)
                kept.append(*end[:10], Select(is_last, 1, end[10]))
        with loop(0, kept.size) as k:
            self.corners[k].write(kept.corners[k])
        self.count[0] = kept.count[0]

    def keep(self, condition: Callable[[Vector], Condition]) -> None:
        size = self.size
        self.count[0] = 0
        with loop(0, size) as k, branch(condition(Vector(self.corners[k][:3]))):
            self.append(*self.corners[k])


def quadrilateral(corner: Callable[[Scalar], Vector], count: Scalar, anchors: Index) -> Array:
    """The places of four corners that span a large area, by MuJoCo's greedy walk around a polygon.

    For each of the first corners as the anchor a, it advances d while the area grows, and after
    each such step c and then b. `corner` must take places up to twice the count.
    """
    note("Of more than four corners, choose four that span a large area.")
    chosen, walk = stored("chosen", range(4)), stored("walk", range(4))

    def squared_area(places: list[Scalar]) -> Scalar:
        a, b, c, d = map(corner, places)
        twice = (c - a).cross(d - b).bound()
        return let(twice.dot(twice))

    def following(place: Scalar) -> Scalar:
        return let(Select(place + 1 < count, place + 1, 0))

    with branch(count > 4):
        best, moving = stored("area", [squared_area(list(walk))]), scratch("moving", 1)
        with loop(0, anchors) as anchor:
            walk[0], moving[0] = broadcast(anchor), 3
            is_caught = sp.true
            for k in range(1, 4):  # A corner that the one before it has reached moves on.
                is_caught = let(is_caught & sp.Eq(walk[k], walk[k - 1]))
                walk[k] = Select(is_caught, following(walk[k]), walk[k])
            with iterate(_LONGEST_WALK, Status.OK):
                places, k = list(walk), moving[0]
                ahead = [let(Select(sp.Eq(k, n), following(x), x)) for n, x in enumerate(places)]
                area = squared_area(ahead)
                grows = let(area > best[0] * (1 + _TIE + round_off()))
                until(~grows & sp.Eq(k, 3))
                with branch(grows):
                    best[0] = area
                    walk.write(ahead)
                    chosen.write(ahead)
                moving[0] = Select(grows, Select(k > 2, 2, k), Select(k > 1, 1, 3))
    return chosen
