"""The lengths and Jacobians of spatial tendons: many in loops over tables, or one unrolled.

A straight piece from p along the unit vector u has the line w = (p × u, u). Its length changes at
w · (v₁ - v₀), for the spatial velocities of the bodies at its ends, so each axis S between those
adds ±S · w to the Jacobian. Sliding a tangent point along the path changes no length, so it counts
as fixed in the obstacle.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Annotated, NamedTuple

import numpy as np

from kinegen.derive.algebra.spatial import Force, Pose
from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.items.states import Row
from kinegen.derive.items.wrapping import Passage, straight, wrapped
from kinegen.derive.joints.base import Values
from kinegen.derive.tree.bodies import BodyFrame
from kinegen.derive.tree.configuration import Configuration
from kinegen.derive.tree.signatures import Positions
from kinegen.derive.tree.tables import flat_pose
from kinegen.derive.tree.tree import Tree
from kinegen.derive.tree.world import World
from kinegen.model.items.tendons import Segment, TendonPath, WrapKind
from kinegen.program.arrays import Array, Table
from kinegen.program.operands import Scalar, constant
from kinegen.program.recorder import let, loop, note
from kinegen.program.routine import Out, Routine

#: How a segment wraps. It is None for a straight one.
Kind = tuple[WrapKind, Passage] | None


class BodySegment(NamedTuple):
    """A segment in terms of the tree's bodies."""

    kind: Kind
    #: Those of the start, the end, any side point, and any obstacle.
    bodies: list[int]
    #: Each point in its body, and then any obstacle's radius and its pose in its body.
    numbers: list[float]
    weight: float

    @staticmethod
    def of(tree: Tree, segment: Segment) -> BodySegment:
        points = [tree.fixed_in(*segment.start), tree.fixed_in(*segment.end)]
        if not (obstacle := segment.obstacle):
            return BodySegment(None, [x.body for x in points], _positions(points), segment.weight)
        frame, side = (
            tree.fixed_in(*obstacle.frame),
            obstacle.side and tree.fixed_in(*obstacle.side),
        )
        passage = _passage(frame, obstacle.radius, side)
        points += [side] if side and passage != "through" else []
        bodies = [x.body for x in (*points, frame)]
        numbers = [*_positions(points), obstacle.radius, *flat_pose(frame)]
        return BodySegment((obstacle.kind, passage), bodies, numbers, segment.weight)

    @property
    def constant_length(self) -> float | None:
        """That of a straight segment within one body."""
        if self.kind or self.bodies[0] != self.bodies[1]:
            return None
        return math.dist(self.numbers[:3], self.numbers[3:])

    def crossings(self, tree: Tree) -> Iterator[list[tuple[int, float]]]:
        """For each straight piece: the bodies whose joints it crosses, each with ±weight."""
        start, end, *others = self.bodies
        for ends in pairwise([start, *others[-1:], end]):
            a, b = (set(tree.path(body)) for body in ends)
            yield [(i, self.weight if i in b else -self.weight) for i in sorted(a ^ b)]


def _positions(points: list[BodyFrame]) -> list[float]:
    return [x for point in points for x in point.offset[:3, 3].tolist()]


def _passage(obstacle: BodyFrame, radius: float, side: BodyFrame | None) -> Passage:
    if side is None:
        return "shorter"
    if side.body != obstacle.body:
        return "side_or_through"
    return "through" if math.dist(side.offset[:3, 3], obstacle.offset[:3, 3]) < radius else "side"


def _lines(kind: Kind, poses: Sequence[Pose], numbers: Values) -> tuple[Scalar, list[Force]]:
    """A segment's length and the line of each straight piece, from the poses of its bodies."""
    count = len(poses) - bool(kind)
    points = [poses[n].point(Vector(numbers[3 * n : 3 * n + 3])) for n in range(count)]
    if kind:
        radius, *offset = map(let, numbers[3 * count :])
        length, *tangents = wrapped(
            *kind, poses[-1].then(Pose.of(offset).transform), radius, points
        )
    else:
        length, *tangents = straight(*points)[:2]
    return length, [Force(p.cross(u), u).bound() for p, u in zip(points, tangents, strict=False)]


def segment_lines(world: World, segment: Segment) -> list[Force]:
    """The line of each straight piece, from its start."""
    own = BodySegment.of(world.tree, segment)
    return _lines(own.kind, [*map(world.pose, own.bodies)], own.numbers)[1]


def unrolled_tendon(at: Configuration, path: TendonPath) -> tuple[Scalar, Row]:
    """The length and the Jacobian, as straight code that a `Tangent` can differentiate."""
    tree, length = at.tree, let(0)
    J: dict[int, Scalar] = dict.fromkeys(path.coordinates, 0)
    for segment in (BodySegment.of(tree, segment) for segment in path.segments):
        if segment.constant_length is not None:
            length += constant(segment.weight * segment.constant_length)
            continue
        own, lines = _lines(segment.kind, [*map(at.pose, segment.bodies)], segment.numbers)
        length += constant(segment.weight) * own
        for line, crossed in zip(lines, segment.crossings(tree), strict=True):
            for i, weight in crossed:
                for k, S in zip(tree.bodies[i].coordinates, at.axes(i), strict=True):
                    J[k] += constant(weight) * let(S.dot(line.about(at.pose(i).p).bound()))
    gear = constant(path.gear)
    return let(gear * length), Row({k: let(gear * entry) for k, entry in J.items()})


class _SegmentTables:
    """The segments of one kind, each with the number of its tendon."""

    def __init__(
        self,
        tree: Tree,
        name: str,
        segments: Sequence[tuple[int, BodySegment]],
        entry: Callable[[int, int], int],
    ) -> None:
        """`entry` gives the place in the Jacobians of a tendon's coordinate."""
        first, coordinate = tree.tables.first_column, tree.tables.coordinate
        pieces = [
            [
                (j, entry(tendon, coordinate[j]), weight)
                for i, weight in crossed
                for j in range(first[i], first[i + 1])
            ]
            for tendon, segment in segments
            for crossed in segment.crossings(tree)
        ]
        columns, entries, factors = np.reshape([x for piece in pieces for x in piece], (-1, 3)).T
        self.count, self.body_count = len(segments), len(segments[0][1].bodies)

        def table(part: str, summary: str, values: object, noun: str = "") -> Table:
            return Table(f"{name}_{part}", summary, np.array(values), noun=noun)

        self.tendon = table("tendon", "Of each segment.", [n for n, _ in segments], "tendon")
        bodies = [i for _, segment in segments for i in segment.bodies]
        self.bodies = table("bodies", "Of each segment's points and obstacle.", bodies, "body")
        self.numbers = table(
            "numbers",
            "Each segment's weight, its points, and its obstacle's radius and pose.",
            [[segment.weight, *segment.numbers] for _, segment in segments],
        )
        starts = [0, *accumulate(map(len, pieces))]
        self.first = table("first", "Where each straight piece's terms start.", starts, "term")
        self.column = table("column", "The axis of each term of the Jacobians.", columns, "column")
        self.entry = table("entry", "The entry to which each term adds.", entries, "entry")
        self.factor = table("factor", "Each term's weight and sign.", factors)


class TendonTables:
    """Some tendons, without their gears. Their Jacobians are stored by rows, without zeros."""

    def __init__(self, tree: Tree, label: str, paths: Sequence[TendonPath]) -> None:
        self.tree, self.paths = tree, paths
        self.settings, self.programs = tree.settings, tree.programs
        self.row_starts = [0, *accumulate(len(path.coordinates) for path in paths)]
        self.sizes = tree.sizes | {"tendons": len(paths), "tendon_entries": self.row_starts[-1]}
        fixed = np.zeros(len(paths))
        by_kind: dict[Kind, list[tuple[int, BodySegment]]] = defaultdict(list)
        for n, path in enumerate(paths):
            for segment in (BodySegment.of(tree, segment) for segment in path.segments):
                if segment.constant_length is None:
                    by_kind[segment.kind].append((n, segment))
                else:
                    fixed[n] += segment.weight * segment.constant_length
        self.fixed = Table(f"{label}_fixed_length", "Of each tendon, within single bodies.", fixed)
        self.groups = {
            kind: _SegmentTables(tree, "_".join([label, *(kind or ["straight"])]), own, self.entry)
            for kind, own in by_kind.items()
        }

    def entry(self, tendon: int, coordinate: int) -> int:
        return self.row_starts[tendon] + self.paths[tendon].coordinates.index(coordinate)


@Routine
def measure_tendons(
    tendons: TendonTables,
    label: str,
    q: Positions,
    lengths: Annotated[Array, Out("tendons")],
    J: Annotated[Array, Out("tendon_entries")],
) -> None:
    """The length of each spatial tendon, and the entries of its Jacobian."""
    world = World(tendons.tree, q)
    with loop(0, len(lengths)) as n:
        lengths[n] = tendons.fixed[n]
    J.clear()
    for kind, group in tendons.groups.items():
        note(f"Each segment around a {kind[0]}: {kind[1]}." if kind else "Each straight segment.")
        with loop(0, group.count) as s:
            bodies = (group.bodies[group.body_count * s + n] for n in range(group.body_count))
            weight, *numbers = group.numbers[s]
            length, lines = _lines(kind, [*map(world.pose, bodies)], numbers)
            lengths.add_at(group.tendon[s], weight * length)
            for n, line in enumerate(lines if len(group.factor.values) else ()):
                piece = len(lines) * s + n
                with loop(group.first[piece], group.first[piece + 1]) as term:
                    power = let(world.S(group.column[term]).dot(line))
                    J.add_at(group.entry[term], group.factor[term] * power)
