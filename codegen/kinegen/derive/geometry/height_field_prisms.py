"""A height field as a grid of triangular prisms, of which each lane takes its own."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import sympy as sp

from kinegen.derive.algebra.vectors import CYCLE, Vector
from kinegen.derive.geometry.points import select
from kinegen.model.soft.scene import Geom, Heights
from kinegen.program.arrays import Table
from kinegen.program.operands import Condition, Index, Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import as_index, broadcast, lane_max, let, loop
from kinegen.program.reductions import clipped


class HeightFields:
    """Tables of the height fields among some shapes. Equal fields share their heights."""

    def __init__(self, geoms: Sequence[Geom]) -> None:
        first: dict[Heights, int] = {}
        grids = np.zeros((len(geoms), 9))
        for grid, geom in zip(grids, geoms, strict=True):
            if heights := geom.heights:
                start = first.setdefault(heights, sum(known.array.size for known in first))
                nx, ny = heights.columns - 1, heights.rows - 1
                dx, dy = 2 * geom.size[0] / nx, 2 * geom.size[1] / ny
                altitude = dx * dy / math.hypot(dx, dy)
                grid[:] = start, nx, ny, dx, dy, altitude, 1 / dx, 1 / dy, 1 / altitude
        summary = "Of each field: its first height, its cells along x and y, a cell's sizes and "
        summary += "the distance of a corner from its diagonal, and the reciprocals of those three."
        self.grids = Table("field_grids", summary, grids)
        values = np.concatenate([heights.array.ravel() for heights in first])
        self.heights = Table("field_heights", "Of each field's nodes, row by row.", values)
        self.most_cells = int(grids[:, 1:3].max())


class Triangle(NamedTuple):
    """Half of a cell. `side` is 1 for the half that has the cell's lower edge in y, or else -1."""

    column: Scalar
    row: Scalar
    side: Scalar


class Grid:
    """One field. Points are in its axes, and relative to an origin that is near them."""

    def __init__(self, fields: HeightFields, field: Index, size: Vector, origin: Vector) -> None:
        self._fields, self.origin = fields, origin
        self._first, *row = fields.grids[field]
        self.cells, self.spacing, self.diagonal_altitude = row[:2], row[2:4], row[4]
        self.inverse_spacing, self.inverse_altitude = row[5:7], row[7]
        x, y = (let(self.diagonal_altitude * x) for x in self.inverse_spacing)
        self.diagonal_normal = -x, y
        #: The least x, y and z of the field, and its greatest x and y.
        self.lower = (-size - origin).bound()
        self.upper = [let(size[i] - origin[i]) for i in range(2)]

    def node(self, column: Scalar, row: Scalar) -> Vector:
        z = self._fields.heights.gather(self._first + row * let(self.cells[0] + 1) + column)
        x, y = (self.lower[i] + n * self.spacing[i] for i, n in enumerate((column, row)))
        return Vector((x, y, z - self.origin[2])).bound()

    def has_node(self, column: Scalar, row: Scalar) -> Condition:
        return let((column >= 0) & (column <= self.cells[0]) & (row >= 0) & (row <= self.cells[1]))

    def under(
        self, lower: Vector, upper: Vector, where: Condition
    ) -> Iterator[tuple[Triangle, Condition]]:
        """The triangles under a box, row by row. Yields once, within loops of the program.

        The lanes start at their own cells. The condition says which have not run out of them.
        """
        firsts, counts = [], []
        for i in range(2):
            start, end = (
                let(x[i] - self.lower[i]) * self.inverse_spacing[i] for x in (lower, upper)
            )
            firsts.append(clipped(sp.floor(let(start)), 0, self.cells[i]))
            count = let(clipped(-sp.floor(let(-end)), 0, self.cells[i]) - firsts[i])
            counts.append(let(Select(where & (count > 0), count, 0)))
        columns, rows = (as_index(lane_max(count), self._fields.most_cells) for count in counts)
        with loop(0, rows) as j, loop(0, columns) as i, loop(0, 2) as half:
            steps = broadcast(i), broadcast(j)
            column, row = (let(first + step) for first, step in zip(firsts, steps, strict=True))
            is_left = let((steps[0] < counts[0]) & (steps[1] < counts[1]))
            yield Triangle(column, row, let(2 * broadcast(half) - 1)), is_left


class Cap(NamedTuple):
    """The plane of a prism's top or bottom face."""

    normal: Vector
    point: Vector

    def height(self, point: Vector) -> Scalar:
        """The signed distance from it."""
        return let(self.normal.dot(point - self.point))

    def foot(self, point: Vector) -> Vector:
        """The orthogonal projection on it."""
        return Vector(point - self.normal * self.height(point)).bound()


class Prism:
    """The solid below a triangle. Its corners run counterclockwise, with the right angle second.

    Wall k is below the edge from corner k to the next.
    """

    def __init__(self, grid: Grid, triangle: Triangle) -> None:
        self.grid, side = grid, triangle.side
        column, row = let(triangle.column + (1 + side) / 2), let(triangle.row + (1 - side) / 2)
        self._nodes = (let(column - side), row), (column, row), (column, let(row + side))
        self.corners = a, b, c = [grid.node(*node) for node in self._nodes]
        self.highest = let(sp.Max(a[2], b[2], c[2], evaluate=False))
        self._side = side

    @property
    def clipping_order(self) -> list[Vector]:
        """The corners from MuJoCo's first. It decides which four of more contact points stay."""
        a, b, c = self.corners
        return [select(self._side > 0, x, y) for x, y in ((b, c), (c, a), (a, b))]

    @property
    def edges(self) -> list[Vector]:
        (a, b, c), (dx, dy) = self.corners, (self._side * x for x in self.grid.spacing)
        first, second = Vector((dx, 0, b[2] - a[2])).bound(), Vector((0, dy, c[2] - b[2])).bound()
        return [first, second, (-first - second).bound()]

    @property
    def walls(self) -> list[Vector]:
        """Their outward normals."""
        x, y = (let(self._side * x) for x in self.grid.diagonal_normal)
        return [Vector((0, -self._side, 0)), Vector((self._side, 0, 0)), Vector((x, y, 0))]

    @property
    def upward(self) -> Vector:
        """The gradient (-∂h/∂x, -∂h/∂y, 1) of the height z - h(x, y) above the top."""
        rises = (edge[2] * self._side for edge in self.edges[:2])
        slopes = (let(rise) * x for rise, x in zip(rises, self.grid.inverse_spacing, strict=True))
        return Vector((*(-slope for slope in slopes), 1)).bound()

    @property
    def normal(self) -> Vector:
        """That of the top."""
        upward = self.upward
        return Vector(upward * (1 / sp.sqrt(let(upward.dot(upward))))).bound()

    @property
    def top(self) -> Cap:
        return Cap(self.normal, self.corners[1])

    @property
    def bottom(self) -> Cap:
        return Cap(-Vector.unit(2), Vector((0, 0, self.grid.lower[2])))

    def outside(self, point: Vector) -> list[Scalar]:
        """The signed distance from the plane of each wall."""
        offset = (point - self.corners[1]).bound()
        first, second, diagonal = (wall.dot(offset) for wall in self.walls)
        return [let(first), let(second), let(diagonal - self.grid.diagonal_altitude)]

    def covers(self, point: Vector, tolerance: Scalar = 0) -> Condition:
        """Whether a point is within the three walls."""
        return let(sp.Max(*self.outside(point), evaluate=False) <= tolerance)

    def neighbours(self) -> Iterator[tuple[Condition, Scalar]]:
        """For each wall: whether a prism is behind it, and how much more steeply that one rises.

        Their two triangles make a parallelogram.
        """
        per_altitude = *reversed(self.grid.inverse_spacing), self.grid.inverse_altitude
        for start, end, opposite in CYCLE:
            nodes = zip(self._nodes[start], self._nodes[end], self._nodes[opposite], strict=True)
            apex = [let(a + b - c) for a, b, c in nodes]
            z = [corner[2] for corner in self.corners]
            above = let(self.grid.node(*apex)[2] - z[start] - z[end] + z[opposite])
            yield self.grid.has_node(*apex), let(above * per_altitude[start])
