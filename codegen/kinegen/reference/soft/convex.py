"""The contacts of any two convex shapes: one, or the corners of the patch where flat parts meet."""

from __future__ import annotations

from itertools import combinations, combinations_with_replacement, product
from typing import NamedTuple

import numpy as np

from kinegen.model.records import Matrix
from kinegen.reference.rotation import cross
from kinegen.reference.soft.points import Colliders, ContactPoint, Placed, unit
from kinegen.reference.soft.separation import nearest
from kinegen.reference.soft.solids import solid

#: MuJoCo takes faces as opposed, and an edge as flat on a face, within 5.1°.
_FACE_COSINE, _EDGE_SINE = 0.996, 0.0888
#: Lengths and areas that differ by less than this fraction are equal.
_EQUAL = 1e-9
_CAP = np.array([(np.cos(x), np.sin(x), 0) for x in np.arange(16) * np.pi / 8])


class _Polygon(NamedTuple):
    normal: Matrix
    #: Counterclockwise about the outward normal.
    corners: Matrix


class _Feature(NamedTuple):
    """The vertex, edge or face of a shape that is farthest in some direction."""

    vertex_count: int
    #: Those that contain it. An edge is its two ends.
    faces: list[_Polygon]
    edges: list[Matrix]


def contacts(a: Placed, b: Placed, margin: float) -> list[ContactPoint]:
    if not (contact := nearest(a, b, margin)):
        return []
    return patch(a, b, contact, margin) or [contact]


def one_contact(a: Placed, b: Placed, margin: float) -> list[ContactPoint]:
    return list(filter(None, [nearest(a, b, margin)]))


def patch(a: Placed, b: Placed, contact: ContactPoint, margin: float) -> list[ContactPoint]:
    """Of the two most opposed faces, or else of the edge that lies flattest on a face."""
    n = contact.normal
    first, second = _feature(a, n), _feature(b, -n)
    if opposed := list(product(first.faces, second.faces)):
        face, other = min(opposed, key=lambda faces: float(faces[0].normal @ faces[1].normal))
        if face.normal @ other.normal < -_FACE_COSINE:
            return _clipped(face, other.corners, -other.normal, margin)
    sides = [(first.edges, second.faces, -1), (second.edges, first.faces, 1)]
    has_first_edge = first.vertex_count < 3 and bool(second.faces)
    has_first_edge &= first.vertex_count <= second.vertex_count or not first.faces
    edges, faces, sign = sides[0 if has_first_edge else 1]

    def tilt(edge: Matrix, face: _Polygon) -> float:
        return abs(float(unit(edge[1] - edge[0], face.normal) @ face.normal))

    if flat := [x for x in product(edges, faces) if tilt(*x) < _EDGE_SINE]:
        edge, face = min(flat, key=lambda x: tilt(*x))
        radius = solid((a if has_first_edge else b).geom).radius
        return _clipped(face, edge - radius * face.normal, sign * face.normal, margin)
    return []


def _feature(shape: Placed, direction: Matrix) -> _Feature:
    own, local, kind = solid(shape.geom), direction @ shape.R, shape.geom.kind
    heights = own.vertices @ local
    top = np.flatnonzero(heights >= heights.max() - _EQUAL * shape.geom.radius).tolist()
    faces: list[tuple[Matrix, Matrix]] = []
    edges: list[Matrix] = []
    if kind in ("capsule", "cylinder"):
        outward = unit(local * own.semi_axes, np.zeros(3))
        edges = [own.vertices + shape.radius * outward]
        if kind == "cylinder" and len(top) == 1:
            sign = np.sign(local[2])
            faces = [(np.eye(3)[2] * sign, own.vertices[top] + shape.radius * _CAP * (1, sign, 0))]
    else:
        for face in (face for face in own.faces_at[top[0]] if set(top) <= set(face.corners)):
            faces.append((np.array(face.normal), own.vertices[list(face.corners)]))
            before = face.corners[face.corners.index(top[0]) - 1]
            edges.append(own.vertices[[top[0], before]])
        edges = edges if len(top) == 1 else [own.vertices[top]] * (len(top) == 2)
    return _Feature(
        len(top),
        [
            _Polygon(shape.R @ n, shape.p + x @ shape.R.T)
            for n, x in faces
            if n @ local > _EDGE_SINE
        ],
        [shape.p + edge @ shape.R.T for edge in edges],
    )


def _clipped(face: _Polygon, polygon: Matrix, n: Matrix, margin: float) -> list[ContactPoint]:
    """A contact of normal n at each corner of the part of a polygon or edge that is over a face."""
    points = list(polygon)
    for start, end in zip(face.corners, np.roll(face.corners, -1, axis=0), strict=True):
        points = inside_half_space(points, start, cross(face.normal, end - start))
    heights = [float((x - face.corners[0]) @ face.normal) for x in points]
    cosine = float(n @ face.normal)
    found = [
        ContactPoint(h * abs(cosine), x - h * face.normal + h * cosine / 2 * n, n)
        for x, h in zip(points, heights, strict=True)
        if h < margin
    ]
    return _largest_quadrilateral(found) if len(found) > 4 else found


def inside_half_space(points: list[Matrix], origin: Matrix, inward: Matrix) -> list[Matrix]:
    """One step of Sutherland and Hodgman's clipping."""
    kept, heights = [], [float((x - origin) @ inward) for x in points]
    for k, (x, height) in enumerate(zip(points, heights, strict=True)):
        if (height < 0) != (heights[k - 1] < 0) and (k or len(points) > 2):
            kept.append(x + (points[k - 1] - x) * height / (height - heights[k - 1]))
        if height >= 0:
            kept.append(x)
    return kept


def _largest_quadrilateral(found: list[ContactPoint]) -> list[ContactPoint]:
    points, choices = (
        np.array([x.point for x in found]),
        np.array(list(combinations(range(len(found)), 4))),
    )
    a, b, c, d = points[choices.T]
    areas = np.linalg.norm(np.cross(c - a, d - b), axis=1)
    return [found[k] for k in choices[np.argmax(areas > (1 - _EQUAL) * areas.max())]]


_KINDS = "sphere", "capsule", "ellipsoid", "cylinder", "box", "hull"
COLLIDERS: Colliders = dict.fromkeys(combinations_with_replacement(_KINDS, 2), contacts)
