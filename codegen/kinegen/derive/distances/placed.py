"""A shape at a pose, with the dimensions that describe every kind alike."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from kinegen.derive.algebra.spatial import Pose
from kinegen.derive.algebra.vectors import Vector
from kinegen.model.records import ZERO, Matrix
from kinegen.model.soft.scene import Geom, ShapeKind
from kinegen.program.operands import Index, Scalar

#: A distance beyond every limit, which float32 holds too.
FAR = 1e30
DIMENSION_COUNT = 8
#: What a routine is derived for. One for "convex" shapes reads their kind from their dimensions.
Kind = ShapeKind | Literal["convex"]
Kinds = tuple[Kind, Kind]


def routine_kinds(first: ShapeKind, second: ShapeKind) -> Kinds:
    """Pairs without a closed form share a routine, unless they have a sphere or terrain."""
    if first == "plane":
        return first, second if second in ("sphere", "hull") else "convex"
    if first == "sphere":
        return first, "convex" if second in ("ellipsoid", "hull") else second
    if first == "height_field":
        return first, second if second == "sphere" else "convex"
    return (first, second) if first == second == "capsule" else ("convex", "convex")


class Dimensions(NamedTuple):
    """A shape is the Minkowski sum of a polytope, an ellipsoid and a ball, as in `geometry.cores`.

    Unless it is a hull, the polytope is a box of half sizes `box` - `semi_axes`, which may be flat.
    """

    #: The half sizes of the box about its core.
    box: Sequence[Scalar]
    semi_axes: Sequence[Scalar]
    radius: Scalar
    #: The radius of the sphere about its core.
    reach: Scalar

    @staticmethod
    def of(entries: Iterable[Scalar]) -> Dimensions:
        x = list(entries)
        return Dimensions(x[:3], x[3:6], x[6], x[7])

    @staticmethod
    def of_primitive(kind: ShapeKind, size: Sequence[Scalar]) -> Dimensions:
        """From the sizes of a `Geom`."""
        r, half_length, _ = size
        match kind:
            case "capsule":
                return Dimensions((0, 0, half_length), ZERO, r, half_length)
            case "cylinder":
                return Dimensions((r, r, half_length), (r, r, 0), 0, _norm((r, half_length)))
            case "box":
                return Dimensions(size, ZERO, 0, _norm(size))
            case "ellipsoid":
                return Dimensions(size, size, 0, _norm(size))
        return Dimensions(ZERO, ZERO, r, 0)

    @property
    def numbers(self) -> list[Scalar]:
        return [*self.box, *self.semi_axes, self.radius, self.reach]


def _norm(entries: Iterable[Scalar]) -> Scalar:
    return sum(x * x for x in entries) ** 0.5


class Placed(NamedTuple):
    kind: Kind
    #: That of its bounding box. A sphere's has the world's axes.
    pose: Pose
    dimensions: Dimensions
    #: Its id, which only hulls and height fields need.
    number: Index = 0

    @staticmethod
    def sphere(centre: Vector, radius: Scalar) -> Placed:
        return Placed("sphere", Pose(p=centre), Dimensions(ZERO, ZERO, radius, 0))

    @property
    def centre(self) -> Vector:
        return self.pose.p

    @property
    def axis(self) -> Vector:
        return self.pose.R.column(2)

    @property
    def outer_radius(self) -> Scalar:
        return self.dimensions.reach + self.dimensions.radius

    def local(self, point: Vector) -> Vector:
        return (self.pose.R.T @ (point - self.centre)).bound()

    def relative(self, other: Placed) -> Pose:
        """The other's pose in this one's frame."""
        return Pose(self.pose.R.T.times(other.pose.R).bound(), self.local(other.centre))


class Boxed(NamedTuple):
    """A shape in the frame of its bounding box."""

    #: A hull's vertices are in that frame.
    geom: Geom
    shape_T_box: Matrix
    dimensions: Dimensions


def boxed(geom: Geom) -> Boxed:
    shape_T_box = np.eye(4)
    if geom.heights:
        (x, y, base), top = geom.size, geom.heights.array.max()
        shape_T_box[2, 3] = (top - base) / 2
        return Boxed(geom, shape_T_box, Dimensions.of_primitive("box", (x, y, (top + base) / 2)))
    if geom.kind != "hull":
        return Boxed(geom, shape_T_box, Dimensions.of_primitive(geom.kind, geom.size))
    vertices = np.array(geom.vertices)
    principal = np.linalg.eigh(np.cov(vertices.T)).eigenvectors
    principal[:, 0] *= np.linalg.det(principal)
    R = min(np.eye(3), principal, key=lambda axes: _box_area(vertices @ axes))
    vertices = vertices @ R
    centre = (vertices.min(axis=0) + vertices.max(axis=0)) / 2
    shape_T_box[:3], vertices = np.column_stack([R, R @ centre]), vertices - centre
    box, reach = np.abs(vertices).max(axis=0), np.linalg.norm(vertices, axis=1).max()
    moved = replace(geom, vertices=tuple(map(tuple, vertices.tolist())), faces=())
    return Boxed(moved, shape_T_box, Dimensions(box.tolist(), ZERO, 0, float(reach)))


def _box_area(points: Matrix) -> float:
    sides = np.ptp(points, axis=0)
    return float(sides @ np.roll(sides, 1))
