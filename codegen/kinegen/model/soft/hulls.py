"""Convex hulls, and which of their corners may touch a plane."""

from __future__ import annotations

import math
import operator
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from kinegen.model import values
from kinegen.model.records import Matrix
from kinegen.model.soft.scene import Face, Geom
from kinegen_runtime import ModelError

#: Triangles whose unit normals agree to this many decimals make one face. Files keep seven digits
#: of a vertex, so the normal of a narrow triangle has only a few.
_COPLANAR_DECIMALS = 3
#: Points are in a plane if their thickness is below this fraction of their width, and on a line
#: if their width is below the second of their length.
_FLAT, _COLLINEAR = 1e-4, 1e-6
#: Below this fraction, the thickness is too close to round-off for a hull in three dimensions.
_EXACTLY_FLAT = 1e-10
#: The number of single steps that `companions` leaves after a jump. Smaller faces have no jumps.
_STEPS = 8


def convex_hull(points: Matrix) -> tuple[Matrix, Matrix, tuple[Face, ...]]:
    """Its centroid, its vertices relative to that, and its faces. A flat hull has two faces."""
    if len(points) < 3:
        raise ModelError(f"a hull needs at least three vertices, not {len(points)}")
    hull, axes = _triangulated(points, _FLAT)
    vertices, is_flat = points[hull.vertices], hull.ndim == 2
    sides: dict[tuple[float, ...], set[int]] = defaultdict(set)
    if is_flat:
        sides[tuple(axes[:, 0])] = sides[tuple(-axes[:, 0])] = set(range(len(vertices)))
    else:
        indices = {int(v): i for i, v in enumerate(hull.vertices)}
        for triangle, plane in zip(hull.simplices, hull.equations, strict=True):
            sides[tuple(plane[:3].round(_COPLANAR_DECIMALS))].update(indices[v] for v in triangle)
    # Each facet and an inner point span a simplex: a tetrahedron, or if flat a triangle.
    inner = vertices.mean(axis=0)
    edges = points[hull.simplices] - inner
    sizes = abs(np.linalg.det(edges @ axes[:, 1:] if is_flat else edges))
    centroid = inner + np.average(edges.sum(axis=1) / (hull.ndim + 1), axis=0, weights=sizes)
    return centroid, vertices - centroid, tuple(_face(vertices, *side) for side in sides.items())


def neighbours(vertices: Matrix) -> list[list[int]]:
    """For each vertex, those that share an edge with it on the exact, triangulated hull.

    On this graph a linear function has no local maximum but the global one. That does not hold for
    the edges of faces that were merged from nearly coplanar triangles.
    """
    found: list[set[int]] = [set() for _ in vertices]
    for facet in _triangulated(vertices, _EXACTLY_FLAT)[0].simplices.tolist():
        for v in facet:
            found[v].update(facet)
    return [sorted(others - {v}) for v, others in enumerate(found)]


def _triangulated(points: Matrix, flatness: float) -> tuple[Any, Matrix]:
    """SciPy's hull, in two dimensions if it is flat, and the principal axes, thinnest first."""
    from scipy.spatial import ConvexHull

    centred = points - points.mean(axis=0)
    axes = np.linalg.eigh(centred.T @ centred).eigenvectors
    thickness, width, length = np.ptp(centred @ axes, axis=0)
    if width <= _COLLINEAR * length:
        raise ModelError("a hull needs vertices that are not all on one line")
    return ConvexHull(centred @ axes[:, 1:] if thickness <= flatness * width else points), axes


def _face(vertices: Matrix, normal: tuple[float, ...], members: set[int]) -> Face:
    """With its corners counterclockwise about the normal."""
    corners = np.array(sorted(members))
    arms = vertices[corners] - vertices[corners].mean(axis=0)
    angles = np.arctan2(np.cross(arms[0], arms) @ normal, arms @ arms[0])
    return Face(values.direction(normal, "a normal"), tuple(corners[np.argsort(angles)].tolist()))


def ceiling(hull: Geom) -> float:
    """The height above the hull's origin up to which other corners than the deepest may touch.

    It is 0, as in MuJoCo. But a flat hull's origin is in its faces, so all their corners may.
    """
    return 2 * max(math.hypot(*v) for v in hull.vertices) if len(hull.faces) == 2 else 0.0


def companions(vertices: Matrix, face: Face, deepest: int) -> list[int]:
    """The other corners of a face that may touch together with the deepest.

    Of more than three, MuJoCo takes b, c and d that span a large quadrilateral with it: it steps d
    around the face while the area grows, and after each step moves c and then b to their maxima.
    The area is unimodal in each corner, so here bisection finds a maximum, and d jumps over all but
    the last of its steps. That takes a time of O(log² n) for n corners.
    """
    start, count = face.corners.index(deepest), len(face.corners)

    def corner(k: int) -> int:
        return face.corners[(start + k) % count]

    if count <= 4:
        return [corner(k) for k in range(1, count)]

    origin = vertices[deepest].tolist()

    @cache
    def point(k: int) -> list[float]:
        return list(map(operator.sub, vertices[corner(k)].tolist(), origin))

    def area(b: int, c: int, d: int) -> float:
        """Twice that of the quadrilateral: the length of the cross product of its diagonals."""
        (x, y, z), (bx, by, bz), (dx, dy, dz) = point(c), point(b), point(d)
        u, v, w = dx - bx, dy - by, dz - bz
        return math.hypot(y * w - z * v, z * u - x * w, x * v - y * u)

    b, c, d = 1, 2, 3

    def best_b() -> int:
        return _maximum(lambda k: area(k, c, d), b, c)

    def best_c() -> int:
        return _maximum(lambda k: area(b, k, d), c, d)

    def best_d() -> int:
        return _maximum(lambda k: area(b, c, k), d, count)

    while (target := best_d()) > d:
        d = max(d + 1, target - _STEPS)
        c = best_c()
        b = best_b()
    return [corner(b), corner(c), corner(d)]


def _maximum(f: Callable[[int], float], start: int, stop: int) -> int:
    """The first k from `start` at which f(k + 1) <= f(k), for a unimodal f. It is often near."""
    reach = 1
    while start + reach < stop and f(start + reach) > f(start + reach - 1):
        reach *= 2
    candidates = range(start + reach // 2, min(start + reach, stop) - 1)
    return candidates.start + bisect_left(candidates, True, key=lambda k: f(k + 1) <= f(k))
