"""Where two shapes touch, or come nearest. The points are those that MuJoCo chooses."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import sympy as sp

from kinegen.derive.algebra.spatial import Pose
from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.soft.hulls import OTHERS, Corner
from kinegen.model.soft.scene import Geom, ShapeKind
from kinegen.program.operands import Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, round_off
from kinegen.program.reductions import clipped

#: Two capsules lie side by side if the squared sine of their angle is below this, as in MuJoCo.
_PARALLEL = 1e-8


@dataclass(frozen=True)
class Solid:
    """A shape at its pose."""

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


@dataclass(frozen=True)
class Touch:
    """The point lies midway between the surfaces, and the normal points at the second shape."""

    distance: Scalar
    point: Vector
    normal: Vector
    tangent: Vector


def chosen(test: Scalar, a: Iterable[Scalar], b: Iterable[Scalar]) -> Vector:
    test = let(test)
    return Vector(let(Select(test, let(x), let(y))) for x, y in zip(a, b, strict=True))


def direction(v: Vector, scale: Scalar, otherwise: Vector) -> Vector:
    """The unit vector along v, or another if v is round-off beside a scale."""
    v = v.bound()
    squared = let(v.dot(v))
    is_long = let(squared - let(round_off() * let(scale)) ** 2)
    return chosen(is_long, v * (1 / sp.sqrt(Select(is_long, squared, 1))), otherwise)


def tangent_of(normal: Vector) -> Vector:
    """y, or z for a normal near y, made normal to it."""
    axis = chosen(0.25 - normal[1] ** 2, Vector.unit(1), Vector.unit(2))
    along = let(axis.dot(normal))
    return Vector((axis - normal * along) * (1 / sp.sqrt(let(1 - along**2)))).bound()


def on_plane(plane: Solid, lowest: Vector, tangent: Vector | None = None) -> Touch:
    """From a point of the other shape's surface."""
    n, lowest = plane.axis, lowest.bound()
    distance = let(n.dot(lowest - plane.centre))
    return Touch(distance, lowest - n * (distance / 2), n, tangent or tangent_of(n))


def _plane_sphere(plane: Solid, sphere: Solid, margin: Scalar) -> list[Touch]:
    return [on_plane(plane, sphere.centre - plane.axis * sphere.size[0])]


def _plane_capsule(plane: Solid, capsule: Solid, margin: Scalar) -> list[Touch]:
    """Its two end spheres. The tangent follows its axis."""
    n, axis = plane.axis, capsule.axis
    tangent = direction(axis - n * axis.dot(n), 1, tangent_of(n).cross(n))
    below, half = (capsule.centre - n * capsule.size[0]).bound(), axis * capsule.size[1]
    return [on_plane(plane, end, tangent) for end in (below + half, below - half)]


def _plane_ellipsoid(plane: Solid, ellipsoid: Solid, margin: Scalar) -> list[Touch]:
    def stretched(v: Vector) -> Vector:
        return Vector(radius * let(x) for radius, x in zip(ellipsoid.size, v, strict=True)).bound()

    up = stretched(ellipsoid.pose.R.T @ plane.axis)
    return [on_plane(plane, ellipsoid.pose.point(stretched(up * (-1 / sp.sqrt(let(up.dot(up)))))))]


def _plane_cylinder(plane: Solid, cylinder: Solid, margin: Scalar) -> list[Touch]:
    """The lowest point of each rim, and two that make a triangle with it on the lower one."""
    radius, half_length, _ = cylinder.size
    up = (cylinder.pose.R.T @ plane.axis).bound()
    out = (direction(Vector((-up[0], -up[1], 0)), 1, Vector.unit(0)) * radius).bound()
    down = Vector.unit(2) * Select(up[2], -half_length, half_length)
    back, aside = down - out * 0.5, out.cross(Vector.unit(2)) * (math.sqrt(3) / 2)
    points = out + down, out - down, back + aside, back - aside
    return [on_plane(plane, cylinder.pose.point(point)) for point in points]


def _plane_box(plane: Solid, box: Solid, margin: Scalar) -> list[Touch]:
    """The lower end of each diagonal."""
    x, y, z = ((box.pose.R.column(i) * box.size[i]).bound() for i in range(3))
    corners = (corner.bound() for corner in (x + y + z, x - y + z, -x + y + z, -x - y + z))
    return [on_plane(plane, box.centre + chosen(-c.dot(plane.axis), c, -c)) for c in corners]


def _plane_hull(plane: Solid, hull: Solid, margin: Scalar) -> list[Touch]:
    """A corner that takes no part is put beyond the margin."""
    touches = []
    for point, counts in hull.lowest((hull.pose.R.T @ plane.axis).bound()):
        touch = on_plane(plane, hull.pose.point(point))
        touches.append(replace(touch, distance=Select(counts, touch.distance, let(margin + 1))))
    return touches


def _spheres(first: Solid, second: Solid, centres: tuple[Vector, Vector]) -> Touch:
    """Spheres with the radii of two shapes."""
    r1, r2, apart = first.size[0], second.size[0], (centres[1] - centres[0]).bound()
    n = direction(apart, r1 + r2, direction(first.axis.cross(second.axis), 1, Vector.unit(0)))
    distance = let(n.dot(apart) - r1 - r2)
    return Touch(distance, centres[0] + n * (r1 + distance / 2), n, tangent_of(n))


def _sphere_sphere(first: Solid, second: Solid, margin: Scalar) -> list[Touch]:
    return [_spheres(first, second, (first.centre, second.centre))]


def _nearest(capsule: Solid, point: Vector) -> Vector:
    """On its segment."""
    along = clipped(capsule.axis.dot(point - capsule.centre), -capsule.size[1], capsule.size[1])
    return Vector(capsule.centre + capsule.axis * along).bound()


def _sphere_capsule(sphere: Solid, capsule: Solid, margin: Scalar) -> list[Touch]:
    return [_spheres(sphere, capsule, (sphere.centre, _nearest(capsule, sphere.centre)))]


def _capsule_capsule(first: Solid, second: Solid, margin: Scalar) -> list[Touch]:
    """The nearest points of their segments or, if they lie side by side, two of their ends."""
    across = first.axis.cross(second.axis).bound()
    sine_squared = let(across.dot(across))
    are_skew = let(sine_squared - _PARALLEL - round_off() ** 2)
    along = (second.centre - first.centre).cross(second.axis).dot(across)
    along = clipped(let(along) / Select(are_skew, sine_squared, 1), -first.size[1], first.size[1])
    on_second = _nearest(second, (first.centre + first.axis * along).bound())
    nearest = _nearest(first, on_second), on_second

    ends = [(end, _nearest(second, end)) for end in _ends(first)]
    ends += [(_nearest(first, end), end) for end in _ends(second)]
    reach = let(first.size[0] + second.size[0] + margin)
    one, other, count = nearest, nearest, let(0)
    for end in reversed(ends):  # Keep the first two that are within reach.
        apart = (end[1] - end[0]).bound()
        counts = let(Select(are_skew, 0, let(reach**2 - apart.dot(apart))))
        other = chosen(counts, one[0], other[0]), chosen(counts, one[1], other[1])
        one = chosen(counts, end[0], one[0]), chosen(counts, end[1], one[1])
        count = let(count + Select(counts, 1, 0))
    extra = _spheres(first, second, other)
    distance = Select(count - 1, extra.distance, reach + first.size[0])
    return [_spheres(first, second, one), Touch(distance, extra.point, extra.normal, extra.tangent)]


def _ends(capsule: Solid) -> list[Vector]:
    half = capsule.axis * capsule.size[1]
    return [(capsule.centre + half).bound(), (capsule.centre - half).bound()]


def _sphere_box(sphere: Solid, box: Solid, margin: Scalar) -> list[Touch]:
    """A centre within the box leaves by the nearest face."""
    centre, radius = (box.pose.R.T @ (sphere.centre - box.centre)).bound(), sphere.size[0]
    depths = [let(size - sp.Abs(x)) for size, x in zip(box.size, centre, strict=True)]
    inwards = [Vector.unit(i) * Select(x, -1, 1) for i, x in enumerate(centre)]
    depth, inward = depths[0], inwards[0]
    for other_depth, other in zip(depths[1:], inwards[1:], strict=True):
        inward = chosen(depth - other_depth, other, inward)
        depth = let(Select(depth - other_depth, other_depth, depth))
    to_box = Vector(clipped(x, -size, size) - x for size, x in zip(box.size, centre, strict=True))
    local = direction(to_box, radius, inward)
    distance = let(Select(depth, -depth, let(local.dot(to_box))) - radius)
    n = (box.pose.R @ local).bound()
    return [Touch(distance, sphere.centre + n * (radius + distance / 2), n, tangent_of(n))]


@dataclass(frozen=True)
class Collider:
    """Gives a fixed number of touches. The third argument is the pair's margin."""

    count: int
    touches: Callable[[Solid, Solid, Scalar], list[Touch]]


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


def collider(first: Geom, second: Geom) -> Collider:
    return _COLLIDERS[first.kind, second.kind]


def bounding_radius(geom: Geom) -> float:
    """Zero for a plane, which is measured along its normal."""
    if geom.kind == "hull":
        return max(math.hypot(*vertex) for vertex in geom.vertices)
    sizes = {"plane": 0.0, "capsule": sum(geom.size), "ellipsoid": max(geom.size)}
    return sizes.get(geom.kind, math.hypot(*geom.size))
