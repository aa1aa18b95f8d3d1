"""The contacts of spheres and capsules, and of a sphere with a cylinder, by MuJoCo's rules."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from kinegen.model.records import Matrix
from kinegen.reference.rotation import cross
from kinegen.reference.soft.points import Colliders, ContactPoint, Placed, unit

#: MuJoCo takes capsules as parallel within this angle.
_PARALLEL = 1e-4


def _of_spheres(a: Placed, b: Placed, start: Matrix, end: Matrix) -> ContactPoint:
    """The contact of spheres that have the shapes' radii and these centres."""
    n = unit(end - start, unit(cross(a.R[:, 2], b.R[:, 2]), np.eye(3)[0]))
    distance = float(np.linalg.norm(end - start)) - a.radius - b.radius
    return ContactPoint(distance, start + (a.radius + distance / 2) * n, n)


def _on_axis(capsule: Placed, point: Matrix) -> Matrix:
    """The nearest point of its axis."""
    z, half = capsule.R[:, 2], capsule.geom.size[1]
    return capsule.p + z * float(np.clip((point - capsule.p) @ z, -half, half))


def _sphere_sphere(a: Placed, b: Placed, margin: float) -> Iterator[ContactPoint]:
    yield _of_spheres(a, b, a.p, b.p)


def _sphere_capsule(a: Placed, b: Placed, margin: float) -> Iterator[ContactPoint]:
    yield _of_spheres(a, b, a.p, _on_axis(b, a.p))


def _capsule_capsule(a: Placed, b: Placed, margin: float) -> Iterator[ContactPoint]:
    """At the nearest points of their axes. Parallel ones touch at each end of their overlap."""
    u, v = a.half_axis, b.half_axis
    across = cross(u, v)
    are_skew = across @ across > _PARALLEL**2 * (u @ u) * (v @ v)
    for fraction in [cross(b.p - a.p, v) @ across / (across @ across)] if are_skew else [1, -1]:
        end = _on_axis(b, start := a.p + np.clip(fraction, -1, 1) * u)
        overhangs = abs((start - b.p) @ v) > v @ v
        yield _of_spheres(a, b, _on_axis(a, end) if overhangs else start, end)


def _sphere_cylinder(a: Placed, b: Placed, margin: float) -> Iterator[ContactPoint]:
    """Against its side, a cap or a rim. A centre inside leaves by the nearer of side and cap."""
    z = float((a.p - b.p) @ b.R[:, 2])
    radial = a.p - b.p - z * b.R[:, 2]
    out, up = unit(radial, b.R[:, 0]), b.R[:, 2] * (1 if z > 0 else -1)
    beside, above = float(radial @ out) - b.radius, abs(z) - b.geom.size[1]
    if min(beside, above) > 0:
        gap = float(np.hypot(beside, above))
        n = -(beside * out + above * up) / gap
    else:
        gap, n = (above, -up) if above > beside else (beside, -out)
    yield ContactPoint(gap - a.radius, a.p + (a.radius + gap) / 2 * n, n)


COLLIDERS: Colliders = {
    ("sphere", "sphere"): _sphere_sphere,
    ("sphere", "capsule"): _sphere_capsule,
    ("sphere", "cylinder"): _sphere_cylinder,
    ("capsule", "capsule"): _capsule_capsule,
}
