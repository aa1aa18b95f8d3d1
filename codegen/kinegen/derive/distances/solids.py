"""The cores that GJK and EPA see in a query. Their dimensions are given at run time."""

from __future__ import annotations

from collections.abc import Iterable

import sympy as sp

from kinegen.derive.algebra.spatial import Pose
from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.distances.placed import DIMENSION_COUNT, Dimensions
from kinegen.derive.geometry.box_sphere import beyond_box
from kinegen.derive.geometry.hulls import Hull, Hulls, Prism, Support
from kinegen.derive.geometry.minkowski import ConvexPairs, pose_and_margin
from kinegen.model.records import GROUND, Placement
from kinegen.model.soft.scene import Geom
from kinegen.program.arrays import Array, stored
from kinegen.program.operands import Index, Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import branch, let, stop_gradient
from kinegen.program.settings import SettingArrays

#: The core of every shape but a hull is this one, scaled. Bit k of a vertex is its sign along k.
_CUBE = Geom("cube", GROUND, "box", Placement(), (1.0, 1.0, 1.0))


def solid_tables(hulls: Iterable[Geom]) -> Hulls:
    """The cube is core 0, and the hulls follow."""
    return Hulls([_CUBE, *hulls], prefix="solid_")


class Solid(Hull):
    """A hull, or the scaled cube plus an ellipsoid."""

    def __init__(self, hulls: Hulls, core: Scalar, pose: Pose, dimensions: Dimensions) -> None:
        super().__init__(hulls, core, pose)
        self._is_hull, self.box = let(let(core) > 0), Vector(dimensions.box)
        self.semi_axes, self.radius = Vector(dimensions.semi_axes), dimensions.radius
        self.size = dimensions.reach

    @property
    def _half_sizes(self) -> Vector:
        return (self.box - self.semi_axes).bound()

    def vertex(self, v: Index) -> Vector:
        scaled = zip(self._local_vertex(v), self._half_sizes, strict=True)
        return self.pose.point(Vector(x * Select(self._is_hull, 1, half) for x, half in scaled))

    def _corner(self, n: Vector) -> list[Scalar]:
        """The cube's farthest vertex, and its number. Those that coincide have the same."""
        halves = self._half_sizes
        bits = (Select((n[k] > 0) & (halves[k] > 0), 1 << k, 0) for k in range(3))
        return [*(Select(n[k] > 0, halves[k], -halves[k]) for k in range(3)), sum(bits)]

    def support(self, direction: Vector) -> Support:
        n = self.local(direction)
        found = stored("corner", self._corner(n))
        with branch(self._is_hull):
            vertex = self.climb(n)
            found.write([*self._local_vertex(self.tables.vertex_index(vertex)), vertex])
        return Support(self._with_ellipsoid(Vector(found[:3]), n), found[3])

    def bound(self, direction: Vector) -> tuple[Vector, Scalar]:
        n = self.local(direction)
        found = stored("corner", [*self._corner(n)[:3], 0])
        with branch(self._is_hull):
            cell, largest = self._cell(n)
            *vertex, slack = self.tables.bounds.gather(cell)
            found.write([*vertex, slack * largest])
        return self._with_ellipsoid(Vector(found[:3]), n), found[3]

    def primitive_support(self, n: Vector) -> Vector:
        """With the ball, and all in its own frame. Of a face or an edge it is the middle."""
        corner = Vector(half * let(sp.sign(x)) for half, x in zip(self._half_sizes, n, strict=True))
        return Vector(corner + self.on_ellipsoid(n)[0] + n * self.radius).bound()

    def growth(self, direction: Vector) -> Vector:
        """Zero, with the derivative of its support point by its dimensions."""
        point = self.primitive_support(Vector(map(stop_gradient, self.local(direction))))
        return (self.pose.R @ Vector(x - stop_gradient(x) for x in point)).bound()


class SolidPairs(ConvexPairs):
    """The `first` of `packed` has the first's core and dimensions, and then the second's."""

    def __init__(
        self, hulls: Hulls, settings: SettingArrays, *, has_prism: bool, can_grow: bool
    ) -> None:
        super().__init__(hulls, settings, has_prism=has_prism)
        self.prefix, self._can_grow = "solid_prism_" if has_prism else "solid_", can_grow
        self.sizes["pair"] += DIMENSION_COUNT * (1 if has_prism else 2)

    def cores(self, pair: Array) -> tuple[Hull, Solid]:
        first, second = pair[14:-DIMENSION_COUNT], Dimensions.of(pair[-DIMENSION_COUNT:])
        return (
            Prism(self.hulls, first.reshaped(6, 3))
            if self.has_prism
            else Solid(self.hulls, first[0], Pose(), Dimensions.of(first[1:]))
        ), Solid(self.hulls, pair[12], pose_and_margin(pair)[0], second)

    def direction(self, pair: Array) -> Vector:
        """Between the centres is a poor guess beside a table, so it goes from the boxes."""
        first, second = self.cores(pair)
        if not isinstance(first, Solid):
            return Vector((0, 0, first.size))
        R, p = second.pose.R, second.pose.p
        on_first = (p - beyond_box(p, first.box)).bound()
        offset = beyond_box((R.T @ (on_first - p)).bound(), second.box)
        return Vector(p - on_first + p * 1e-3 - R @ offset).bound()

    def growth(self, pair: Array, normal: Vector) -> tuple[Vector, Vector]:
        if not self._can_grow:
            return super().growth(pair, normal)
        first, second = self.cores(pair)
        of_first = first.growth(normal) if isinstance(first, Solid) else Vector()
        return of_first, second.growth(-normal)
