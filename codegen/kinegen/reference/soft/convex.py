"""The contacts of any two convex shapes: one, or the corners of the patch where flat parts meet.

The choice of the patch and of its corners is MuJoCo's.
"""

from __future__ import annotations

from itertools import combinations_with_replacement, product
from typing import NamedTuple

import numpy as np

from kinegen.model.records import Matrix
from kinegen.reference.rotation import cross
from kinegen.reference.soft.points import Colliders, ContactPoint, Placed, unit
from kinegen.reference.soft.polygons import inside_half_space, quadrilateral
from kinegen.reference.soft.separation import nearest
from kinegen.reference.soft.solids import solid

#: Faces are opposed, and an edge is flat on a face, within 5.1°.
_FACE_COSINE, _EDGE_SINE = 0.996, 0.0888
#: Vertices are level if their heights differ by less than this fraction of the shape's radius.
_LEVEL = 1e-11
#: A cylinder's upper cap counts as this polygon.
_CAP = np.array([(np.cos(x), -np.sin(x), 0) for x in np.arange(16) * np.pi / 8])


class _Polygon(NamedTuple):
    normal: Matrix
    #: Clockwise about the outward normal.
    corners: Matrix


class _Feature:
    """The vertex, edge or face of a shape that is farthest in a direction."""

    def __init__(self, shape: Placed, direction: Matrix) -> None:
        self.shape, self.direction, self.solid = shape, direction, solid(shape.geom)
        heights = self.solid.vertices @ (direction @ shape.R)
        self.vertices = np.flatnonzero(heights >= heights.max() - _LEVEL * shape.geom.radius)

    def _placed(self, points: Matrix) -> Matrix:
        return self.shape.p + points @ self.shape.R.T

    @property
    def faces(self) -> list[_Polygon]:
        """Those that contain it and face its way."""
        points, first = self.solid.vertices, self.vertices[0]
        faces = [
            (np.array(face.normal), points[list(face.corners[::-1])])
            for face in self.solid.faces_at[first]
            if set(self.vertices) <= set(face.corners)
        ]
        if self.shape.geom.kind == "cylinder":
            sign = np.sign(points[first, 2])
            faces = [(sign * np.eye(3)[2], points[first] + self.shape.radius * _CAP * (1, sign, 0))]
        turned = (_Polygon(self.shape.R @ n, self._placed(corners)) for n, corners in faces)
        return [face for face in turned if face.normal @ self.direction > _EDGE_SINE]

    def edges(self, towards: Matrix) -> list[Matrix]:
        """The ends of those that contain it. A round side is its line that faces that way."""
        own, (first, *others) = self.solid, self.vertices.tolist()
        ends = [] if len(others) > 1 else others or own.neighbours(first)
        radial = unit(towards @ self.shape.R * own.semi_axes, np.zeros(3))
        aside = self.shape.R @ (own.semi_axes * radial) + own.radius * towards
        return [self._placed(own.vertices[[first, end]]) + aside for end in ends]


def contacts(a: Placed, b: Placed, margin: float) -> list[ContactPoint]:
    if not (contact := nearest(a, b, margin)):
        return []
    return patch(a, b, contact, margin) or [contact]


def one_contact(a: Placed, b: Placed, margin: float) -> list[ContactPoint]:
    return list(filter(None, [nearest(a, b, margin)]))


def patch(a: Placed, b: Placed, contact: ContactPoint, margin: float) -> list[ContactPoint]:
    """Of the two most opposed faces, or else of an edge that lies flat on a face."""
    first, second = _Feature(a, contact.normal), _Feature(b, -contact.normal)
    if opposed := list(product(first.faces, second.faces)):
        face, other = min(opposed, key=lambda faces: float(faces[0].normal @ faces[1].normal))
        if face.normal @ other.normal < -_FACE_COSINE:
            return _clipped(face, other.corners, -other.normal, margin)
    choices = [(first, second), (second, first)]
    for with_edge, with_face in sorted(choices, key=lambda x: len(x[0].vertices)):
        faces = [(float(face.normal @ with_face.direction), face) for face in with_face.faces]
        for cosine, face in sorted(faces, key=lambda x: -x[0]):
            for edge in with_edge.edges(-face.normal) if cosine > _FACE_COSINE else ():
                if abs(unit(edge[1] - edge[0], face.normal) @ face.normal) < _EDGE_SINE:
                    n = face.normal if with_face is first else -face.normal
                    return _clipped(face, edge, n, margin)
    return []


def _clipped(face: _Polygon, polygon: Matrix, n: Matrix, margin: float) -> list[ContactPoint]:
    """Contacts of normal n at the corners of the part of a polygon or edge that is over a face."""
    points = list(polygon)
    for start, end in zip(face.corners, np.roll(face.corners, -1, axis=0), strict=True):
        points = inside_half_space(points, start, cross(end - start, face.normal))

    def height(x: Matrix) -> float:
        return float((x - face.corners[0]) @ face.normal)

    points, cosine = [x for x in points if height(x) < margin], float(n @ face.normal)
    chosen = [(points[k], height(points[k])) for k in quadrilateral(points, len(points))]
    return [
        ContactPoint(h * abs(cosine), x - h * face.normal + h * cosine / 2 * n, n)
        for x, h in chosen
    ]


_KINDS = "sphere", "capsule", "ellipsoid", "cylinder", "box", "hull"
COLLIDERS: Colliders = dict.fromkeys(combinations_with_replacement(_KINDS, 2), contacts)
