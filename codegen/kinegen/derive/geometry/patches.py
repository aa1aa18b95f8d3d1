"""The several contacts of two cores whose faces, or a face and an edge, lie nearly flat together.

The rules are MuJoCo's. The incident face or edge is clipped by the sides of the reference face.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Annotated

import sympy as sp

from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.geometry.minkowski import ConvexPairs, Pair, PairArray
from kinegen.derive.geometry.points import normalized_or
from kinegen.derive.geometry.polygons import CORNER_SIZE, Corner, Polygon, quadrilateral
from kinegen.derive.geometry.witnesses import Feature
from kinegen.program.arrays import Array, scratch, stored
from kinegen.program.operands import Condition, Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import as_index, branch, broadcast, let, loop, note, when
from kinegen.program.routine import In, Out, Routine, piecewise_constant

#: Faces are opposed, and an edge is flat on a face, within 5.1°.
_FACE_COSINE, _EDGE_SINE = 0.996, 0.0888
CORNERS, PATCH_SIZE = 4, 15
#: The normal of the deepest contact, and the vertices of its simplex.
FEATURES_SIZE = 9


@dataclass(frozen=True)
class Patch:
    corner_count: Scalar
    #: Whether an edge lies on the reference face, and whether that face is B's. Each is 1 or 0.
    has_edge: Scalar
    is_reversed: Scalar
    #: A point of the reference face, and its outward normal.
    origin: Vector
    reference: Vector
    #: The contacts' normal, which points at B: that of B's face, unless B touches with an edge.
    normal: Vector
    #: If the edge is the line on a cylinder's side, w such that its radii of curvature are w wᵀ.
    rolling: Vector

    @staticmethod
    def of(entries: Iterable[Scalar]) -> Patch:
        x = list(entries)
        return Patch(x[0], x[1], x[2], *(Vector(x[k : k + 3]) for k in range(3, PATCH_SIZE, 3)))

    def __iter__(self) -> Iterator[Scalar]:
        yield from (self.corner_count, self.has_edge, self.is_reversed)
        yield from (*self.origin, *self.reference, *self.normal, *self.rolling)


class _Side:
    """One core's feature, with those of its faces that are turned towards the other core."""

    def __init__(self, feature: Feature, outward: Vector) -> None:
        self.feature, self.hull, self.outward = feature, feature.hull, outward
        tables = self.hull.tables
        #: Each face's normal and number.
        self._faces, self._count = scratch("faces", tables.faces.longest, 4), stored("count", [0])
        first, *others = map(tables.vertex_index, feature.vertices)
        with tables.faces.places(first) as j, when(face := tables.faces.items[j], ">=", 0):
            normal, shared = self.hull.normal(face), stored("shared", [0])
            for other in others:
                with tables.faces.places(other) as k, when(tables.faces.items[k], "==", face):
                    shared.add_at(0, 1)
            with branch((shared[0] > 1) & (normal.dot(outward) > _EDGE_SINE)):
                row = as_index(self._count[0], len(self._faces) - 1)
                self._faces[row].write([*normal, broadcast(face)])
                self._count.add_at(0, 1)

    def faces(self) -> Iterator[tuple[Vector, Scalar]]:
        """Yields once, within a loop of the program."""
        with loop(0, as_index(self._count[0], len(self._faces))) as k:
            yield Vector(self._faces[k][:3]), self._faces[k][3]

    def edge_ends(self) -> Iterator[Vector]:
        """The far end of the feature if that is an edge, or of each edge at it if a vertex."""
        (first, second, _), count = self.feature.vertices, self.feature.vertex_count
        tables = self.hull.tables
        with branch(count < 3), tables.faces.places(tables.vertex_index(first)) as k:
            end = Select(count > 1, second, broadcast(tables.edge_ends[k]))
            yield self.hull.vertex(tables.vertex_index(end))

    def load(self, face: Scalar, polygon: Polygon) -> None:
        """The corners of a face, clockwise about its normal."""
        tables = self.hull.tables
        with tables.corners.places(tables.face_index(face), reverse=True) as k:
            polygon.append(Corner(self.hull.vertex(tables.corners.items[k])))


class _Choice:
    """The reference face and the incident polygon. The latter stays empty if nothing lies flat."""

    def __init__(self, a: _Side, b: _Side) -> None:
        self.incident = Polygon(2 * a.hull.tables.corners.longest)
        self.patch, self.face = scratch("choice", PATCH_SIZE), scratch("reference", 1)
        note("Look for the two most opposed faces.")
        cosine, opposite = stored("cosine", [-_FACE_COSINE]), stored("opposite", [-1])
        for n_a, face_a in a.faces():
            for n_b, face_b in b.faces():
                with branch(n_a.dot(n_b) < cosine[0]):
                    cosine[0], self.face[0], opposite[0] = n_a.dot(n_b), face_a, face_b
                    self.patch.write(Patch(0, 0, 0, Vector(), n_a, -n_b, Vector()))
        with branch(opposite[0] >= 0):
            b.load(opposite[0], self.incident)
        with branch(opposite[0] < 0):
            note("Look for an edge that lies flat on a face, with the lesser feature's first.")
            self._score = stored("score", [0])
            prefers_a = let(a.feature.vertex_count <= b.feature.vertex_count)
            self._offer_edges(a, b, prefers_a, is_reversed=True)
            self._offer_edges(b, a, ~prefers_a, is_reversed=False)

    def _offer_edges(
        self, own: _Side, other: _Side, is_preferred: Condition, *, is_reversed: bool
    ) -> None:
        """Take the face that is nearest to the normal, and the first edge that is flat on it."""
        hull, start = own.hull, own.feature.corner(0)
        for n, face in other.faces():
            cosine = let(n.dot(other.outward))
            score = let(Select(cosine > _FACE_COSINE, cosine + Select(is_preferred, 1, 0), 0))
            for end in own.edge_ends():
                edge = (end - start).bound()
                is_flat = let(n.dot(edge)) ** 2 < _EDGE_SINE**2 * let(edge.dot(edge))
                with branch(is_flat & (score > self._score[0])):
                    self._score[0], self.face[0], self.incident.count[0] = score, face, 0
                    on_rim, scale = hull.on_ellipsoid(hull.local(-n))
                    aside = (hull.pose.R @ on_rim).bound()
                    rolling = hull.pose.R.column(2).cross(aside) * sp.sqrt(scale)
                    normal = -n if is_reversed else n
                    self.patch.write(Patch(0, 1, int(is_reversed), Vector(), n, normal, rolling))
                    self.incident.append(Corner(start + aside))
                    self.incident.append(Corner(end + aside))


@piecewise_constant
@Routine
def find_patch(
    pairs: ConvexPairs,
    pair: PairArray,
    features: Annotated[Array, In(FEATURES_SIZE)],
    patch: Annotated[Array, Out(PATCH_SIZE)],
    corners: Annotated[Array, Out(CORNERS, CORNER_SIZE)],
) -> None:
    """Up to four corners of the part of the incident face or edge that is over the reference face.

    If nothing lies flat, nothing is written.
    """
    cores = Pair(pairs, pair)
    normal, (first, second) = Vector(features[:3]), Feature.pair(cores, list(features[3:]))
    a, b = _Side(first, normal), _Side(second, -normal)
    choice = _Choice(a, b)
    incident, reference = choice.incident, Polygon(pairs.hulls.corners.longest)
    with branch(incident.count[0] > 0):
        chosen = Patch.of(choice.patch)
        for condition, side in (chosen.is_reversed < 1, a), (chosen.is_reversed > 0, b):
            with branch(condition):
                side.load(choice.face[0], reference)
        n, origin = chosen.reference, reference[0].point
        resolution, reach = cores.resolution, cores.reach
        note("Clip by each side of the reference face, and drop the corners that are out of reach.")
        with loop(0, reference.size) as k:
            start, end = (reference[broadcast(k) + step].point for step in (0, 1))
            incident.clip(start, normalized_or(Vector(), (end - start).cross(n), 0), resolution)
        incident.keep(lambda x: n.dot(x - origin) < reach)
        count = incident.count[0]
        places = quadrilateral(lambda k: incident[k].point, count, incident.size)
        with loop(0, as_index(count, CORNERS)) as k:
            corners[k].write(incident[places[k]])
        patch.write(replace(chosen, corner_count=sp.Min(count, CORNERS), origin=origin))
