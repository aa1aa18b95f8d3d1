"""The contact point of a sphere with a box, or with a cylinder, whose section is a rectangle."""

from __future__ import annotations

from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.geometry.choices import argmax
from kinegen.derive.geometry.points import ContactPoint, absolute, normalized_or, sphere_contact
from kinegen.derive.geometry.shapes import PlacedShape
from kinegen.program.operands import Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let
from kinegen.program.reductions import clipped


def beyond_box(point: Vector, size: Vector) -> Vector:
    """A point's offset from the nearest point of a box, in any dimension."""
    parts = zip(point, size, strict=True)
    return Vector(x - clipped(x, -half, half) for x, half in parts).bound()


def signed_distance(point: Vector, size: Vector, scale: Scalar) -> tuple[Scalar, Vector]:
    """That of a point from a box, and the direction in which it falls.

    A point inside, or within round-off relative to `scale`, takes the normal of the nearest face.
    """
    height, face = argmax(absolute(point) - size)
    inward = face.vector(
        [Select(x > 0, -1, 1) if k == i else 0 for k, x in enumerate(point)]
        for i, _ in enumerate(point)
    )
    offset = -beyond_box(point, size)
    inward = normalized_or(inward, offset, scale)
    return let(Select(height <= 0, height, let(inward.dot(offset)))), inward


def sphere_box(sphere: PlacedShape, box: PlacedShape, margin: Scalar) -> list[ContactPoint]:
    centre, radius = (box.pose.R.T @ (sphere.centre - box.centre)).bound(), sphere.size[0]
    height, inward = signed_distance(centre, box.size, radius)
    return [sphere_contact(sphere.centre, radius, height, box.pose.R @ inward)]


def sphere_cylinder(sphere: PlacedShape, shape: PlacedShape, margin: Scalar) -> list[ContactPoint]:
    """In the plane through the cylinder's axis and the sphere's centre."""
    (x, y, z), radius = (shape.pose.R.T @ (sphere.centre - shape.centre)).bound(), sphere.size[0]
    out = normalized_or(Vector.unit(0), Vector((x, y, 0)), shape.size[0])
    centre = Vector((out[0] * x + out[1] * y, z)).bound()
    height, (radial, axial) = signed_distance(centre, Vector(shape.size.entries[:2]), radius)
    inward = out * radial + Vector.unit(2) * axial
    return [sphere_contact(sphere.centre, radius, height, shape.pose.R @ inward)]
