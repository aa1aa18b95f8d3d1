"""Culls pairs by bounding volumes: spheres about bodies, about shapes, and then oriented boxes.

Each test gives a condition for each lane, and the next is skipped if no lane passes.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import sympy as sp

from kinegen.derive.algebra.spatial import Pose
from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.geometry.shapes import PlacedShape
from kinegen.derive.soft.contact_pairs import ContactPairs
from kinegen.model.soft.scene import ContactPair, Geom, ShapeKind
from kinegen.program.arrays import Array, Table, scratch
from kinegen.program.operands import Condition, Index, Scalar
from kinegen.program.recorder import let, loop, note, unless, when


def reach(pair: ContactPair) -> float:
    """The distance below which a pair has contacts."""
    return pair.margin + pair.gap


class BoundingSpheres:
    """A sphere about each shape, and about the shapes on either side of each body pair."""

    def __init__(self, pairs: ContactPairs, poses: Array) -> None:
        self._pairs = pairs
        #: By the shapes that it holds: each sphere's number. That of one shape is the shape's id.
        numbers = {frozenset([geom]): i for geom, i in pairs.shape_ids.items()}
        spheres = [self._sphere([geom]) for geom in pairs.shape_ids]
        ends, limits = [], []
        for own in pairs.body_pairs:
            for side in [pair.first for pair in own], [pair.second for pair in own]:
                ends.append(numbers.setdefault(frozenset(side), len(numbers)))
                if len(numbers) > len(spheres):
                    spheres.append(self._sphere(side))
            limits.append(max(map(reach, own)) + sum(spheres[n][2] for n in ends[-2:]))
        summary = "The distance of the centres up to which each {} may touch."
        self._body_spheres = Table("body_spheres", "Of each body pair.", ends, noun="sphere")
        self._body_limit = Table("body_pair_limit", summary.format("body pair"), limits)
        limits = [reach(pair) + pair.first.radius + pair.second.radius for pair in pairs.pairs]
        self._limit = Table("pair_limit", summary.format("pair"), limits)

        body = Table("sphere_body", "Of each sphere.", [s[0] for s in spheres], noun="body")
        centre = Table("sphere_centre", "In its body.", [s[1] for s in spheres])
        self._centres = scratch("centres", len(spheres), 3)
        note("The centre of each bounding sphere.")
        with loop(0, len(spheres)) as i:
            self._centres[i].write(Pose.of(poses[body[i]]).point(Vector(centre[i])))

        firsts = [own[0].first for own in pairs.body_pairs]
        planes = list(dict.fromkeys(geom for geom in firsts if geom.kind == "plane"))
        of_each = [planes.index(geom) if geom.kind == "plane" else -1 for geom in firsts]
        self._plane = Table("plane_of", "Each body pair's plane, or -1.", of_each, noun="plane")
        self._normals = scratch("normals", len(planes), 3)
        for normal, plane in zip(self._normals, planes, strict=True):
            frame = pairs.frames[plane]
            normal.write(Pose.of(poses[frame.body]).R @ Vector(frame.offset[:3, 2]))

    def near_body_pairs(self, start: Index, stop: Index) -> Iterator[tuple[Index, Condition]]:
        """In a loop of the program: each in a range that is near in some lanes, and those lanes."""
        with loop(start, stop) as i:
            is_far = self._are_apart(i, self._body_spheres, self._body_limit, i)
            with unless(is_far):
                yield i, let(~is_far)

    def near_pairs(self, body_pair: Index, is_near: Condition) -> Iterator[tuple[Index, Condition]]:
        """The same for the pairs of shapes of a body pair."""
        first = Table("first_pair", "Of each body pair.", self._pairs.first_pair, noun="pair")
        with loop(first[body_pair], first[body_pair + 1]) as i:
            is_far = self._are_apart(body_pair, self._pairs.shapes_of, self._limit, i)
            with unless(is_far := let(is_far | ~is_near)):
                yield i, let(~is_far)

    def _are_apart(self, body_pair: Index, spheres: Table, limit: Table, i: Index) -> Condition:
        a, b = (Vector(self._centres[spheres[2 * i + n]]) for n in (0, 1))
        d, plane = (b - a).bound(), self._plane[body_pair]

        def above_plane() -> Scalar:
            return Vector(self._normals[plane]).dot(d) - limit[i]

        def outside_sphere() -> Scalar:
            return d.dot(d) - limit[i] ** 2

        is_plane = self._plane.values >= 0
        if is_plane.all() or not is_plane.any():
            return let(let(above_plane() if is_plane[0] else outside_sphere()) > 0)
        excess = scratch("excess", 1)
        with when(plane, ">=", 0):
            excess[0] = above_plane()
        with when(plane, "<", 0):
            excess[0] = outside_sphere()
        return let(excess[0] > 0)

    def _sphere(self, geoms: Sequence[Geom]) -> tuple[int, list[float], float]:
        """The body, the centre in that, and the radius of a sphere about some shapes."""
        geoms = list(dict.fromkeys(geoms))
        centres = np.array([self._pairs.frames[geom].offset[:3, 3] for geom in geoms])
        radii = np.array([[geom.radius] for geom in geoms])
        if len(geoms) == 1:
            return self._pairs.body(geoms[0]), centres[0].tolist(), geoms[0].radius
        centre = ((centres - radii).min(axis=0) + (centres + radii).max(axis=0)) / 2
        radius = (np.linalg.norm(centres - centre, axis=1) + radii[:, 0]).max()
        return self._pairs.body(geoms[0]), centre.tolist(), float(radius)


def has_box_test(first: ShapeKind, second: ShapeKind) -> bool:
    """Whether the narrow phase costs much more than a test of oriented boxes."""
    if first in ("plane", "sphere"):
        return second == "hull" or (first, second) == ("sphere", "ellipsoid")
    return first != "height_field" and (first, second) not in [("capsule",) * 2, ("box",) * 2]


class BoundingBoxes:
    """A box about each shape, along the axes of its frame."""

    def __init__(self, geoms: Sequence[Geom]) -> None:
        self._geoms = geoms

    @cached_property
    def _table(self) -> Table:
        summary = "The centre and the half sizes of the box about each shape."
        return Table("shape_box", summary, [*map(_box, self._geoms)])

    def are_apart(self, a: PlacedShape, b: PlacedShape, distance: Scalar) -> Condition:
        """Whether the normal of a face of either box separates them by more than the distance."""
        note("Test their bounding boxes.")
        (centre_a, half_a), (centre_b, half_b) = (self._placed(shape) for shape in (a, b))
        d, R = (centre_b - centre_a).bound(), a.pose.R.T.times(b.pose.R).bound()
        if a.kind == "plane":
            return let(let(a.axis.dot(d) - _extent(R.rows[2], half_b)) > distance)
        are_apart = sp.false
        for axes, own, other, other_half in (
            (a.pose.R, half_a, R, half_b),
            (b.pose.R, half_b, R.T, half_a),
        ):
            for i in range(3):
                gap = sp.Abs(let(axes.column(i).dot(d))) - own[i]
                are_apart |= let(let(gap - _extent(other.rows[i], other_half)) > distance)
        return let(are_apart)

    def _placed(self, shape: PlacedShape) -> tuple[Vector, Vector]:
        box = self._table[shape.number]
        centre = shape.pose.point(Vector(box[:3])) if shape.kind == "hull" else shape.centre
        return centre, Vector(box[3:])


def _extent(direction: Vector, half_sizes: Vector) -> Scalar:
    """How far a box extends along a direction that is given in its axes."""
    return Vector(map(sp.Abs, direction)).dot(half_sizes)


def _box(geom: Geom) -> list[float]:
    if geom.kind == "hull":
        lower, upper = np.min(geom.vertices, axis=0), np.max(geom.vertices, axis=0)
        return [*(lower + upper) / 2, *(upper - lower) / 2]
    r, half_length, _ = geom.size
    heights = {"sphere": r, "capsule": r + half_length, "cylinder": half_length}
    return [0, 0, 0, *((r, r, heights[geom.kind]) if geom.kind in heights else geom.size)]
