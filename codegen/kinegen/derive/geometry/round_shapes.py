"""Contact points of spheres and capsules, as MuJoCo chooses them."""

from __future__ import annotations

from collections.abc import Iterator

from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.geometry.points import (
    Collider,
    Colliders,
    ContactPoint,
    normalized_or,
    only_if,
    sphere_contact,
)
from kinegen.derive.geometry.segments import Segment, nearest_on_line, nearest_points
from kinegen.derive.geometry.shapes import PlacedShape
from kinegen.program.operands import Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, round_off, unless

#: Two capsules are parallel if the squared sine of their angle is below this, as in MuJoCo.
_PARALLEL = 1e-8


def _spheres(a: PlacedShape, b: PlacedShape, start: Vector, end: Vector) -> ContactPoint:
    """The contact of two spheres that have the radii of a and b, and these centres."""
    r1, r2, d = a.size[0], b.size[0], (end - start).bound()
    n = normalized_or(normalized_or(Vector.unit(0), a.axis.cross(b.axis)), d, r1 + r2)
    return sphere_contact(start, r1, n.dot(d) - r2, n)


def _axis(capsule: PlacedShape) -> Segment:
    return Segment(capsule.centre, capsule.axis, capsule.size[1])


def _sphere_sphere(a: PlacedShape, b: PlacedShape, margin: Scalar) -> list[ContactPoint]:
    return [_spheres(a, b, a.centre, b.centre)]


def _sphere_capsule(a: PlacedShape, b: PlacedShape, margin: Scalar) -> list[ContactPoint]:
    return [_spheres(a, b, a.centre, _axis(b).nearest(a.centre))]


def nearest_of_capsules(a: PlacedShape, b: PlacedShape, margin: Scalar) -> list[ContactPoint]:
    """One contact, at any distance."""
    first, second = _axis(a), _axis(b)
    return [_spheres(a, b, *nearest_points(first, second, nearest_on_line(first, second)))]


def _capsule_capsule(a: PlacedShape, b: PlacedShape, margin: Scalar) -> Iterator[ContactPoint]:
    """The nearest points of their axes or, if those are parallel, each end of their overlap.

    Parallel capsules that meet end to end have the same contact twice, as in MuJoCo.
    """
    first, second = _axis(a), _axis(b)
    across = a.axis.cross(b.axis).bound()
    are_skew = let(across.dot(across) > _PARALLEL + round_off() ** 2)
    t = Select(are_skew, nearest_on_line(first, second), first.half_length)
    start, end = nearest_points(first, second, t)
    d = (end - start).bound()
    touches = let(d.dot(d) < let(a.size[0] + b.size[0] + margin) ** 2)
    with unless(~touches):
        yield only_if(touches, _spheres(a, b, start, end), margin)
    with unless(are_skew, is_rare=True):
        centres = nearest_points(first, second, -first.half_length)
        yield only_if(~are_skew, _spheres(a, b, *centres), margin)


COLLIDERS: Colliders = {
    ("sphere", "sphere"): Collider(1, _sphere_sphere),
    ("sphere", "capsule"): Collider(1, _sphere_capsule),
    ("capsule", "capsule"): Collider(2, _capsule_capsule),
}
