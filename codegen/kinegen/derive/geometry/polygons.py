"""Clips a convex polygon, and chooses four of its corners, for one lane at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace

import sympy as sp

from kinegen.derive.algebra.vectors import Vector
from kinegen.program.arrays import Array, scratch, stored
from kinegen.program.iteration import iterate, until
from kinegen.program.operands import Condition, Index, Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import as_index, branch, broadcast, let, loop, note, round_off
from kinegen_runtime.package.abi import Status

CORNER_SIZE = 11
#: Squared areas that differ by less than this fraction are equal, as many of a regular polygon are.
_TIE = 1e-9
#: The area grows at each step, so a walk ends long before this.
_LONGEST_WALK = 2**20


@dataclass(frozen=True)
class Corner:
    """A corner remembers how clipping made it, for its derivative."""

    point: Vector
    #: The edge that was cut, and the normal of the plane that cut it. Both are zero if none was.
    edge: Vector = field(default_factory=Vector)
    plane: Vector = field(default_factory=Vector)
    #: Whether that edge, and whether the edge to the next corner, lies in a plane: 1 or 0.
    is_on_two_planes: Scalar = 0
    leads_along_plane: Scalar = 0

    @staticmethod
    def of(entries: Iterable[Scalar]) -> Corner:
        x = list(entries)
        return Corner(Vector(x[:3]), Vector(x[3:6]), Vector(x[6:9]), x[9], x[10])

    def __iter__(self) -> Iterator[Scalar]:
        yield from (*self.point, *self.edge, *self.plane)
        yield from (self.is_on_two_planes, self.leads_along_plane)


class Polygon:
    """A convex polygon, or a segment."""

    def __init__(self, capacity: int) -> None:
        self._rows, self.count = scratch("polygon", capacity, CORNER_SIZE), stored("count", [0])

    @property
    def size(self) -> Index:
        return as_index(self.count[0], len(self._rows))

    def __getitem__(self, k: Scalar) -> Corner:
        """The corner k, which may have gone around once."""
        k, count = let(k), self.count[0]
        return Corner.of(self._row(Select(k < count, k, k - count)))

    def _row(self, k: Scalar) -> Array:
        row: Array = self._rows[as_index(k, len(self._rows) - 1)]
        return row

    def append(self, corner: Corner) -> None:
        self._row(self.count[0]).write(corner)
        self.count.add_at(0, 1)

    def clip(self, origin: Vector, inward: Vector, resolution: Scalar) -> None:
        """Keep the part on the inner side of a plane (Sutherland and Hodgman).

        A corner within `resolution` of the plane is on it, so that no corner is doubled.
        """
        kept, count = Polygon(len(self._rows)), self.count[0]
        with loop(0, self.size) as k:
            start, end, after = (self[broadcast(k) + step] for step in range(3))
            h0, h1, h2 = (let(inward.dot(x.point - origin)) for x in (start, end, after))
            is_edge = (count > 2) | (broadcast(k) < count - 1)
            leaves = let((h0 > resolution) & (h1 < -resolution))
            with branch(is_edge & (leaves | (h1 > resolution) & (h0 < -resolution))):
                edge, is_along = (end.point - start.point).bound(), start.leads_along_plane
                point = start.point + edge * (h0 / (h0 - h1))
                kept.append(Corner(point, edge, inward, is_along, Select(leaves, 1, is_along)))
            with branch(h1 >= -resolution):
                is_last = (h1 <= resolution) & (h2 < -resolution)
                is_along = Select(is_last, 1, end.leads_along_plane)
                kept.append(replace(end, leads_along_plane=is_along))
        with loop(0, kept.size) as k:
            self._rows[k].write(kept._rows[k])
        self.count[0] = kept.count[0]

    def keep(self, condition: Callable[[Vector], Condition]) -> None:
        size = self.size
        self.count[0] = 0
        with loop(0, size) as k:
            corner = Corner.of(self._rows[k])
            with branch(condition(corner.point)):
                self.append(corner)


def quadrilateral(corner: Callable[[Scalar], Vector], count: Scalar, anchors: Index) -> Array:
    """The places of four corners that span a large area, by MuJoCo's greedy walk around a polygon.

    For each of the first corners as the anchor a, it advances d while the area grows, and after
    each such step c and then b.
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
