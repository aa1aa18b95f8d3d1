"""Contact points of each kind of shape on a plane, as MuJoCo chooses them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Annotated

import sympy as sp

from kinegen.derive.algebra.spatial import Pose
from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.geometry.hulls import Hull
from kinegen.derive.geometry.minkowski import ConvexPairs
from kinegen.derive.geometry.patches import CORNERS
from kinegen.derive.geometry.points import (
    Collider,
    Colliders,
    ContactPoint,
    normalized_or,
    only_if,
    select,
    tangent_of,
)
from kinegen.derive.geometry.polygons import quadrilateral
from kinegen.derive.geometry.shapes import PlacedShape
from kinegen.program.arrays import Array, scratch, stored, zeros
from kinegen.program.operands import Index, Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import as_index, branch, broadcast, let, loop
from kinegen.program.routine import INDEX, In, Out, Routine, piecewise_constant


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


def _plane_hull(plane: PlacedShape, hull: PlacedShape, margin: Scalar) -> Iterator[ContactPoint]:
    down, corners = -(hull.pose.R.T @ plane.axis), zeros("corners", CORNERS, 4)
    depth = let(plane.axis.dot(hull.centre - plane.centre) - margin)
    query = stored("query", [*down, depth])
    lowest_corners.per_lane(hull.is_near, hull.shapes.convex_pairs, hull.number, query, corners)
    with loop(0, CORNERS) as k, branch(is_used := corners[k].booleans[3]):
        yield only_if(is_used, _on_plane(plane, hull.pose.point(Vector(corners[k][:3]))), margin)


@piecewise_constant
@Routine
def lowest_corners(
    pairs: ConvexPairs,
    shape: Annotated[Index, INDEX],
    plane: Annotated[Array, In(4)],
    corners: Annotated[Array, Out(CORNERS, 4)],
) -> None:
    """A hull's deepest vertex, and more corners of that face of it whose normal points most down.

    The plane is its downward normal and its offset, in the hull's frame. Each corner that may touch
    it is written with a 1 after it.
    """
    tables, down = pairs.hulls, Vector(plane[:3])
    hull = Hull(tables, broadcast(shape), Pose())
    deepest, number = hull.support(down)
    with branch(down.dot(deepest) > plane[3]):
        corners[0].write([*deepest, 1])
        lowest = stored("lowest", [-1, -2])
        with tables.faces.places(tables.vertex_index(number)) as k:
            face = tables.faces.items[k]
            cosine = let(down.dot(hull.normal(face)))
            lowest.write(select(cosine > lowest[1], (broadcast(face), cosine), lowest))
        with branch(lowest[0] >= 0):
            face, start = tables.face_index(lowest[0]), scratch("start", 1)
            first, stop = (broadcast(tables.corners.first[face + n]) for n in (0, 1))
            ring = tables.corners.items
            with tables.corners.places(face) as k, branch(sp.Eq(broadcast(ring[k]), number)):
                start[0] = broadcast(k)

            def corner(steps: Scalar) -> Vector:
                place = let(start[0] + steps)
                place = Select(place < stop, place, place - stop + first)
                return hull.vertex(ring[as_index(place, len(ring.values) - 1)])

            chosen = quadrilateral(corner, let(stop - first), 1)
            with loop(1, as_index(stop - first, CORNERS)) as k:
                point = corner(chosen[k])
                corners[k].write([*point, Select(-down.dot(point) <= hull.ceiling, 1, 0)])


COLLIDERS: Colliders = {
    ("plane", "sphere"): Collider(1, _plane_sphere),
    ("plane", "capsule"): Collider(2, _plane_capsule),
    ("plane", "ellipsoid"): Collider(1, _plane_ellipsoid),
    ("plane", "cylinder"): Collider(4, _plane_cylinder),
    ("plane", "box"): Collider(4, _plane_box),
    ("plane", "hull"): Collider(CORNERS, _plane_hull),
}
