"""Culls pairs by bounding volumes: spheres about bodies, about shapes, and then oriented boxes.

Each test gives a condition for each lane, and the next is skipped if no lane passes.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import sympy as sp

from kinegen.derive.algebra.spatial import Pose
from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.geometry.shapes import PlacedShape
from kinegen.derive.soft.contact_pairs import ContactPairs, has_plane
from kinegen.model.soft.scene import ContactPair, Geom, ShapeKind
from kinegen.program.arrays import Array, Table, scratch
from kinegen.program.operands import Condition, Index, Scalar
from kinegen.program.recorder import branch, let, loop, note


def reach(pair: ContactPair) -> float:
    """The distance below which a pair has contacts."""
    return pair.margin + pair.gap


class Near(NamedTuple):
    """A pair or a body pair, and the lanes in which it may touch."""

    number: Index
    lanes: Condition
    #: The normal of its first shape, if that is a plane.
    normal: Vector | None


class _Sphere(NamedTuple):
    body: int
    centre: list[float]
    radius: float


class BoundingSpheres:
    """A sphere about each shape, and about the shapes on either side of each body pair.

    That of a plane is its origin.
    """

    def __init__(self, pairs: ContactPairs, poses: Array) -> None:
        self._pairs = pairs
        sides = [
            frozenset(pairs.shape_ids[geom] for geom in side)
            for own in pairs.body_pairs
            for side in zip(*((pair.first, pair.second) for pair in own), strict=True)
        ]
        # The sphere about one shape has that shape's id.
        held = dict.fromkeys([*(frozenset([i]) for i in pairs.shape_ids.values()), *sides])
        numbers, spheres = {ids: n for n, ids in enumerate(held)}, [*map(self._sphere, held)]
        ends = [numbers[side] for side in sides]
        self._body_spheres = Table("body_spheres", "Of each body pair.", ends, noun="sphere")
        of_bodies = [
            _limit(own, spheres[a].radius + spheres[b].radius)
            for own, a, b in zip(pairs.body_pairs, ends[::2], ends[1::2], strict=True)
        ]
        of_shapes = [_limit([pair], pair.first.radius + pair.second.radius) for pair in pairs.pairs]
        summary = (
            "The squared distance of the centres, or height over a plane, up to which {} touch."
        )
        self._body_limit = Table("body_pair_limit", summary.format("bodies"), of_bodies)
        self._limit = Table("pair_limit", summary.format("shapes"), of_shapes)

        body = Table("sphere_body", "Of each sphere.", [x.body for x in spheres], noun="body")
        centre = Table("sphere_centre", "In its body.", [x.centre for x in spheres])
        self._poses, self._centres = poses, scratch("centres", len(spheres), 3)
        note("The centre of each bounding sphere.")
        with loop(0, len(spheres)) as i:
            self._centres[i].write(Pose.of(poses[body[i]]).point(Vector(centre[i])))

    def near_body_pairs(self, kind: Index) -> Iterator[Near]:
        """In loops of the program: each of a kind that is near in any lane."""
        pairs, spheres = self._pairs, self._body_spheres
        planes = [sum(has_plane(own[0]) for own in each) for each in pairs.kinds.values()]
        first = Table("first_body_pair", "Of each kind.", pairs.first_body_pair, noun="first")
        plane_count = Table("plane_pairs", "How many of those have a plane.", planes, noun="count")
        middle = first[kind] + plane_count[kind]
        if any(planes):
            with loop(first[kind], middle) as i:
                normal = pairs.placed("plane", spheres[2 * i], self._poses).axis
                yield from self._if_near(Near(i, sp.true, normal), spheres, self._body_limit)
        if sum(planes) < len(pairs.body_pairs):
            with loop(middle, first[kind + 1]) as i:
                yield from self._if_near(Near(i, sp.true, None), spheres, self._body_limit)

    def near_pairs(self, body_pair: Near) -> Iterator[Near]:
        """The same for the pairs of shapes of a body pair."""
        first = Table("first_pair", "Of each body pair.", self._pairs.first_pair, noun="pair")
        with loop(first[body_pair.number], first[body_pair.number + 1]) as i:
            yield from self._if_near(
                body_pair._replace(number=i), self._pairs.shapes_of, self._limit
            )

    def _if_near(self, pair: Near, spheres: Table, limits: Table) -> Iterator[Near]:
        a, b = (Vector(self._centres[spheres[2 * pair.number + n]]) for n in (0, 1))
        d = (b - a).bound()
        is_near = let(pair.lanes & (let((pair.normal or d).dot(d)) <= limits[pair.number]))
        with branch(is_near):
            yield pair._replace(lanes=is_near)

    def _sphere(self, ids: frozenset[int]) -> _Sphere:
        geoms = [self._pairs.shapes.geoms[i] for i in ids]
        centres = np.array([self._pairs.frames[geom].offset[:3, 3] for geom in geoms])
        radii = np.array([[geom.radius] for geom in geoms])
        middle = ((centres - radii).min(axis=0) + (centres + radii).max(axis=0)) / 2
        centre = middle if len(geoms) > 1 else centres[0]
        radius = (np.linalg.norm(centres - centre, axis=1) + radii[:, 0]).max()
        return _Sphere(self._pairs.carrier(geoms[0]), centre.tolist(), float(radius))


def _limit(pairs: Sequence[ContactPair], radii: float) -> float:
    distance = max(map(reach, pairs)) + radii
    return distance if has_plane(pairs[0]) else max(distance, 0) ** 2


def has_box_test(first: ShapeKind, second: ShapeKind) -> bool:
    """Whether the narrow phase costs much more than a test of oriented boxes."""
    if first in ("plane", "sphere"):
        return second == "hull" or (first, second) == ("sphere", "ellipsoid")
    # That of two boxes starts with the same test.
    return first != "height_field" and (first, second) not in [("capsule",) * 2, ("box",) * 2]


def boxes_are_apart(a: PlacedShape, b: PlacedShape, distance: Scalar) -> Condition:
    """Whether a face's normal separates the boxes about two shapes by more than the distance."""
    note("Test their bounding boxes.")
    summary = "The centre and the half sizes of the box about each shape, in its frame."
    boxes = Table("shape_box", summary, [*map(_box, a.shapes.geoms)])
    centre_a, centre_b = (
        x.pose.point(Vector(boxes[x.number][:3])) if x.kind == "hull" else x.centre for x in (a, b)
    )
    half_a, half_b = (Vector(boxes[x.number][3:]) for x in (a, b))
    d, R = (centre_b - centre_a).bound(), a.pose.R.T.times(b.pose.R).bound()
    if a.kind == "plane":
        return let(let(a.axis.dot(d) - _extent(R.rows[2], half_b)) > distance)
    are_apart = sp.false
    for axes, own, other_axes, other in (
        (a.pose.R, half_a, R, half_b),
        (b.pose.R, half_b, R.T, half_a),
    ):
        for i in range(3):
            separation = sp.Abs(let(axes.column(i).dot(d))) - own[i]
            are_apart |= let(let(separation - _extent(other_axes.rows[i], other)) > distance)
    return let(are_apart)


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
