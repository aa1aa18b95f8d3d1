"""Convex hulls: their vertices, edges and faces."""

from __future__ import annotations

import math
from collections import defaultdict
from typing import Any

import numpy as np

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


def convex_hull(points: Matrix) -> tuple[Matrix, Matrix, tuple[Face, ...]]:
    """Its centroid, its vertices relative to that, and its faces.

    A flat hull has two faces. Vertices inside a face are left out, as in MuJoCo.
    """
    if len(points) < 3:
        raise ModelError(f"a hull needs at least three vertices, not {len(points)}")
    hull, axes = _triangulated(points, _FLAT)
    vertices, is_flat = points[hull.vertices], hull.ndim == 2
    sides: dict[tuple[float, ...], set[int]] = defaultdict(set)
    if is_flat:
        for normal in axes[:, 0], -axes[:, 0]:
            sides[tuple(normal.tolist())] = set(range(len(vertices)))
    else:
        indices = {int(v): i for i, v in enumerate(hull.vertices)}
        normals = hull.equations[:, :3].round(_COPLANAR_DECIMALS).tolist()
        for triangle, normal in zip(hull.simplices.tolist(), normals, strict=True):
            sides[tuple(normal)].update(indices[v] for v in triangle)
    # Each facet and an inner point span a simplex: a tetrahedron, or if flat a triangle.
    inner = vertices.mean(axis=0)
    edges = points[hull.simplices] - inner
    sizes = abs(np.linalg.det(edges @ axes[:, 1:] if is_flat else edges))
    centroid = inner + np.average(edges.sum(axis=1) / (hull.ndim + 1), axis=0, weights=sizes)
    coordinates = vertices.tolist()
    faces = [x for side in sides.items() if len((x := _face(coordinates, *side)).corners) > 2]
    place = {v: k for k, v in enumerate(sorted({v for face in faces for v in face.corners}))}
    faces = [Face(face.normal, tuple(place[v] for v in face.corners)) for face in faces]
    return centroid, vertices[[*place]] - centroid, tuple(faces)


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


def _face(vertices: list[list[float]], normal: tuple[float, ...], members: set[int]) -> Face:
    """The convex outline of some vertices, counterclockwise about the normal (Andrew's algorithm).

    Most faces are triangles, for which NumPy would be slow.
    """
    length, axis = math.hypot(*normal), max(range(3), key=lambda k: abs(normal[k]))
    i, j = ((axis + k) % 3 for k in ((1, 2) if normal[axis] > 0 else (2, 1)))
    points, corners = sorted((vertices[v][i], vertices[v][j], v) for v in members), []
    for half in points, points[::-1]:
        chain: list[tuple[float, float, int]] = []
        for x, y, v in half:
            while len(chain) > 1:
                (x0, y0, _), (x1, y1, _) = chain[-2:]
                if (x1 - x0) * (y - y0) > (y1 - y0) * (x - x0):
                    break
                chain.pop()
            chain.append((x, y, v))
        corners += [v for _, _, v in chain[:-1]]
    return Face((normal[0] / length, normal[1] / length, normal[2] / length), tuple(corners))


def ceiling(hull: Geom) -> float:
    """The height above the hull's origin up to which other corners than the deepest may touch.

    It is 0, as in MuJoCo. But a flat hull's origin is in its faces, so all their corners may.
    """
    return 2 * max(math.hypot(*v) for v in hull.vertices) if len(hull.faces) == 2 else 0.0
