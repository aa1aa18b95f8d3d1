"""The least overlap of two cores, by the expanding polytope algorithm (EPA)."""

from __future__ import annotations

from typing import Annotated

import sympy as sp

from kinegen.derive.algebra.vectors import CYCLE, Vector
from kinegen.derive.geometry.minkowski import (
    POINT_SIZE,
    SIMPLEX_SIZE,
    ConvexPairs,
    Pair,
    PairArray,
    Simplex,
    position,
    support,
)
from kinegen.derive.geometry.points import normalized_or, select, tangent_of
from kinegen.program.arrays import Array, scratch, stored
from kinegen.program.iteration import iterate, until
from kinegen.program.operands import Index, Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import as_index, branch, broadcast, let, loop, note, round_off
from kinegen.program.reductions import root
from kinegen.program.routine import Out, Routine
from kinegen_runtime.package.abi import Status

_VERTICES = 128
#: A polytope of V vertices has 2 V - 4 triangles.
_FACES = 2 * _VERTICES


@Routine
def epa(pairs: ConvexPairs, pair: PairArray, result: Annotated[Array, Out(SIMPLEX_SIZE)]) -> None:
    """Replace GJK's simplex of two cores that overlap by that of their least overlap.

    If the polytope runs out of vertices, as it may for concentric round shapes, the normal is the
    best that was tried. In any case the distance is the overlap along the normal, negated.
    """
    cores, simplex = Pair(pairs, pair), Simplex.of(result)
    tolerance = cores.tolerance
    _complete_triangle(pairs, pair, simplex)
    beyond = let(2 * (cores.first.size + cores.second.size))
    polytope, direction = _Polytope(simplex, beyond), scratch("direction", 3)
    simplex.distance[0] = -2 * beyond
    with iterate(_VERTICES - 3, Status.OK) as k:
        polytope.close(k + 2)
        *normal, lower = polytope.nearest_face()
        direction.write(normal)
        support(pairs, pair, direction, polytope.vertices[k + 3])
        w = position(polytope.vertices, k + 3)
        overlap = let(Vector(normal).dot(w))
        with branch(-overlap > simplex.distance[0]):
            simplex.normal.write(normal)
            simplex.distance[0] = -overlap
        until((overlap - lower <= tolerance) | (broadcast(k) >= _VERTICES - 4))
        polytope.open(w, tolerance / 2, cores.resolution / 4)
    polytope.face_on_normal(simplex)


def _complete_triangle(pairs: ConvexPairs, pair: PairArray, simplex: Simplex) -> None:
    """Give a point or a segment more support points: of six, the one that spans most with it."""
    points, candidate = simplex.points, scratch("candidate", POINT_SIZE)
    directions, widest = scratch("directions", 6, 3), scratch("widest", 1)
    with loop(1, 3) as k, branch(simplex.weights[k] <= 0):
        origin, has_edge = position(points, 0), let(broadcast(k) > 1)
        edge = (position(points, 1) - origin).bound()
        axis = normalized_or(Vector.unit(0), edge, 0)
        tangent, widest[0] = tangent_of(axis), 0
        basis = axis, tangent, axis.cross(tangent).bound()
        directions.flat.write(sign * x for v in basis for sign in (1, -1) for x in v)
        with loop(0, 6) as d:
            support(pairs, pair, directions[d], candidate)
            arm = (Vector(candidate[:3]) - origin).bound()
            span = select(has_edge, arm.cross(axis), arm)
            with branch(span.dot(span) > widest[0]):
                widest[0] = span.dot(span)
                points[k].write(candidate)


class _Polytope:
    """The convex hull of some support points. It starts as a triangle with two sides.

    Faces have signed distances, so the origin need not be strictly inside.
    """

    def __init__(self, simplex: Simplex, beyond: Scalar) -> None:
        self.vertices = scratch("vertices", _VERTICES, POINT_SIZE)
        self.vertices[:3].flat.copy_from(simplex.points)
        #: Each face's outward normal, its distance, and its vertices counterclockwise.
        self._faces, self._beyond = scratch("faces", _FACES, 7), beyond
        #: The directed edges around a hole.
        self._horizon = scratch("horizon", _FACES, 2)
        self._horizon[:2].flat.write([0, 1, 1, 0])
        self._face_count, self._edge_count = stored("face_count", [0]), stored("edge_count", [2])

    def _position(self, number: Scalar) -> Vector:
        return position(self.vertices, as_index(number, _VERTICES - 1))

    def close(self, apex: Index) -> None:
        note("Join each edge of the horizon to the newest vertex.")
        w = position(self.vertices, apex)
        with loop(0, as_index(self._edge_count[0], _FACES)) as e:
            start, end = self._horizon[e]
            a = self._position(start)
            n = (self._position(end) - a).cross(w - a).bound()
            length = root(n.dot(n))
            n = (n * Select(length > 0, 1 / length, 0)).bound()
            distance = Select(length > 0, let(n.dot(w)), self._beyond)
            _append(self._faces, self._face_count, [*n, distance, start, end, broadcast(apex)])

    def nearest_face(self) -> list[Scalar]:
        """Its normal and its distance."""
        least = stored("least", [self._faces[0][3], 0])
        with loop(1, as_index(self._face_count[0], _FACES)) as f:
            distance, (so_far, face) = self._faces[f][3], least
            least.write(select(distance < so_far, (distance, broadcast(f)), (so_far, face)))
        return list(self._faces[as_index(least[1], _FACES - 1)][:4])

    def open(self, w: Vector, clearance: Scalar, noise: Scalar) -> None:
        """The vertex sees the faces that it is above by the clearance, and by more than round-off.

        A noise ε in its vertices tilts a triangle of least altitude h by ε / h. Without that term,
        round-off would choose among coplanar slivers, as on a cylinder's side, and tear the hull.
        """
        note("Remove the faces that the new vertex sees. Edges that two of them share cancel.")
        self._edge_count[0], clearance = 0, let(clearance)
        with loop(0, as_index(self._face_count[0], _FACES), reverse=True) as f:
            face = self._faces[f]
            with branch((height := let(Vector(face[:3]).dot(w) - face[3])) > clearance):
                corners = list(face[4:])
                a, b, c = map(self._position, corners)
                u, v, arm = (b - a).bound(), (c - a).bound(), (w - a).bound()
                area, sides = let(Vector(face[:3]).dot(u.cross(v))), let(u.dot(u) + v.dot(v))
                with branch(height * area > noise * root(sides * let(arm.dot(arm)))):
                    for _, j, k in CYCLE:
                        self._toggle_edge(corners[j], corners[k])
                    _remove(self._faces, self._face_count, f)

    def _toggle_edge(self, start: Scalar, end: Scalar) -> None:
        twin = stored("twin", [-1])
        with loop(0, as_index(self._edge_count[0], _FACES)) as e:
            is_twin = sp.Eq(self._horizon[e][0], end) & sp.Eq(self._horizon[e][1], start)
            twin[0] = Select(is_twin, broadcast(e), twin[0])
        found = twin[0]
        with branch(found >= 0):
            _remove(self._horizon, self._edge_count, as_index(found, _FACES - 1))
        with branch(found < 0):
            _append(self._horizon, self._edge_count, [start, end])

    def face_on_normal(self, simplex: Simplex) -> None:
        note("Of the triangles in the nearest plane, find the one that the normal passes through.")
        n, best = Vector(simplex.normal), stored("best", [-1 / round_off()])
        with loop(0, as_index(self._face_count[0], _FACES)) as f:
            face = self._faces[f]
            with branch(Vector(face[:3]).dot(n) > 0.5):
                corners = list(face[4:])
                p = [self._position(v) - n * face[3] for v in corners]
                areas = [let(n.dot(p[j].cross(p[k]))) for _, j, k in CYCLE]
                weights = (Vector(areas) * (1 / let(sum(areas)))).bound()
                least = let(sp.Min(*weights, evaluate=False))
                with branch(least > best[0]):
                    best[0] = least
                    simplex.weights.write(weights)
                    for k, v in enumerate(corners):
                        simplex.points[k].write(self.vertices[as_index(v, _VERTICES - 1)])


def _append(rows: Array, count: Array, row: list[Scalar]) -> None:
    rows[as_index(count[0], len(rows) - 1)].write(row)
    count.add_at(0, 1)


def _remove(rows: Array, count: Array, k: Index) -> None:
    """The last row takes its place."""
    count.add_at(0, -1)
    rows[k].write(rows[as_index(count[0], len(rows) - 1)])
