"""The features by which two shapes can meet: faces, edges, corners, caps, rims and so on.

A `Meeting` says where to aim. What was reached is then read from the reference's deepest contact.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from kinegen.model.records import Matrix
from kinegen.model.soft.scene import Geom
from kinegen.reference.soft.points import ContactPoint, Placed, unit
from kinegen.reference.soft.solids import solid

_FEATURES = {
    "height_field": ("face", "peak", "valley", "wall"),
    "sphere": ("surface",),
    "capsule": ("side", "end"),
    "ellipsoid": ("surface",),
    "cylinder": ("cap", "side", "rim"),
    "box": ("face", "edge", "corner"),
    "hull": ("face", "edge", "corner"),
}
#: A corner overlaps these only for an instant, before a face or an edge takes over.
_SHARP = "corner", "peak", "edge", "rim"
#: The places of a height field at which one feature of the other shape is enough.
_PLACES = "valley", "wall"
#: In radians: a face or an edge that is tilted by less counts as flat against the other shape.
FLAT = 0.015


class Meeting(NamedTuple):
    first: str
    second: str
    #: Whether the centre of a sphere, or the axis of a capsule, is in the other shape.
    is_inside: bool = False

    def __str__(self) -> str:
        inside = ", with the centre inside" if self.is_inside else ""
        return f"{self.second} on {self.first}{inside}"


class Feature(NamedTuple):
    """In the shape's frame: a point of it, without the shape's ball, and an outward normal."""

    point: Matrix
    normal: Matrix


def meetings(first: Geom, second: Geom) -> list[Meeting]:
    wanted = []
    for a, b in product(_FEATURES[first.kind], _FEATURES[second.kind]):
        is_fleeting = {a, b} <= {*_SHARP} and {a, b} & {"corner", "peak"}
        if not is_fleeting and (a not in _PLACES or b == _FEATURES[second.kind][-1]):
            wanted.append(Meeting(a, b))
        if ball_radius(first, second) and not {a, b} & {*_SHARP, *_PLACES}:
            wanted.append(Meeting(a, b, is_inside=True))
    return wanted


def meeting_at(a: Placed, b: Placed, contacts: Sequence[ContactPoint]) -> Meeting:
    """That of the first contact, which is the deepest."""
    contact = contacts[0]
    is_inside = 0 < ball_radius(a.geom, b.geom) < -contact.distance
    first = _name(a.geom, contact.normal @ a.R)
    if a.geom.heights:
        first = _name_on_field(a, contacts[:1] if is_inside else contacts)
    return Meeting(first, _name(b.geom, -contact.normal @ b.R), is_inside)


def _name(geom: Geom, normal: Matrix) -> str:
    """Of the feature that has this outward normal."""
    if geom.kind in ("box", "hull"):
        vertices = solid(geom).vertices
        arms = vertices[np.argmax(vertices @ normal)] - vertices
        level = np.sum(arms @ normal <= FLAT * np.linalg.norm(arms, axis=1))
        return ("corner", "edge", "face")[min(level, 3) - 1]
    if geom.kind not in ("capsule", "cylinder"):
        return "surface"
    if abs(normal[2]) < FLAT:
        return "side"
    return "end" if geom.kind == "capsule" else "cap" if np.hypot(*normal[:2]) < FLAT else "rim"


def feature(shape: Placed, name: str, other: Placed, rng: np.random.Generator) -> Feature:
    """One of this name on the side that faces another shape."""
    geom, place = shape.geom, (other.p - shape.p) @ shape.R
    if geom.heights:
        return _of_field(geom, name, place)
    towards = -other.R[:, 2] @ shape.R if other.geom.heights else unit(place, np.eye(3)[0])
    towards = unit(towards + rng.normal(0, 0.5, 3), towards)
    if geom.kind in ("box", "hull"):
        return _of_polytope(geom, name, towards, rng)
    outward, up = unit(towards * (1, 1, 0), np.eye(3)[0]), np.copysign(np.eye(3)[2], towards[2])
    (radius, half_length, _), disc = geom.size, solid(geom).semi_axes[0]
    if name == "cap":
        return Feature(half_length * up + rng.uniform(0.3, 0.7) * radius * outward, up)
    if name == "side":
        return Feature(rng.uniform(0.2, 0.6) * half_length * up + disc * outward, outward)
    normal = towards if name == "surface" else unit(outward + rng.uniform(0.5, 2) * up, up)
    return Feature(solid(geom).support(normal)[1], normal)


def outermost(geom: Geom, centre: Matrix) -> tuple[float, Feature]:
    """How far it reaches from a point of its link, and its point that does so."""
    own, centre = solid(geom), (centre - geom.placement.xyz) @ geom.placement.rotation
    point = own.vertices[np.argmax(np.linalg.norm(own.vertices - centre, axis=1))] + own.semi_axes
    for _ in range(10):  # On a curved shape, this ascends to a maximum of the distance.
        point = own.support(point - centre)[1]
    reach = float(np.linalg.norm(point - centre)) + own.radius
    return reach, Feature(point, unit(point - centre, np.eye(3)[0]))


def _of_polytope(geom: Geom, name: str, towards: Matrix, rng: np.random.Generator) -> Feature:
    """A face, an edge of it or a corner. The face is a wide one that points that way."""
    own = solid(geom)
    cosines = np.array([face.normal for face in own.faces]) @ towards
    facing = np.flatnonzero(cosines >= cosines.max() - 0.2)
    polygons = {k: own.vertices[list(own.faces[k].corners)] for k in rng.permutation(facing)[:30]}
    widest = max(polygons, key=lambda k: np.linalg.svd(polygons[k] - polygons[k][0])[1][1])
    face, corners = own.faces[widest], polygons[widest]
    k = int(rng.integers(len(corners)))
    if name == "face":  # Off its centre, so that another face is clipped.
        point = np.average([corners.mean(axis=0), corners[k]], 0, rng.uniform(1, 2, 2))
        return Feature(point, np.array(face.normal))
    ends = [face.corners[k], face.corners[k - 1]][: 2 if name == "edge" else 1]
    point = np.average(own.vertices[ends], 0, rng.uniform(1, 2, len(ends)))
    normals = np.array([x.normal for x in own.faces_at[ends[0]] if ends[-1] in x.corners])
    normal = rng.uniform(1, 1.5, len(normals)) @ normals
    return Feature(point, unit(point if len(own.faces) == 2 else normal, towards))


def _grid(field: Geom, place: Matrix) -> tuple[Matrix, Matrix]:
    """The corners of the cell nearest to a place, by row and column, and the place in it."""
    assert field.heights
    z, half = field.heights.array, np.array(field.size[:2])
    cells = np.array(z.shape[::-1]) - 1
    at = np.clip((place[:2] / half + 1) / 2, 0, 1) * cells
    column, row = start = np.minimum(at.astype(int), cells - 1)
    x, y = np.meshgrid(*(2 * (start[:, None] + (0, 1)) / cells[:, None] - 1) * half[:, None])
    return np.stack([x, y, z[row : row + 2, column : column + 2]], axis=-1), at - start


def triangle_under(field: Geom, place: Matrix) -> Feature:
    """The centroid and normal of the triangle that is nearest to a place, seen from above."""
    cell, (u, v) = _grid(field, place)
    a, b, c = (
        (cell[0, 0], cell[0, 1], cell[1, 1]) if u > v else (cell[0, 0], cell[1, 1], cell[1, 0])
    )
    return Feature((a + b + c) / 3, unit(np.cross(b - a, c - a), np.eye(3)[2]))


def over_field(field: Placed, shape: Placed) -> ContactPoint:
    """The contact of a shape with the plane of the triangle that is under its centre."""
    centroid, normal = triangle_under(field.geom, (shape.p - field.p) @ field.R)
    n, own = field.R @ normal, solid(shape.geom)
    lowest = shape.p + shape.R @ own.support(-n @ shape.R)[1] - own.radius * n
    return ContactPoint(float((lowest - field.p - field.R @ centroid) @ n), lowest, n)


def _of_field(field: Geom, name: str, place: Matrix) -> Feature:
    half, up = np.array([*field.size[:2], np.inf]), np.eye(3)[2]
    if name == "face":
        return triangle_under(field, place)
    if name == "wall":
        axis = np.argmin(half - np.abs(place))
        normal = np.copysign(np.eye(3)[axis], place[axis])
        point = triangle_under(field, place + 2 * half[axis] * normal).point
        point[axis], point[2] = half[axis] * normal[axis], (point[2] - field.size[2]) / 2
        return Feature(point, normal)
    for _ in range(20):  # Uphill or downhill, to the extreme corner of the four cells around.
        cell = _grid(field, place)[0]
        around = np.array(list(product((-0.5, 0.5), (-0.5, 0.5), [0]))) * (cell[1, 1] - cell[0, 0])
        corners = np.reshape([_grid(field, place + x)[0] for x in around], (-1, 3))
        is_inner = (np.abs(corners) < half - cell[1, 1] / 2 + cell[0, 0] / 2).all(axis=1)
        heights = corners[:, 2] if name == "peak" else -corners[:, 2]
        place = corners[np.lexsort((heights, is_inner))[-1]]
    return Feature(place, up)


def _name_on_field(field: Placed, contacts: Sequence[ContactPoint]) -> str:
    """A ridge counts as a peak. In a valley, the normals of two contacts converge."""
    deepest, *others = contacts
    for other in others:
        turn, apart = other.normal - deepest.normal, other.point - deepest.point
        if turn @ apart < -FLAT * np.linalg.norm(apart):
            return "valley"
    point, normal = (deepest.point - field.p) @ field.R, deepest.normal @ field.R
    point -= deepest.distance / 2 * normal
    if np.linalg.norm(normal - triangle_under(field.geom, point).normal) < FLAT:
        return "face"
    return "wall" if abs(normal[2]) < FLAT else "peak"


def ball_radius(first: Geom, second: Geom) -> float:
    """The sum of the radii of those that are spheres or capsules."""
    return solid(first).radius + solid(second).radius


def thickness(*geoms: Geom) -> float:
    """The least half size of some shapes' bounding boxes. Fields and flat sides do not count."""
    halves = [solid(geom).box[1] for geom in geoms if geom.kind not in ("plane", "height_field")]
    return float(min(half[half > 1e-3 * half.max()].min() for half in halves))
