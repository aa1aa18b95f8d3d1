"""A shape against one prism of a height field: a closed form for spheres, or else GJK and EPA."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import sympy as sp

from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.geometry.choices import argmax
from kinegen.derive.geometry.convex_points import ConvexContact, LocalContact
from kinegen.derive.geometry.height_field_prisms import Prism
from kinegen.derive.geometry.hulls import Support
from kinegen.derive.geometry.points import normalized_or, select
from kinegen.derive.geometry.prisms import prism_touch, support_point
from kinegen.derive.geometry.shapes import PlacedShape
from kinegen.program.arrays import stored
from kinegen.program.operands import Condition, Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, note, unless
from kinegen.program.reductions import clipped

#: A sphere within this fraction of its radius from an edge is over the face. On a flat seam its
#: normal then has the derivative of a plane's, not that of an edge's.
_OVER_FACE = 2e-5


class Hit(NamedTuple):
    """Where a shape is nearest to a prism, or overlaps it least."""

    contact: LocalContact
    #: The features that GJK and EPA found.
    features: ConvexContact | None = None


def hit(prism: Prism, shape: PlacedShape, margin: Scalar, where: Condition) -> Iterator[Hit]:
    """Yields once, perhaps within a branch."""
    if shape.kind == "sphere":
        yield Hit(_sphere_contact(prism, shape.centre, shape.size[0], where))
    else:
        for touch in prism_touch(prism.clipping_order, prism.grid.lower[2], shape, margin, where):
            yield Hit(touch.deepest, touch)


def support(shape: PlacedShape, direction: Vector, where: Condition) -> Support:
    """The point of a shape that is farthest in a unit direction."""
    if shape.kind == "sphere":
        return Support((shape.centre + direction * shape.size[0]).bound(), 0)
    return support_point(shape, direction, where)


def _sphere_contact(prism: Prism, centre: Vector, radius: Scalar, where: Condition) -> LocalContact:
    note("A centre above the prism is nearest to its top.")
    offset = _from_edges(prism.corners, prism.edges, centre)
    is_over_face = prism.covers(prism.top.foot(centre), _OVER_FACE * radius)
    n = select(is_over_face, prism.normal, normalized_or(prism.normal, offset, radius))
    found = stored("nearest", [Select(is_over_face, prism.top.height(centre), n.dot(offset)), *n])
    with unless(~where | (centre[2] > prism.highest), is_rare=True):
        note("A lower one is nearest to a wall or the bottom, or is inside.")
        is_low, *nearest = _below_top(prism, centre, radius)
        found.write(select(is_low, nearest, found))
    distance, n = let(found[0] - radius), Vector(found[1:])
    return LocalContact(distance, (centre - n * (radius + distance / 2)).bound(), n)


def _below_top(prism: Prism, centre: Vector, radius: Scalar) -> list[Scalar]:
    """Whether a point is lower than the top is at its nearest; its distance, and the normal."""

    def flat(v: Vector) -> Vector:
        return Vector((v[0], v[1], 0))

    is_within, below = prism.covers(centre), let(prism.grid.lower[2] - centre[2])
    aside = _from_edges([*map(flat, prism.corners)], [*map(flat, prism.edges)], flat(centre))
    is_low = let(prism.top.height(centre - select(is_within, Vector(), aside)) < 0)
    offset = aside - Vector.unit(2) * sp.Max(below, 0)
    beside = normalized_or(prism.normal, offset, radius)

    separation, face = argmax([prism.top.height(centre), below, *prism.outside(centre)])
    n = face.vector([prism.normal, -Vector.unit(2), *prism.walls])
    return [is_low, *select(is_within, [separation, *n], [beside.dot(offset), *beside])]


def _from_edges(corners: Sequence[Vector], edges: Sequence[Vector], point: Vector) -> Vector:
    """The offset of a point from the nearest point on a triangle's edges."""
    offsets = []
    for corner, edge in zip(corners, edges, strict=True):
        from_corner = (point - corner).bound()
        fraction = clipped(let(from_corner.dot(edge)) / let(edge.dot(edge)), 0, 1)
        offsets.append((from_corner - edge * fraction).bound())
    return argmax(-offset.dot(offset) for offset in offsets)[1].vector(offsets)
