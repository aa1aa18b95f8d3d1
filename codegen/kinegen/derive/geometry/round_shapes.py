"""Contact points of spheres and capsules, as MuJoCo chooses them."""

from __future__ import annotations

import sympy as sp

from kinegen.derive.algebra.vectors import Vector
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
from kinegen.program.recorder import let, round_off
from kinegen.program.reductions import clipped

#: Two capsules are parallel if the squared sine of their angle is below this, as in MuJoCo.
_PARALLEL = 1e-8


def _spheres(a: PlacedShape, b: PlacedShape, centres: tuple[Vector, Vector]) -> ContactPoint:
    """The contact of two spheres that have the radii of a and b."""
    r1, r2, d = a.size[0], b.size[0], (centres[1] - centres[0]).bound()
    n = normalized_or(normalized_or(Vector.unit(0), a.axis.cross(b.axis)), d, r1 + r2)
    distance = let(n.dot(d) - r1 - r2)
    return ContactPoint(distance, centres[0] + n * (r1 + distance / 2), n, tangent_of(n))


def _sphere_sphere(a: PlacedShape, b: PlacedShape, margin: Scalar) -> list[ContactPoint]:
    return [_spheres(a, b, (a.centre, b.centre))]


def _nearest(capsule: PlacedShape, point: Vector) -> Vector:
    """The point of a capsule's segment that is nearest to a given one."""
    along = clipped(capsule.axis.dot(point - capsule.centre), -capsule.size[1], capsule.size[1])
    return Vector(capsule.centre + capsule.axis * along).bound()


def _sphere_capsule(a: PlacedShape, b: PlacedShape, margin: Scalar) -> list[ContactPoint]:
    return [_spheres(a, b, (a.centre, _nearest(b, a.centre)))]


def _capsule_capsule(a: PlacedShape, b: PlacedShape, margin: Scalar) -> list[ContactPoint]:
    """The nearest points of their segments or, if those are parallel, up to two of their ends."""
    across = a.axis.cross(b.axis).bound()
    sine_squared = let(across.dot(across))
    are_skew = let(sine_squared > _PARALLEL + round_off() ** 2)
    along = let((b.centre - a.centre).cross(b.axis).dot(across))
    along = clipped(along / Select(are_skew, sine_squared, 1), -a.size[1], a.size[1])
    on_b = _nearest(b, (a.centre + a.axis * along).bound())
    first = second = _nearest(a, on_b), on_b

    ends = [(end, _nearest(b, end)) for end in _ends(a)]
    ends += [(_nearest(a, end), end) for end in _ends(b)]
    reach, has_first, has_second = let(a.size[0] + b.size[0] + margin), sp.false, sp.false
    for end in reversed(ends):  # Keep the first two that are within reach.
        d = (end[1] - end[0]).bound()
        touches = let(~are_skew & (d.dot(d) < reach**2))
        second = select(touches, first[0], second[0]), select(touches, first[1], second[1])
        first = select(touches, end[0], first[0]), select(touches, end[1], first[1])
        has_first, has_second = let(has_first | touches), let(has_second | (has_first & touches))
    return [_spheres(a, b, first), only_if(has_second, _spheres(a, b, second), margin)]


def _ends(capsule: PlacedShape) -> list[Vector]:
    half = capsule.axis * capsule.size[1]
    return [(capsule.centre + half).bound(), (capsule.centre - half).bound()]


COLLIDERS: Colliders = {
    ("sphere", "sphere"): Collider(1, _sphere_sphere),
    ("sphere", "capsule"): Collider(1, _sphere_capsule),
    ("capsule", "capsule"): Collider(2, _capsule_capsule),
}
