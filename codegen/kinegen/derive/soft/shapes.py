"""The narrow phase: contact points for each two kinds of shape, as MuJoCo chooses them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import sympy as sp

from kinegen.derive.algebra.spatial import Pose
from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.soft.hulls import OTHERS, Corner
from kinegen.model.soft.scene import ContactPair, ShapeKind
from kinegen.program.operands import Condition, Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, round_off
from kinegen.program.reductions import clipped

#: Two capsules are parallel if the squared sine of their angle is below this, as in MuJoCo.
_PARALLEL = 1e-8


class PlacedShape(NamedTuple):
    pose: Pose
    size: Vector
    #: Of a hull: its corners that may touch a plane, given the plane's normal in its frame.
    lowest: Callable[[Vector], list[Corner]]

    @property
    def centre(self) -> Vector:
        return self.pose.p

    @property
    def axis(self) -> Vector:
        return self.pose.R.column(2)


class ContactPoint(NamedTuple):
    """The point lies midway between the surfaces, and the normal points at the second shape."""

    distance: Scalar
    point: Vector
    normal: Vector
    tangent: Vector


def _select(test: Condition, a: Iterable[Scalar], b: Iterable[Scalar]) -> Vector:
    return Vector(let(Select(let(test), let(x), let(y))) for x, y in zip(a, b, strict=True))


def normalized_or(fallback: Vector, v: Vector, scale: Scalar = 1) -> Vector:
    """v / |v|, or the fallback if |v| is round-off relative to `scale`."""
    v = v.bound()
    squared = let(v.dot(v))
    is_long = let(squared > let(round_off() * let(scale)) ** 2)
    return _select(is_long, v * (1 / sp.sqrt(Select(is_long, squared, 1))), fallback)


def _tangent_of(normal: Vector) -> Vector:
    """The y axis, or z for a normal within 60° of ±y, made perpendicular to the normal."""
    axis = _select(normal[1] ** 2 < 0.25, Vector.unit(1), Vector.unit(2))
    along = let(axis.dot(normal))
    return Vector((axis - normal * along) * (1 / sp.sqrt(let(1 - along**2)))).bound()


def _on_plane(plane: PlacedShape, point: Vector, tangent: Vector | None = None) -> ContactPoint:
    """The contact of a point on the other shape's surface."""
    n, point = plane.axis, point.bound()
    distance = let(n.dot(point - plane.centre))
    return ContactPoint(distance, point - n * (distance / 2), n, tangent or _tangent_of(n))


def _plane_sphere(plane: PlacedShape, sphere: PlacedShape, margin: Scalar) -> list[ContactPoint]:
    return [_on_plane(plane, sphere.centre - plane.axis * sphere.size[0])]


def _plane_capsule(plane: PlacedShape, capsule: PlacedShape, margin: Scalar) -> list[ContactPoint]:
    """Its two end spheres. The tangent is its axis, projected on the plane."""
    n, axis = plane.axis, capsule.axis
    tangent = normalized_or(_tangent_of(n).cross(n), axis - n * axis.dot(n))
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
    return [_on_plane(plane, box.centre + _select(c.dot(plane.axis) < 0, c, -c)) for c in corners]


def _plane_hull(plane: PlacedShape, hull: PlacedShape, margin: Scalar) -> list[ContactPoint]:
    corners = hull.lowest((hull.pose.R.T @ plane.axis).bound())
    return [_only_if(used, _on_plane(plane, hull.pose.point(x)), margin) for x, used in corners]


def _only_if(condition: Condition, contact: ContactPoint, margin: Scalar) -> ContactPoint:
    """Otherwise its distance is put beyond the margin."""
    return contact._replace(distance=Select(condition, contact.distance, let(margin + 1)))


def _spheres(a: PlacedShape, b: PlacedShape, centres: tuple[Vector, Vector]) -> ContactPoint:
    """The contact of two spheres that have the radii of a and b."""
    r1, r2, d = a.size[0], b.size[0], (centres[1] - centres[0]).bound()
    n = normalized_or(normalized_or(Vector.unit(0), a.axis.cross(b.axis)), d, r1 + r2)
    distance = let(n.dot(d) - r1 - r2)
    return ContactPoint(distance, centres[0] + n * (r1 + distance / 2), n, _tangent_of(n))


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
        second = _select(touches, first[0], second[0]), _select(touches, first[1], second[1])
        first = _select(touches, end[0], first[0]), _select(touches, end[1], first[1])
        has_first, has_second = let(has_first | touches), let(has_second | (has_first & touches))
    return [_spheres(a, b, first), _only_if(has_second, _spheres(a, b, second), margin)]


def _ends(capsule: PlacedShape) -> list[Vector]:
    half = capsule.axis * capsule.size[1]
    return [(capsule.centre + half).bound(), (capsule.centre - half).bound()]


def _sphere_box(sphere: PlacedShape, box: PlacedShape, margin: Scalar) -> list[ContactPoint]:
    """At the box's nearest point. A centre inside the box is pushed out of the nearest face."""
    centre, radius = (box.pose.R.T @ (sphere.centre - box.centre)).bound(), sphere.size[0]
    depths = [let(size - sp.Abs(x)) for size, x in zip(box.size, centre, strict=True)]
    inwards = [Vector.unit(i) * Select(x > 0, -1, 1) for i, x in enumerate(centre)]
    depth, inward = depths[0], inwards[0]
    for other_depth, other in zip(depths[1:], inwards[1:], strict=True):
        inward = _select(other_depth < depth, other, inward)
        depth = let(Select(other_depth < depth, other_depth, depth))
    to_box = Vector(clipped(x, -size, size) - x for size, x in zip(box.size, centre, strict=True))
    local = normalized_or(inward, to_box, radius)
    distance = let(Select(depth > 0, -depth, let(local.dot(to_box))) - radius)
    n = (box.pose.R @ local).bound()
    return [ContactPoint(distance, sphere.centre + n * (radius + distance / 2), n, _tangent_of(n))]


class Collider(NamedTuple):
    """Gives a fixed number of contacts, from two shapes and their pair's margin."""

    size: int
    contacts: Callable[[PlacedShape, PlacedShape, Scalar], list[ContactPoint]]


_COLLIDERS: dict[tuple[ShapeKind, ShapeKind], Collider] = {
    ("plane", "sphere"): Collider(1, _plane_sphere),
    ("plane", "capsule"): Collider(2, _plane_capsule),
    ("plane", "ellipsoid"): Collider(1, _plane_ellipsoid),
    ("plane", "cylinder"): Collider(4, _plane_cylinder),
    ("plane", "box"): Collider(4, _plane_box),
    ("plane", "hull"): Collider(1 + OTHERS, _plane_hull),
    ("sphere", "sphere"): Collider(1, _sphere_sphere),
    ("sphere", "capsule"): Collider(1, _sphere_capsule),
    ("sphere", "box"): Collider(1, _sphere_box),
    ("capsule", "capsule"): Collider(2, _capsule_capsule),
}


def collider(pair: ContactPair) -> Collider:
    return _COLLIDERS[pair.first.kind, pair.second.kind]
