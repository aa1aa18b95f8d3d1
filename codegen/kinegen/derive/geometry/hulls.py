"""The cores of a scene's shapes as tables, and hill climbing on them, for one lane at a time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import Any, NamedTuple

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
    """Lists of different lengths, one after another."""

    def __init__(self, noun: str, lists: Sequence[Sequence[Any]]) -> None:
        starts = [0, *accumulate(map(len, lists))]
        self.first = Table(f"first_{noun}", f"Of each list of {noun}s.", starts, noun=noun)
        self.longest = max(map(len, lists), default=0)

    @contextmanager
    def each(self, owner: Index) -> Iterator[Index]:
        with loop(self.first[owner], self.first[owner + 1]) as k:
            yield k


class Hulls:
    """Equal shapes share a core, and the last core is a prism. Vertices and faces are numbered
    throughout. The prism counts as one more shape."""

    def __init__(self, geoms: Sequence[Geom]) -> None:
        keys = [(geom.kind, geom.size, geom.vertices, geom.faces) for geom in geoms]
        distinct = dict(zip(keys, geoms, strict=True))
        places = {key: n for n, key in enumerate(distinct)}
        parts = [*map(cores.core_of, distinct.values()), cores.prism()]
        neighbours, spokes, corners, starts, bounds, rows = [], [], [], [], [], []
        for core in parts:
            v0, f0 = len(neighbours), len(corners)
            cells = cube_maps.cells_to_an_edge(len(core.neighbours))
            unused = [[]] * (len(core.vertices) - len(core.neighbours))
            neighbours += [[v0 + v for v in own] for own in core.neighbours] + unused
            spokes += [[(f0 + f if f >= 0 else -1, v0 + v) for f, v in x] for x in core.spokes]
            spokes += unused
            corners += [[v0 + v for v in face.corners] for face in core.faces]
            rows.append((*core.semi_axes, core.radius, core.size, core.ceiling, cells, len(starts)))
            on_graph = np.array([v for v, own in enumerate(core.neighbours) if own] or [0])
            chosen, slacks = cube_maps.tabulate(core.vertices[on_graph], cells)
            starts += (v0 + on_graph[chosen]).tolist()
            bounds.append(np.column_stack([core.vertices[on_graph[chosen]], slacks]))
        self.prism, self.first_of_prism = len(geoms), len(neighbours) - 6
        self.shapes = Table(
            "shape_cores",
            "Each shape's semi-axes, radius, size, ceiling, cells to an edge and first cell.",
            [*(rows[places[key]] for key in keys), rows[-1]],
        )
        self.vertices = Table(
            "core_vertices", "Of the cores.", np.vstack([x.vertices for x in parts])
        )
        normals = [face.normal for core in parts for face in core.faces]
        self.normals = Table("face_normals", "Of the cores' faces, outwards.", normals)
        self.starts = _integers("vertex", "hill_starts", "The vertex of each cell.", starts)
        self.bounds = Table("cell_bounds", "Each cell's vertex and its slack.", np.vstack(bounds))
        self.neighbours, self.spokes = _Lists("neighbour", neighbours), _Lists("spoke", spokes)
        self.corners = _Lists("corner", corners)
        self.neighbour = _integers("vertex", "vertex_neighbours", "Of each vertex.", *neighbours)
        self.corner = _integers(
            "vertex", "face_corners", "Of each face, counterclockwise.", *corners
        )
        faces, ends = zip(*(spoke for own in spokes for spoke in own), strict=True)
        self.spoke_face = _integers("face", "spoke_faces", "The faces of each vertex.", faces)
        self.spoke_end = _integers("vertex", "spoke_ends", "The edges of each vertex.", ends)

    def vertex_index(self, number: Scalar) -> Index:
        return as_index(number, len(self.vertices.values) - 1)

    def face_index(self, number: Scalar) -> Index:
        return as_index(number, len(self.normals.values) - 1)


def _integers(noun: str, name: str, summary: str, *lists: Iterable[int]) -> Table:
    return Table(name, summary, [n for own in lists for n in own], noun=noun)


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
        tables = self.tables
        note("Start at a vertex that is stored for the direction, and climb to higher neighbours.")
        start = tables.starts[as_index(self._cell(n)[0], len(tables.starts.values) - 1)]
        best = stored("highest", [broadcast(start), n.dot(self._local_vertex(start))])
        with iterate(len(tables.vertices.values), Status.OK):
            current = best[0]
            with tables.neighbours.each(tables.vertex_index(current)) as k:
                v = tables.neighbour[k]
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
        self.size = root(sum(Vector(vertices[v]).dot(Vector(vertices[v])) for v in range(4)))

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
        a, b, c = (self.vertex(self.tables.corner[first + k]) for k in range(3))
        n = (b - a).cross(c - a).bound()
        return (n * (1 / sp.sqrt(let(n.dot(n))))).bound()
