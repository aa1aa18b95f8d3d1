"""The cores of a scene's shapes as tables, and hill climbing on them, for one lane at a time."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import sympy as sp

from kinegen.derive.algebra.spatial import Pose
from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.geometry import cores, cube_maps
from kinegen.derive.geometry.choices import argmax
from kinegen.model.soft.scene import Geom
from kinegen.program.arrays import Array, Table, stored
from kinegen.program.iteration import iterate, until
from kinegen.program.operands import Index, Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import as_index, branch, broadcast, let, loop, note
from kinegen.program.reductions import root
from kinegen_runtime.package.abi import Status


class _Lists:
    """Lists of integers, one after another. The list n is `items[first[n] : first[n + 1]]`."""

    def __init__(self, name: str, summary: str, lists: Sequence[Sequence[int]], noun: str) -> None:
        starts = [0, *accumulate(map(len, lists))]
        self.first = Table(f"first_of_{name}", "Where each list starts.", starts, noun="first")
        self.items = Table(name, summary, [n for own in lists for n in own], noun=noun)
        self.longest = max(map(len, lists))

    def places(self, n: Index, *, reverse: bool = False) -> AbstractContextManager[Index]:
        """A loop over the places in `items` of the list n."""
        return loop(self.first[n], self.first[n + 1], reverse=reverse)


class Hulls:
    """Tables of the cores of some shapes, and last of a prism. Equal shapes share a core.

    Vertices, faces and the cells of cube maps are numbered across all cores. The tables' names
    start with the prefix.
    """

    def __init__(self, geoms: Sequence[Geom], prefix: str = "") -> None:
        keys = [(geom.kind, geom.size, geom.vertices, geom.faces) for geom in geoms]
        distinct = dict(zip(keys, geoms, strict=True))
        parts = [*map(cores.core_of, distinct.values()), cores.prism()]
        first_vertex = [0, *accumulate(len(core.vertices) for core in parts)]
        #: The prism's number as a shape, and that of its first vertex.
        self.prism, self.first_of_prism = len(geoms), first_vertex[-2]
        vertices = np.vstack([core.vertices for core in parts])
        self.vertices = Table(
            f"{prefix}core_vertices", "The vertices of each shape's polytope.", vertices
        )
        normals = [face.normal for core in parts for face in core.faces]
        self.normals = Table(f"{prefix}face_normals", "Each face's outward normal.", normals)
        self._connect(parts, first_vertex, prefix)

        maps = [cube_maps.tabulate(core.vertices, core.on_graph) for core in parts]
        starts = np.concatenate(
            [x.vertices + v0 for x, v0 in zip(maps, first_vertex, strict=False)]
        )
        self.starts = Table(f"{prefix}cell_vertices", "Each cell's vertex.", starts, noun="vertex")
        bounds = np.column_stack([vertices[starts], np.concatenate([x.slacks for x in maps])])
        self.bounds = Table(f"{prefix}cell_bounds", "Each cell's vertex, and its slack.", bounds)

        first_cell = [0, *accumulate(len(x.slacks) for x in maps)]
        *rows, last = (
            (*core.semi_axes, core.radius, core.size, core.ceiling, cube_map.k, cell)
            for core, cube_map, cell in zip(parts, maps, first_cell, strict=False)
        )
        row_of = dict(zip(distinct, rows, strict=True))
        summary = "Each shape's semi-axes, radius, size, ceiling, cells to an edge and first cell."
        self.shapes = Table(f"{prefix}shape_cores", summary, [*(row_of[key] for key in keys), last])

    def _connect(
        self, parts: Sequence[cores.Core], first_vertex: Sequence[int], prefix: str
    ) -> None:
        neighbours: list[list[int]] = []
        faces: list[list[int]] = []
        corners: list[list[int]] = []
        ends: list[int] = []
        for core, v0 in zip(parts, first_vertex, strict=False):
            f0, corners_only = len(corners), range(len(core.neighbours), len(core.vertices))
            neighbours += [[v0 + v for v in own] for own in core.neighbours]
            neighbours += ([] for _ in corners_only)
            faces += [[f0 + f if f >= 0 else -1 for f, _ in own] for own in core.half_edges]
            faces += ([] for _ in corners_only)
            ends += [v0 + v for own in core.half_edges for _, v in own]
            corners += [[v0 + v for v in face.corners] for face in core.faces]
        self.neighbours = _Lists(
            f"{prefix}vertex_neighbours", "Of each vertex.", neighbours, "vertex"
        )
        self.corners = _Lists(
            f"{prefix}face_corners", "Of each face, counterclockwise.", corners, "vertex"
        )
        self.faces = _Lists(
            f"{prefix}vertex_faces", "Of each vertex's half-edges, or -1.", faces, "face"
        )
        self.edge_ends = Table(
            f"{prefix}edge_ends", "The far end of each half-edge.", ends, noun="vertex"
        )

    def vertex_index(self, number: Scalar) -> Index:
        return as_index(number, len(self.vertices.values) - 1)

    def face_index(self, number: Scalar) -> Index:
        return as_index(number, len(self.normals.values) - 1)


class Support(NamedTuple):
    point: Vector
    #: The number of the polytope's vertex, as a real number.
    vertex: Scalar


class Hull:
    """The core of one shape at a pose. Points and directions are in the frame of that pose."""

    def __init__(self, hulls: Hulls, shape: Scalar, pose: Pose) -> None:
        self.tables, self.pose = hulls, pose
        row = hulls.shapes[as_index(shape, hulls.prism)]
        self.semi_axes = Vector(row[:3])
        self.radius, self.size, self.ceiling, self._cells, self._first_cell = row[3:]

    def _local_vertex(self, v: Index) -> Vector:
        return Vector(self.tables.vertices[v])

    def vertex(self, v: Index) -> Vector:
        return self.pose.point(self._local_vertex(v))

    def normal(self, face: Index) -> Vector:
        return (self.pose.R @ Vector(self.tables.normals[face])).bound()

    def local(self, direction: Vector) -> Vector:
        return (self.pose.R.T @ direction).bound()

    def support(self, direction: Vector) -> Support:
        """The point of the core that is farthest in a unit direction."""
        n = self.local(direction)
        vertex = self.climb(n)
        point = self._local_vertex(self.tables.vertex_index(vertex))
        return Support(self._with_ellipsoid(point, n), vertex)

    def on_ellipsoid(self, n: Vector) -> tuple[Vector, Scalar]:
        """Its support point E² n / |E n| in the shape's frame, and 1 / |E n|. Both may be zero."""
        En = Vector(e * x for e, x in zip(self.semi_axes, n, strict=True)).bound()
        length = root(En.dot(En))
        scale = let(Select(length > 0, 1 / length, 0))
        return Vector(e * x * scale for e, x in zip(self.semi_axes, En, strict=True)).bound(), scale

    def bound(self, direction: Vector) -> tuple[Vector, Scalar]:
        """A point x of the core and a slack s with h(n) ≤ n·x + s. This also runs on lanes."""
        n = self.local(direction)
        cell, largest = self._cell(n)
        *vertex, slack = self.tables.bounds.gather(cell)
        return self._with_ellipsoid(Vector(vertex), n), let(slack * largest)

    def _with_ellipsoid(self, vertex: Vector, n: Vector) -> Vector:
        point = stored("support", vertex)
        with branch(self.semi_axes[0] > 0):
            point.add(self.on_ellipsoid(n)[0])
        return self.pose.point(Vector(point))

    def _cell(self, n: Vector) -> tuple[Scalar, Scalar]:
        cell, largest = cube_maps.cell_of(n, self._cells)
        return let(self._first_cell + cell), largest

    def climb(self, n: Vector) -> Scalar:
        """The number of the vertex that is farthest in a direction in the shape's frame."""
        tables = self.tables
        note("Start at a vertex that is stored for the direction, and climb to higher neighbours.")
        start = tables.starts[as_index(self._cell(n)[0], len(tables.starts.values) - 1)]
        best = stored("highest", [broadcast(start), n.dot(self._local_vertex(start))])
        with iterate(len(tables.vertices.values), Status.OK):
            current = best[0]
            with tables.neighbours.places(tables.vertex_index(current)) as k:
                v = tables.neighbours.items[k]
                height, so_far = let(n.dot(self._local_vertex(v))), best[1]
                is_higher = let(height > so_far)
                best.write(
                    [Select(is_higher, broadcast(v), best[0]), Select(is_higher, height, so_far)]
                )
            until(sp.Eq(best[0], current))
        return best[0]


class Prism(Hull):
    """A prism whose six vertices are given at run time."""

    def __init__(self, hulls: Hulls, vertices: Array) -> None:
        super().__init__(hulls, hulls.prism, Pose())
        self._vertices, self.semi_axes, self.radius = vertices, Vector(), 0
        self.size = root(sum(x**2 for x in vertices[:4].flat))  # An estimate will do.

    def _local_vertex(self, v: Index) -> Vector:
        return Vector(self._vertices[as_index(broadcast(v) - self.tables.first_of_prism, 5)])

    def support(self, direction: Vector) -> Support:
        is_top = let(direction[2] >= 0)
        corners = [
            Vector((x, y, Select(is_top, z, self._vertices[3][2]))).bound()
            for x, y, z in self._vertices[:3]
        ]
        _, best = argmax(map(direction.dot, corners))
        number = self.tables.first_of_prism + best.scalar(range(3)) + Select(is_top, 0, 3)
        return Support(best.vector(corners), let(number))

    def bound(self, direction: Vector) -> tuple[Vector, Scalar]:
        return self.support(direction).point, 0

    def normal(self, face: Index) -> Vector:
        first = self.tables.corners.first[face]
        a, b, c = (self.vertex(self.tables.corners.items[first + k]) for k in range(3))
        n = (b - a).cross(c - a).bound()
        return Vector(n * (1 / sp.sqrt(let(n.dot(n)))))
