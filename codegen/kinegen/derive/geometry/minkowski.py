"""The Minkowski difference A - B of two cores, in the frame of A.

Its support function h(n) is their overlap along the unit normal n, which points at B. So their
signed distance is the greatest -h(n).
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Annotated, NamedTuple

import sympy as sp

from kinegen.derive.algebra.spatial import Pose
from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.geometry.hulls import Hull, Hulls, Prism
from kinegen.program import statements as st
from kinegen.program.arrays import Array, stored
from kinegen.program.operands import Index, Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, round_off
from kinegen.program.routine import In, Out, Routine
from kinegen.program.settings import SettingArrays

#: A support point of the difference: a - b, then a, then the numbers of the two vertices.
POINT_SIZE = 8
#: On curved shapes, GJK and EPA stop at this fraction of √round_off times their least semi-axis.
#: Newton's method then converges in two steps.
_CURVED_TOLERANCE = 0.003


class ConvexPairs:
    """What the routines for two cores are derived for: any two shapes, or a prism and a shape."""

    def __init__(self, hulls: Hulls, settings: SettingArrays, *, has_prism: bool = False) -> None:
        self.hulls, self.settings, self.has_prism = hulls, settings, has_prism
        self.prefix = "prism_" if has_prism else "convex_"
        self.programs: dict[object, st.Program] = {}
        self.sizes = {"pair": 14 + (18 if has_prism else 1)}

    def cores(self, pair: Array) -> tuple[Hull, Hull]:
        return (
            Prism(self.hulls, pair[14:].reshaped(6, 3))
            if self.has_prism
            else Hull(self.hulls, pair[14], Pose())
        ), Hull(self.hulls, pair[12], pose_and_margin(pair)[0])

    def direction(self, pair: Array) -> Vector:
        """A guess of the normal, of any length, from which the searches start."""
        return pose_and_margin(pair)[0].p

    def growth(self, pair: Array, normal: Vector) -> tuple[Vector, Vector]:
        """Zeros, with the derivatives of the two support points by the shapes' sizes."""
        return Vector(), Vector()


def packed(first: Iterable[Scalar], second: Scalar, pose: Pose, margin: Scalar) -> Array:
    """The argument that `Pair` reads. `first` is a shape's number, or a prism's vertices."""
    return stored("pair", [*pose, second, margin, *first])


def pose_and_margin(pair: Array) -> tuple[Pose, Scalar]:
    return Pose.of(pair[:12]), pair[13]


PairArray = Annotated[Array, In("pair")]


class Pair:
    def __init__(self, pairs: ConvexPairs, array: Array) -> None:
        self.first, self.second = pairs.cores(array)
        self.margin = pose_and_margin(array)[1]

    @property
    def reach(self) -> Scalar:
        """The distance of the cores below which the shapes have a contact."""
        return let(self.margin + self.first.radius + self.second.radius)

    @property
    def resolution(self) -> Scalar:
        """A length that is round-off."""
        return let(round_off() / 8 * let(self.first.size + self.second.size))

    @property
    def curved_size(self) -> Scalar:
        """The least radius of an ellipsoid or a disc along x or y, or zero for two polytopes."""
        a, b = (let(sp.Min(*hull.semi_axes.entries[:2], evaluate=False)) for hull in self)
        return let(Select((a > 0) & (a < b) | (b <= 0), a, b))

    @property
    def tolerance(self) -> Scalar:
        """For the gap between the upper and lower bounds of the distance."""
        return let(self.resolution + _CURVED_TOLERANCE * sp.sqrt(round_off()) * self.curved_size)

    def __iter__(self) -> Iterator[Hull]:
        return iter((self.first, self.second))


class Simplex(NamedTuple):
    """Where two cores are nearest, or overlap least."""

    #: Three support points, of which those with a weight come first. The others repeat the first.
    points: Array
    #: The barycentric coordinates of the point on the normal.
    weights: Array
    normal: Array
    #: One number: -h(normal).
    distance: Array

    @staticmethod
    def of(array: Array) -> Simplex:
        points, rest = array[: 3 * POINT_SIZE], array[3 * POINT_SIZE :]
        return Simplex(points.reshaped(3, POINT_SIZE), rest[:3], rest[3:6], rest[6:])

    @property
    def vertices(self) -> list[Scalar]:
        """The numbers of A's three, and then of B's."""
        return [point[k] for k in (POINT_SIZE - 2, POINT_SIZE - 1) for point in self.points]


SIMPLEX_SIZE = 3 * POINT_SIZE + 7


def position(points: Array, k: Index) -> Vector:
    return Vector(points[k][:3])


@Routine
def support(
    pairs: ConvexPairs,
    pair: PairArray,
    normal: Annotated[Array, In(3)],
    point: Annotated[Array, Out(POINT_SIZE)],
) -> None:
    """The support point a - b of the Minkowski difference, then a, then the two vertices."""
    first, second = Pair(pairs, pair)
    a, b = first.support(Vector(normal)), second.support(-Vector(normal))
    point.write([*(a.point - b.point), *a.point, a.vertex, b.vertex])
