"""Contact points, by MuJoCo's rule for each two kinds of shape."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from kinegen.model.records import Ground, Matrix
from kinegen.model.soft.hulls import ceiling, companions
from kinegen.model.soft.scene import MIN_VALUE, ContactPair, Geom
from kinegen.reference.frames import MovingFrame
from kinegen.reference.rotation import cross

#: MuJoCo takes capsules as parallel within this angle.
_PARALLEL = 1e-4


class ContactPoint(NamedTuple):
    distance: float
    #: Midway between the surfaces.
    point: Matrix
    normal: Matrix
    #: The direction whose projection is the first tangent. By default it is the world's y or z.
    along: Matrix | None = None

    @property
    def axes(self) -> Matrix:
        """The normal and the two tangents, as rows."""
        n = self.normal
        usual = np.eye(3)[1 if abs(n[1]) < 0.5 else 2]
        across = cross(n, usual if self.along is None else self.along)
        second = _unit(across, _unit(cross(n, usual), usual))
        return np.array([n, cross(second, n), second])


class Placed(NamedTuple):
    geom: Geom
    R: Matrix
    p: Matrix

    @staticmethod
    def of(geom: Geom, frames: Mapping[str | Ground, MovingFrame]) -> Placed:
        link, placement = frames[geom.link], geom.placement
        return Placed(geom, link.R @ placement.rotation, link.p + link.R @ placement.xyz)

    @property
    def radius(self) -> float:
        return self.geom.size[0]

    @property
    def half_axis(self) -> Matrix:
        return self.R[:, 2] * self.geom.size[1]


def contacts(pair: ContactPair, frames: Mapping[str | Ground, MovingFrame]) -> list[ContactPoint]:
    """The contacts within the pair's margin."""
    most = 4 if pair.first.kind == "plane" else 2
    a, b = Placed.of(pair.first, frames), Placed.of(pair.second, frames)
    near = (contact for contact in candidates(a, b) if contact.distance < pair.margin)
    return list(islice(near, most))


def candidates(a: Placed, b: Placed) -> Iterable[ContactPoint]:
    """The contacts at any distance. There is at least one."""
    if a.geom.kind != "plane":
        return _BETWEEN[a.geom.kind, b.geom.kind](a, b)
    n, along = a.R[:, 2], b.R[:, 2] if b.geom.kind == "capsule" else None
    points = [b.p + b.R @ x for x in _LOWEST[b.geom.kind](b.geom, -n @ b.R)]
    heights = [float((x - a.p) @ n) for x in points]
    return [ContactPoint(h, x - h / 2 * n, n, along) for h, x in zip(heights, points, strict=True)]


def _unit(vector: Matrix, otherwise: Matrix) -> Matrix:
    length = float(np.linalg.norm(vector))
    return vector / length if length >= MIN_VALUE else otherwise


# The points of a shape that may touch a plane, given the direction towards it, in its own frame.


def _of_sphere(geom: Geom, down: Matrix) -> Iterator[Matrix]:
    yield geom.size[0] * down


def _of_capsule(geom: Geom, down: Matrix) -> Iterator[Matrix]:
    for end in geom.size[1], -geom.size[1]:
        yield geom.size[0] * down + (0, 0, end)


def _of_ellipsoid(geom: Geom, down: Matrix) -> Iterator[Matrix]:
    yield np.square(geom.size) * down / np.linalg.norm(geom.size * down)


def _of_cylinder(geom: Geom, down: Matrix) -> Iterator[Matrix]:
    """Each rim's lowest point, and two more of the lower rim that make an equilateral triangle."""
    rim = geom.size[0] * _unit(down * (1, 1, 0), np.eye(3)[0])
    cap = np.array([0, 0, geom.size[1] if down[2] >= 0 else -geom.size[1]])
    sideways = np.sqrt(3) / 2 * cross(rim, np.sign(cap))
    yield from (rim + cap, rim - cap, cap - rim / 2 + sideways, cap - rim / 2 - sideways)


def _of_box(geom: Geom, down: Matrix) -> Iterator[Matrix]:
    corners = (np.multiply(signs[::-1], geom.size) for signs in product((-1, 1), repeat=3))
    return (corner for corner in corners if corner @ down >= 0)


def _of_hull(geom: Geom, down: Matrix) -> Iterator[Matrix]:
    """The deepest vertex, and other low corners of its face whose normal points most down."""
    vertices = np.array(geom.vertices)
    deepest = int(np.argmax(vertices @ down))
    yield vertices[deepest]
    if faces := [face for face in geom.faces if deepest in face.corners]:
        lowest = max(faces, key=lambda face: float(down @ face.normal))
        others = vertices[companions(vertices, lowest, deepest)]
        yield from (x for x in others if -x @ down <= ceiling(geom))


_LOWEST: dict[str, Callable[[Geom, Matrix], Iterator[Matrix]]] = {
    "sphere": _of_sphere,
    "capsule": _of_capsule,
    "ellipsoid": _of_ellipsoid,
    "cylinder": _of_cylinder,
    "box": _of_box,
    "hull": _of_hull,
}


def _of_spheres(a: Placed, b: Placed, start: Matrix, end: Matrix) -> ContactPoint:
    """The contact of spheres that have the shapes' radii and these centres."""
    n = _unit(end - start, _unit(cross(a.R[:, 2], b.R[:, 2]), np.eye(3)[0]))
    distance = float(np.linalg.norm(end - start)) - a.radius - b.radius
    return ContactPoint(distance, start + (a.radius + distance / 2) * n, n)


def _on_axis(capsule: Placed, point: Matrix) -> Matrix:
    """The nearest point of its axis."""
    z, half = capsule.R[:, 2], capsule.geom.size[1]
    return capsule.p + z * float(np.clip((point - capsule.p) @ z, -half, half))


def _sphere_sphere(a: Placed, b: Placed) -> Iterator[ContactPoint]:
    yield _of_spheres(a, b, a.p, b.p)


def _sphere_capsule(a: Placed, b: Placed) -> Iterator[ContactPoint]:
    yield _of_spheres(a, b, a.p, _on_axis(b, a.p))


def _capsule_capsule(a: Placed, b: Placed) -> Iterator[ContactPoint]:
    """At the nearest points of their axes. Parallel ones are tried from each of their four ends."""
    u, v = a.half_axis, b.half_axis
    across = cross(u, v)
    if across @ across > _PARALLEL**2 * (u @ u) * (v @ v):
        fraction = cross(b.p - a.p, v) @ across / (across @ across)
        end = _on_axis(b, a.p + np.clip(fraction, -1, 1) * u)
        yield _of_spheres(a, b, _on_axis(a, end), end)
        return
    yield from (_of_spheres(a, b, end, _on_axis(b, end)) for end in (a.p + u, a.p - u))
    yield from (_of_spheres(a, b, _on_axis(a, end), end) for end in (b.p + v, b.p - v))


def _sphere_box(a: Placed, b: Placed) -> Iterator[ContactPoint]:
    """A centre inside the box is pushed out of the nearest face."""
    centre, half = (a.p - b.p) @ b.R, np.array(b.geom.size)
    towards = np.clip(centre, -half, half) - centre
    if (gap := float(np.linalg.norm(towards))) > MIN_VALUE:
        n = b.R @ towards / gap
    else:
        axis = np.argmin(half - np.abs(centre))
        gap, n = abs(centre[axis]) - half[axis], b.R[:, axis] * (-1 if centre[axis] > 0 else 1)
    yield ContactPoint(gap - a.radius, a.p + (a.radius + gap) / 2 * n, n)


_BETWEEN: dict[tuple[str, str], Callable[[Placed, Placed], Iterator[ContactPoint]]] = {
    ("sphere", "sphere"): _sphere_sphere,
    ("sphere", "capsule"): _sphere_capsule,
    ("sphere", "box"): _sphere_box,
    ("capsule", "capsule"): _capsule_capsule,
}
