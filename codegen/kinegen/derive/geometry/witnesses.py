"""The witness points a and b of two cores, refined by Newton's method and differentiated.

They satisfy b - a = s n for the normal n and the distance s. Each core has flat directions e, along
which its witness slides freely and to which n is perpendicular, and a matrix H of radii of
curvature, so that its support point moves by H dn. Linearised, with slides u,

    (H_a + H_b + s I) dn + Σ u e = r in the tangent plane,    e·dn = y for each flat e.

With the residuals as r and y that is a Newton step, and with the motion of B it is the derivative.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import sympy as sp

from kinegen.derive.algebra.vectors import Matrix, Vector, dot
from kinegen.derive.geometry.hulls import Hull
from kinegen.derive.geometry.minkowski import (
    POINT_SIZE,
    SIMPLEX_SIZE,
    ConvexPairs,
    Pair,
    PairArray,
    Simplex,
    support,
)
from kinegen.derive.geometry.points import normalized_or, select, tangent_of
from kinegen.program.arrays import Array, scratch, stored
from kinegen.program.iteration import iterate, until
from kinegen.program.operands import Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import branch, let, note, round_off
from kinegen.program.routine import In, Out, Routine
from kinegen_runtime.package.abi import Status

_NEWTON_STEPS = 6
#: A Newton step may move a witness by at most this fraction of the smaller core's size.
_TRUST = 0.1
WITNESS_SIZE = 27


class Feature(NamedTuple):
    """The vertex, edge or face of a core's polytope that a simplex names."""

    hull: Hull
    #: Three vertex numbers, of which the distinct ones come first.
    vertices: tuple[Scalar, Scalar, Scalar]
    vertex_count: Scalar

    @staticmethod
    def pair(cores: Pair, vertices: Sequence[Scalar]) -> list[Feature]:
        features = []
        for hull, (u, v, w) in zip(cores, (vertices[:3], vertices[3:]), strict=True):
            v = let(Select(sp.Eq(u, v), w, v))
            count = let(Select(sp.Eq(u, v), 1, Select(sp.Eq(u, w) | sp.Eq(v, w), 2, 3)))
            features.append(Feature(hull, (u, v, w), count))
        return features

    def corner(self, k: int) -> Vector:
        return self.hull.vertex(self.hull.tables.vertex_index(self.vertices[k]))


@dataclass(frozen=True)
class Witness:
    """The linearisation of a contact of two cores."""

    normal: Vector
    #: That on A.
    point: Vector
    distance: Scalar
    #: Two directions in the tangent plane. Flat ones come first.
    directions: Sequence[Vector]
    #: For each: 1 if A is flat along it, -1 if B is, and otherwise 0.
    owners: Sequence[Scalar]
    #: H_a and H_b.
    radii: Sequence[Matrix]

    @staticmethod
    def of(entries: Iterable[Scalar]) -> Witness:
        x = list(entries)
        radii = Matrix.symmetric(x[15:21]), Matrix.symmetric(x[21:])
        directions = Vector(x[7:10]), Vector(x[10:13])
        return Witness(Vector(x[:3]), Vector(x[3:6]), x[6], directions, x[13:15], radii)

    def __iter__(self) -> Iterator[Scalar]:
        (e, f), (H_a, H_b) = self.directions, self.radii
        yield from (*self.normal, *self.point, self.distance, *e, *f, *self.owners)
        yield from (*H_a.upper, *H_b.upper)

    def solve(self, r: Vector, y: Sequence[Scalar]) -> tuple[Vector, Vector]:
        """The changes dn and da of the normal and of A's witness.

        Where the normal is not unique, as for concentric shapes, dn = 0.
        """
        n, (e1, e2), r = self.normal, self.directions, r.bound()
        area = let(1 / let(n.dot(e1.cross(e2))))
        f1, f2 = (e2.cross(n) * area).bound(), (n.cross(e1) * area).bound()  # The dual basis.
        G = (self.radii[0] + self.radii[1] + Matrix.scaling(self.distance)).bound()
        G11, G12, G22 = (let(u.dot(G @ v)) for u, v in ((f1, f1), (f1, f2), (f2, f2)))
        r1, r2, determinant = let(f1.dot(r)), let(f2.dot(r)), let(G11 * G22 - G12**2)
        least = let(round_off() * sp.Abs(self.distance))
        free1 = (G22 * r1 - G12 * r2) * _reciprocal_above(determinant, least * G22)
        y1 = let(Select(sp.Eq(self.owners[0], 0), free1, y[0]))
        free2 = (r2 - G12 * y1) * _reciprocal_above(G22, least)
        y2 = let(Select(sp.Eq(self.owners[1], 0), free2, y[1]))
        dn = (f1 * y1 + f2 * y2).bound()
        u1 = Select(self.owners[0] > 0, r1 - G11 * y1 - G12 * y2, 0)
        u2 = Select(self.owners[1] > 0, r2 - G12 * y1 - G22 * y2, 0)
        return dn, (self.radii[0] @ dn + e1 * u1 + e2 * u2).bound()


def _reciprocal_above(value: Scalar, least: Scalar) -> Scalar:
    is_above = let((value > least) & (value > 0))
    return let(Select(is_above, 1 / Select(is_above, value, 1), 0))


class _Surface:
    """A core near its witness point: a point, flat directions, and perhaps an ellipsoid."""

    def __init__(self, feature: Feature, simplex: Simplex, witness: Vector, sign: int) -> None:
        hull = self._hull = feature.hull
        self._sign, corner = sign, feature.corner(0)
        n = hull.local(Vector(simplex.normal))
        is_cylinder = (hull.semi_axes[0] > 0) & (hull.semi_axes[2] <= 0)
        self._is_cap = let(is_cylinder & (n[0] ** 2 + n[1] ** 2 < 64 * round_off()))
        self.flat_count = let(Select(self._is_cap, 2, feature.vertex_count - 1))
        self.flats = [
            select(self._is_cap, hull.pose.R.column(k), feature.corner(k + 1) - corner)
            for k in range(2)
        ]
        # Less its ellipsoid, the witness of a curved core is on its axis.
        axis, centre = hull.pose.R.column(2), hull.pose.p
        on_axis = centre + axis * Select(is_cylinder, let(axis.dot(witness - centre)), 0)
        self._point = select((hull.semi_axes[0] > 0) & ~self._is_cap, on_axis, witness)

    def at(self, normal: Vector) -> tuple[Vector, Matrix]:
        """Its support point, and H = (E² - x xᵀ) / |E n| for the ellipsoid's support point x."""
        hull, R = self._hull, self._hull.pose.R
        x, scale = hull.on_ellipsoid(hull.local(normal * self._sign))
        x, scale = select(self._is_cap, Vector(), R @ x), let(Select(self._is_cap, 0, scale))
        RE = Matrix([r * e for r, e in zip(row, hull.semi_axes, strict=True)] for row in R.rows)
        H = Matrix.of(
            lambda i, j: let(RE.rows[i].dot(RE.rows[j]) - x[i] * x[j]) * scale, symmetric=True
        )
        return (self._point + x).bound(), H.bound()


def _directions(a: _Surface, b: _Surface, n: Vector) -> tuple[list[Vector], list[Scalar]]:
    """A face of either core, or else an edge of each if they cross. Free directions fill up."""
    uses_a = let((a.flat_count > 1) | (a.flat_count > 0) & (b.flat_count < 2))
    count = let(Select(uses_a, a.flat_count, b.flat_count))
    owner = let(Select(count > 0, Select(uses_a, 1, -1), 0))
    first = normalized_or(n, select(uses_a, a.flats[0], b.flats[0]), 0)
    first = select(count > 0, first, tangent_of(n))
    second = select(count > 1, select(uses_a, a.flats[1], b.flats[1]), b.flats[0])
    second = normalized_or(first, second, 0)
    has_second = let((count > 1) | uses_a & (b.flat_count > 0))
    has_second = let(has_second & (let(n.dot(first.cross(second))) ** 2 > round_off()))
    owners = [owner, let(Select(has_second, Select(count > 1, owner, -1), 0))]
    return [first, select(has_second, second, n.cross(first))], owners


@Routine
def find_witness(
    pairs: ConvexPairs,
    pair: PairArray,
    found: Annotated[Array, In(SIMPLEX_SIZE)],
    result: Annotated[Array, Out(WITNESS_SIZE)],
) -> None:
    """The witness point and the linearisation of the contact that a simplex gives.

    On curved cores, Newton steps refine it for as long as they do not make the overlap greater.
    """
    cores, simplex = Pair(pairs, pair), Simplex.of(found)
    mixed = [let(dot(simplex.weights, (point[k] for point in simplex.points))) for k in range(6)]
    w, a = Vector(mixed[:3]), Vector(mixed[3:])
    features = Feature.pair(cores, simplex.vertices)
    first = _Surface(features[0], simplex, a, 1)
    second = _Surface(features[1], simplex, (a - w).bound(), -1)
    normal, best = stored("normal", simplex.normal), stored("best", [*a, simplex.distance[0]])
    farthest = scratch("farthest", POINT_SIZE)
    trust = let(_TRUST * sp.Min(*(let(hull.size + hull.radius) for hull in cores)))
    with iterate(_NEWTON_STEPS, Status.OK):
        n, point, distance = Vector(normal), Vector(best[:3]), best[3]
        (a, H_a), (b, H_b) = first.at(n), second.at(n)
        witness = Witness(n, point, distance, *_directions(first, second, n), (H_a, H_b))
        result.write(witness)
        until(cores.curved_size <= 0)
        note("Take a Newton step, and check it by the support function.")
        dn, da = witness.solve(b - a, [-e.dot(n) for e in witness.directions])
        normal.write(normalized_or(n, n + dn))
        support(pairs, pair, normal, farthest)
        best.write([*(a + da), -Vector(normal).dot(Vector(farthest[:3]))])
        moved = (Vector(best[:3]) - point).bound()
        is_sound = (best[3] >= distance - cores.resolution) & (moved.dot(moved) < trust**2)
        until(~let(is_sound))
        with branch(dn.dot(dn) < round_off()):
            result[:7].write([*normal, *best])
            until(True)
