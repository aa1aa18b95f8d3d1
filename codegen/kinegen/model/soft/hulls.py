"""Convex hulls, and which of their corners may touch a plane."""

from __future__ import annotations

import math
import operator
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from kinegen.model import values
from kinegen.model.records import Matrix
from kinegen.model.soft.scene import Face
from kinegen_runtime import ModelError

#: Triangles whose unit normals agree to so many decimals make one face. Files keep
#: seven digits of a vertex, which leaves the normal of a narrow triangle few.
_COPLANAR_DECIMALS = 3


def convex_hull(points: Matrix) -> tuple[Matrix, Matrix, tuple[Face, ...]]:
    """The centre of its volume, its vertices from there, and its faces."""
    from scipy.spatial import ConvexHull, QhullError

    try:
        hull = ConvexHull(points)
    except (QhullError, ValueError):
        raise ModelError("a hull needs vertices that are not all in one plane") from None
    vertices, places = points[hull.vertices], {int(v): i for i, v in enumerate(hull.vertices)}
    sides: dict[tuple[float, ...], set[int]] = defaultdict(set)
    for triangle, plane in zip(hull.simplices, hull.equations, strict=True):
        sides[tuple(plane[:3].round(_COPLANAR_DECIMALS))].update(places[v] for v in triangle)
    faces = []
    for normal, members in sides.items():
        corners = np.array(sorted(members))
        arms = vertices[corners] - vertices[corners].mean(axis=0)
        angles = np.arctan2(np.cross(arms[0], arms) @ normal, arms @ arms[0])
        around = tuple(corners[np.argsort(angles)].tolist())
        faces.append(Face(values.direction(normal, "a normal"), around))
    inside = vertices.mean(axis=0)
    edges = points[hull.simplices] - inside
    centre = inside + np.average(edges.sum(axis=1) / 4, axis=0, weights=abs(np.linalg.det(edges)))
    return centre, vertices - centre, tuple(faces)


def companions(vertices: Matrix, face: Face, deepest: int) -> list[int]:
    """The other corners of a face that may touch beside the deepest.

    Of more than three, MuJoCo takes those that span a large quadrilateral with it. It moves the
    last, and then each of the two others, on around the face while the area grows.
    """
    start, count = face.corners.index(deepest), len(face.corners)
    ring = [*face.corners[start:], *face.corners[:start]]
    if count <= 4:
        return ring[1:]
    points, chosen = (vertices[ring] - vertices[deepest]).tolist(), [1, 2, 3]

    def area(b: int, c: int, d: int) -> float:
        """Twice that of the quadrilateral: the length of the cross product of its diagonals."""
        x, y, z = points[c % count]
        u, v, w = map(operator.sub, points[d % count], points[b % count])
        return math.hypot(y * w - z * v, z * u - x * w, x * v - y * u)

    def advances(corner: int) -> Iterator[None]:
        while area(*(k + (i == corner) for i, k in enumerate(chosen))) > area(*chosen):
            chosen[corner] += 1
            yield

    for _ in advances(2):
        list(advances(1))
        list(advances(0))
    return [ring[k % count] for k in chosen]
