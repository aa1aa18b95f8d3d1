"""Contact points of each kind of shape on a plane, as MuJoCo chooses them."""

from __future__ import annotations

import math

import sympy as sp

from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.geometry.hulls import OTHERS
from kinegen.derive.geometry.points import (
    Collider,
    Colliders,
    ContactPoint,
    normalized_or,
    only_if,
    select,
    tangent_of,
)
from kinegen.derive.geometry.shapes import PlacedShape
from kinegen.program.operands import Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let


def _on_plane(plane: PlacedShape, point: Vector, tangent: Vector | None = None) -> ContactPoint:
    """The contact of a point on the other shape's surface."""
    n, point = plane.axis, point.bound()
    distance = let(n.dot(point - plane.centre))
    return ContactPoint(distance, point - n * (distance / 2), n, tangent or tangent_of(n))


def _plane_sphere(plane: PlacedShape, sphere: PlacedShape, margin: Scalar) -> list[ContactPoint]:
    return [_on_plane(plane, sphere.centre - plane.axis * sphere.size[0])]


def _plane_capsule(plane: PlacedShape, capsule: PlacedShape, margin: Scalar) -> list[ContactPoint]:
    """Its two end spheres. The tangent is its axis, projected on the plane."""
    n, axis = plane.axis, capsule.axis
    tangent = normalized_or(tangent_of(n).cross(n), axis - n * axis.dot(n))
    below, half = (capsule.centre - n * capsule.size[0]).bound(), axis * capsule.size[1]
    return [_on_plane(plane, end, tangent) for end in (below + half, below - half)]


def _plane_ellipsoid(plane: PlacedShape, shape: PlacedShape, margin: Scalar) -> list[ContactPoint]:
    """Its support point -A² n / |A n|, with A the diagonal of its radii."""

    def times_A(v: Vector) -> Vector:
        return Vector(radius * let(x) for radius, x in zip(shape.size, v, strict=True)).bound()

    up = times_A(shape.pose.R.T @ plane.axis)
    return [_on_plane(plane, shape.pose.point(times_A(up * (-1 / sp.sqrt(let(up.dot(up)))))))]


def _plane_cylinder(plane: PlacedShape, shape: PlacedShape, margin: Scalar) -> list[ContactPoint]:
    """The lowest point of each rim, and two that make an equilateral triangle on the lower rim."""
    radius, half_length, _ = shape.size
    up = (shape.pose.R.T @ plane.axis).bound()
    out = (normalized_or(Vector.unit(0), Vector((-up[0], -up[1], 0))) * radius).bound()
    down = Vector.unit(2) * Select(up[2] > 0, -half_length, half_length)
    back, aside = down - out * 0.5, out.cross(Vector.unit(2)) * (math.sqrt(3) / 2)
    points = out + down, out - down, back + aside, back - aside
    return [_on_plane(plane, shape.pose.point(point)) for point in points]


def _plane_box(plane: PlacedShape, box: PlacedShape, margin: Scalar) -> list[ContactPoint]:
    """The lower end of each of its four diagonals."""
    x, y, z = ((box.pose.R.column(i) * box.size[i]).bound() for i in range(3))
    corners = (corner.bound() for corner in (x + y + z, x - y + z, -x + y + z, -x - y + z))
    return [_on_plane(plane, box.centre + select(c.dot(plane.axis) < 0, c, -c)) for c in corners]


def _plane_hull(plane: PlacedShape, hull: PlacedShape, margin: Scalar) -> list[ContactPoint]:
    corners = hull.shapes.hulls.lowest(hull.number, (hull.pose.R.T @ plane.axis).bound())
    return [only_if(used, _on_plane(plane, hull.pose.point(x)), margin) for x, used in corners]


COLLIDERS: Colliders = {
    ("plane", "sphere"): Collider(1, _plane_sphere),
    ("plane", "capsule"): Collider(2, _plane_capsule),
    ("plane", "ellipsoid"): Collider(1, _plane_ellipsoid),
    ("plane", "cylinder"): Collider(4, _plane_cylinder),
    ("plane", "box"): Collider(4, _plane_box),
    ("plane", "hull"): Collider(1 + OTHERS, _plane_hull),
}
