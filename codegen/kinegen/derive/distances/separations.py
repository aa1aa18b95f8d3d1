"""The signed distance of two placed shapes, whose kinds are in the order of `ShapeKind`.

Each function takes a limit, and a condition for the lanes that want a result. Where the distance is
not below the limit, or is not wanted, it gives `FAR`.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import sympy as sp

from kinegen.derive.algebra.spatial import Pose
from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.distances.bounds import ball_bound, box_bound
from kinegen.derive.distances.convex import exact_gap, rough_gap
from kinegen.derive.distances.placed import FAR, Placed
from kinegen.derive.distances.proximity import Proximity
from kinegen.derive.distances.solids import Solid, SolidPairs
from kinegen.derive.distances.terrain import FOUND_SIZE, nearest_prism
from kinegen.derive.geometry import box_sphere, round_shapes
from kinegen.derive.geometry.convex_points import ConvexContact, near_lanes
from kinegen.derive.geometry.minkowski import packed
from kinegen.derive.geometry.points import absolute, select
from kinegen.derive.geometry.prisms import support_vertex
from kinegen.derive.geometry.shapes import PlacedShape
from kinegen.program.arrays import Array, stored, zeros
from kinegen.program.operands import Condition, Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import branch, let, stop_gradient

SEPARATION_SIZE = 7
#: Each gives one `ContactPoint`, whatever the distance.
_CLOSED_FORMS = {
    ("sphere", "sphere"): round_shapes.COLLIDERS["sphere", "sphere"].contacts,
    ("sphere", "capsule"): round_shapes.COLLIDERS["sphere", "capsule"].contacts,
    ("sphere", "cylinder"): box_sphere.sphere_cylinder,
    ("sphere", "box"): box_sphere.sphere_box,
    ("capsule", "capsule"): round_shapes.nearest_of_capsules,
}


class Separation(NamedTuple):
    """Its points a and b are on the two surfaces, with b - a = distance · normal."""

    distance: Scalar
    #: Midway between them.
    point: Vector
    normal: Vector

    @staticmethod
    def of(entries: Iterable[Scalar]) -> Separation:
        distance, *rest = entries
        return Separation(distance, Vector(rest[:3]), Vector(rest[3:]))

    @property
    def numbers(self) -> list[Scalar]:
        return [self.distance, *self.point, *self.normal]

    @property
    def first(self) -> Vector:
        return Vector(self.point - self.normal * (self.distance / 2)).bound()

    @property
    def second(self) -> Vector:
        return Vector(self.point + self.normal * (self.distance / 2)).bound()


_NONE = FAR, 0, 0, 0, 0, 0, 0


def gap(
    space: Proximity, a: Placed, b: Placed, limit: Scalar, where: Condition, *, is_exact: bool
) -> Scalar:
    """The distance, without a derivative. Unless it is exact, it only compares with the limit."""
    kinds = a.kind, b.kind
    if kinds == ("sphere", "sphere") and not is_exact:
        offset, reach = (a.centre - b.centre).bound(), let(limit + a.outer_radius + b.outer_radius)
        is_near = let(offset.dot(offset)) < let(reach * sp.Abs(reach))
        return let(Select(where & is_near, -FAR, FAR))
    if kinds == ("plane", "sphere"):
        distance = ball_bound(b.centre, b.outer_radius, a)
    elif a.kind == "sphere" and b.kind in ("sphere", "capsule", "box"):
        distance = ball_bound(a.centre, a.outer_radius, b)
    elif a.kind == "plane" or kinds in _CLOSED_FORMS:
        return separation(space, a, b, limit, where).distance
    else:
        pose, found = a.relative(b), stored("gap", [FAR])
        with branch(is_near := _boxes_are_near(a, b, pose, limit, where)):
            if a.kind == "height_field":
                found[0] = _prism(space, a, b, pose, limit, is_near, is_exact=is_exact)[0]
            else:
                pair = _packed(space, space.solid(a), b, pose, limit)
                is_near = near_lanes(space.solids, pair, is_near).booleans[0]
                (exact_gap if is_exact else rough_gap).per_lane(is_near, space.solids, pair, found)
        distance = found[0]
    return let(Select(where & (distance < limit), distance, FAR))


def separation(
    space: Proximity, a: Placed, b: Placed, limit: Scalar, where: Condition = sp.true
) -> Separation:
    """With exact first derivatives. Beyond the limit, its point and its normal are zero."""
    if a.kind == "plane":
        found = _from_plane(space, a, b, limit, where)
    elif closed_form := _CLOSED_FORMS.get((a.kind, b.kind)):
        (contact,) = closed_form(_with_sizes(a), _with_sizes(b), limit)
        found = Separation(*contact[:3])
    else:
        found = _by_search(space, a, b, limit, where)
    is_near = let(where & (let(found.distance) < limit))
    return Separation.of(select(is_near, found.numbers, _NONE))


def _with_sizes(shape: Placed) -> PlacedShape:
    """As the closed forms take it. They read no tables."""
    assert shape.kind != "convex"
    (x, y, z), radius = shape.dimensions.box, shape.dimensions.radius
    size = {"box": (x, y, z), "cylinder": (x, z, 0)}.get(shape.kind, (radius, z, 0))
    no_tables: Any = None
    return PlacedShape(shape.kind, shape.pose, Vector(size), shape.number, no_tables)


def _from_plane(
    space: Proximity, plane: Placed, shape: Placed, limit: Scalar, where: Condition
) -> Separation:
    n = plane.axis
    down = (-(shape.pose.R.T @ n)).bound()
    if shape.kind == "hull":
        bound = n.dot(shape.centre - plane.centre) - absolute(down).dot(
            Vector(shape.dimensions.box)
        )
        vertex, direction = zeros("vertex", 4), stored("direction", down)
        is_near = let(where & (let(bound) < limit))
        support_vertex.per_lane(is_near, space.solids, space.core(shape), direction, vertex)
        lowest = Vector(vertex[:3])  # Or else its box's centre, which is beyond the limit too.
    elif shape.kind == "sphere":
        lowest = down * shape.dimensions.radius
    else:
        lowest = Solid(space.solids.hulls, 0, shape.pose, shape.dimensions).primitive_support(down)
    point = shape.pose.point(lowest)
    distance = let(n.dot(point - plane.centre))
    return Separation(distance, point - n * (distance / 2), n)


def _by_search(
    space: Proximity, a: Placed, b: Placed, limit: Scalar, where: Condition
) -> Separation:
    pose, found = a.relative(b), stored("separation", _NONE)
    with branch(is_near := _boxes_are_near(a, b, pose, limit, where)):
        pairs: SolidPairs
        if a.kind == "height_field":
            distance, *first = _prism(space, a, b, pose, limit, is_near, is_exact=True)
            origin = Vector(map(stop_gradient, pose.p))
            pairs, is_near = space.prisms, let(is_near & (distance < limit))
        else:
            pairs, first, origin = space.solids, space.solid(a), Vector()
        pair = _packed(space, first, b, Pose(pose.R, pose.p - origin), limit)
        lanes = near_lanes(pairs, pair, is_near)
        with branch(lanes.booleans[0]):
            distance, point, normal = ConvexContact(pairs, pair, lanes).deepest
            found.write([distance, *a.pose.point(point + origin), *(a.pose.R @ normal)])
    return Separation.of(found)


def _boxes_are_near(a: Placed, b: Placed, pose: Pose, limit: Scalar, where: Condition) -> Condition:
    if a.kind == "sphere":
        return let(where & (stop_gradient(ball_bound(a.centre, a.outer_radius, b)) < limit))
    return let(where & (box_bound(a, b, pose) < limit))


def _packed(space: Proximity, first: list[Scalar], b: Placed, pose: Pose, limit: Scalar) -> Array:
    core, *dimensions = space.solid(b)
    return packed([*first, *dimensions], core, pose, limit)


def _prism(
    space: Proximity,
    field: Placed,
    shape: Placed,
    pose: Pose,
    limit: Scalar,
    where: Condition,
    *,
    is_exact: bool,
) -> Array:
    found, given = zeros("prism", FOUND_SIZE), stored("shape", [*pose, *space.solid(shape)])
    found[0] = limit
    precision = "exact" if is_exact else "rough"
    nearest_prism.per_lane(where, space, precision, field.number, given, found)
    return found
