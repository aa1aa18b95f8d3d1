"""The corners of a convex hull that may touch a plane.

Each lane has its own deepest vertex, and indices are the same in all lanes. So the search reads
every vertex, and then the faces of those that some lane has chosen.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from kinegen.derive.algebra.vectors import Vector
from kinegen.model.soft.hulls import ceiling, companions
from kinegen.model.soft.scene import Geom
from kinegen.program.arrays import Array, Table, stored
from kinegen.program.operands import Index, Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, loop, note, unless

#: The most corners that touch beside the deepest.
OTHERS = 3


class Corner(NamedTuple):
    point: Vector
    #: Positive if it takes part.
    counts: Scalar


class _Tables(NamedTuple):
    first_vertex: Table
    vertices: Table
    faces: Table
    first_patch: Table
    patches: Table


@dataclass(frozen=True)
class Hulls:
    """Those among a list of shapes."""

    geoms: Sequence[Geom]

    def lowest(self, shape: Index, up: Vector) -> list[Corner]:
        """The deepest vertex, and those below the origin of its face that looks most downward.

        `up` and the corners are in the shape's frame.
        """
        first_vertex, vertices, faces, first_patch, patches = self._tables
        start, stop = first_vertex[shape], first_vertex[shape + 1]
        note("Find the hull's deepest vertex.")
        deepest = stored("deepest", [up.dot(Vector(vertices[start][:3])), vertices[start][3]])
        with loop(start, stop) as v:
            height = let(up.dot(Vector(vertices[v][:3])))
            _keep(deepest, deepest[0] - height, [height, vertices[v][3]])
        note("Take the corners of the lowest of its faces.")
        # A face's slope and number of other corners, and then the corners.
        face, own = stored("face", [1, 0, *[0] * 3 * OTHERS]), stored("own", [0, 0, 0])
        with loop(start, stop) as v:
            is_other = let(let(vertices[v][3] - deepest[1]) ** 2 - 0.5)
            with unless(is_other):
                _keep(own, -is_other, [*vertices[v][:3]])
                with loop(first_patch[v], first_patch[v + 1]) as p:
                    f, *others = (patches[(1 + OTHERS) * p + n] for n in range(1 + OTHERS))
                    slope = let(up.dot(Vector(faces[f][:3])))
                    points = [x for other in others for x in vertices[other][:3]]
                    is_lower = Select(is_other, 0, let(face[0] - slope))
                    _keep(face, is_lower, [slope, faces[f][3], *points])
        corners, ceiling = [Corner(Vector(own), 1)], self._ceiling(shape)
        for n in range(OTHERS):
            point = Vector(face[2 + 3 * n :][:3])
            is_too_high = let(up.dot(point) - ceiling)
            corners.append(Corner(point, let(Select(is_too_high, 0, let(face[1] - n)))))
        return corners

    def _ceiling(self, shape: Index) -> Scalar:
        ceilings = [ceiling(geom) for geom in self.geoms]
        comment = "The height above each hull's origin up to which its corners may touch."
        return Table("hull_ceilings", comment, ceilings)[shape] if any(ceilings) else 0

    @cached_property
    def _tables(self) -> _Tables:
        """A patch is a face as seen from one of its vertices."""
        starts = [0, *accumulate(len(geom.vertices) for geom in self.geoms)]
        patches: list[list[list[int]]] = [[] for _ in range(starts[-1])]
        faces: list[tuple[float, ...]] = []
        for geom, start in zip(self.geoms, starts, strict=False):
            points = np.array(geom.vertices)
            for face in geom.faces:
                for v in face.corners:
                    others = [*companions(points, face, v), *[v] * OTHERS][:OTHERS]
                    patches[start + v].append([len(faces), *(start + w for w in others)])
                faces.append((*face.normal, len(face.corners) - 1))
        vertices = [vertex for geom in self.geoms for vertex in geom.vertices]
        return _Tables(
            Table("first_vertex", "Of each shape's hull.", starts, noun="vertex"),
            Table(
                "hull_vertices",
                "Each vertex's position and number.",
                [(*vertex, number) for number, vertex in enumerate(vertices)],
            ),
            Table("hull_faces", "Each face's normal, and its number of corners less one.", faces),
            Table(
                "first_patch", "Of each vertex.", [0, *accumulate(map(len, patches))], noun="patch"
            ),
            Table(
                "hull_patches",
                "For each face of each vertex: the face, and three more of its corners.",
                [entry for own in patches for patch in own for entry in patch],
                noun="entry",
            ),
        )


def _keep(best: Array, is_better: Scalar, values: Sequence[Scalar]) -> None:
    test = let(is_better)
    best.write([let(Select(test, new, old)) for new, old in zip(values, best, strict=True)])
