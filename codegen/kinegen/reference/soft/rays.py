"""Where a ray meets a shape: every crossing of each piece of its surface, and then the nearest."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from kinegen.model.records import Matrix
from kinegen.model.soft.scene import Geom
from kinegen.reference.soft.points import Placed

#: A point this far outside a piece, relative to its size, is still on it.
_SLACK = 1e-12


def cast(shape: Placed, point: Matrix, direction: Matrix) -> float:
    """The least t ≥ 0 at which point + t · direction is on the surface, or infinity."""
    crossings = _crossings(shape.geom, (point - shape.p) @ shape.R, direction @ shape.R)
    return min((t for t in crossings if t >= 0), default=np.inf)


def contains(zone: Placed, point: Matrix) -> bool:
    p, size = (point - zone.p) @ zone.R, np.array(zone.geom.size)
    across = np.hypot(*p[:2])
    match zone.geom.kind:
        case "box":
            return bool((abs(p) < size).all())
        case "ellipsoid":
            return bool(np.linalg.norm(p / size) < 1)
        case "cylinder":
            return bool(across < size[0] and abs(p[2]) < size[1])
    return bool(np.hypot(across, max(abs(p[2]) - size[1], 0)) < size[0])


def _crossings(geom: Geom, p: Matrix, u: Matrix) -> Iterator[float]:
    size, z = np.array(geom.size), np.eye(3)[2]
    match geom.kind:
        case "plane" if u[2] < 0:
            t = -p[2] / u[2]
            yield from [t] * bool(((abs(p + t * u) <= size) | (size <= 0))[:2].all())
        case "sphere" | "ellipsoid":
            radii = size if geom.kind == "ellipsoid" else size[0]
            yield from _unit_sphere(p / radii, u / radii)
        case "cylinder" | "capsule":
            radius, half = size[:2]
            sides = _unit_sphere(p[:2] / radius, u[:2] / radius)
            yield from (t for t in sides if abs(p[2] + t * u[2]) <= half)
            for sign in 1, -1:
                if geom.kind == "capsule":
                    cap = _unit_sphere((p - sign * half * z) / radius, u / radius)
                    yield from (t for t in cap if sign * (p[2] + t * u[2]) >= half)
                elif u[2]:
                    t = (sign * half - p[2]) / u[2]
                    yield from [t] * bool(np.hypot(*(p + t * u)[:2]) <= radius)
        case "box":
            yield from _box(p, u, size)
        case "hull":
            yield from _triangles(p, u, np.reshape(geom.vertices, (-1, 3, 3)))
        case "height_field":
            yield from _box(p + size[2] / 2 * z, u, size * (1, 1, 0.5))
            yield from _triangles(p, u, _terrain(geom))


def _unit_sphere(p: Matrix, u: Matrix) -> list[float]:
    a, b, c = u @ u, p @ u, p @ p - 1
    return [(-b + s * np.sqrt(b * b - a * c)) / a for s in (-1, 1) if a and b * b >= a * c]


def _box(p: Matrix, u: Matrix, size: Matrix) -> Iterator[float]:
    faces = ((sign * size[k] - p[k]) / u[k] for k in np.flatnonzero(u) for sign in (1, -1))
    return (t for t in faces if (abs(p + t * u) <= size + _SLACK * size.max()).all())


def _triangles(p: Matrix, u: Matrix, corners: Matrix) -> Iterator[float]:
    edges = corners[:, 1:] - corners[:, :1]
    systems = np.concatenate([edges, np.broadcast_to(-u, (len(edges), 1, 3))], axis=1)
    regular = abs(np.linalg.det(systems)) > _SLACK * np.linalg.norm(edges, axis=2).prod(axis=1)
    offsets = (p - corners[regular, 0])[:, :, None]
    a, b, t = np.linalg.solve(systems[regular].swapaxes(1, 2), offsets)[:, :, 0].T
    yield from t[np.min([a, b, 1 - a - b], axis=0) >= -_SLACK].tolist()


def _terrain(geom: Geom) -> Matrix:
    """The triangles of its top, and of its four sides above the base."""
    assert geom.heights
    heights, (x, y, _) = geom.heights.array, geom.size
    rows, columns = heights.shape
    top = np.dstack([*np.meshgrid(np.linspace(-x, x, columns), np.linspace(-y, y, rows)), heights])
    rims = top[0], top[-1], top[:, 0], top[:, -1]
    grids = [top, *(np.stack([rim, rim * (1, 1, 0)]) for rim in rims)]
    return np.concatenate(
        [
            np.stack([grid[:-1, :-1], middle, grid[1:, 1:]], axis=2).reshape(-1, 3, 3)
            for grid in grids
            for middle in (grid[:-1, 1:], grid[1:, :-1])
        ]
    )
