"""The corners of a convex hull that may touch a plane. Each lane gathers those of its own."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
import sympy as sp

from kinegen.derive.algebra.vectors import Vector
from kinegen.model.soft.hulls import ceiling, companions
from kinegen.model.soft.scene import Geom
from kinegen.program.arrays import Array, Table, stored
from kinegen.program.operands import Condition, Index, Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import broadcast, let, loop, note, unless

#: The most corners that touch in addition to the deepest.
OTHERS = 3


class Corner(NamedTuple):
    point: Vector
    may_touch: Condition


class Hulls:
    """Tables of the hulls among some shapes. A patch is a face as seen from one of its vertices."""

    def __init__(self, geoms: Sequence[Geom]) -> None:
        starts = [0, *accumulate(len(geom.vertices) for geom in geoms)]
        #: By vertex: each face's normal and `OTHERS` more corners of it, padded with -1.
        patches: list[list[tuple[float, ...]]] = [[] for _ in range(starts[-1])]
        for geom, start in zip(geoms, starts, strict=False):
            points = np.array(geom.vertices)
            for face, v in ((f, v) for f in geom.faces for v in f.corners):
                others = [*(start + w for w in companions(points, face, v)), *[-1] * OTHERS]
                patches[start + v].append((*face.normal, *others[:OTHERS]))
        counts = [len(own) for own in patches]
        most = [max(counts[start:stop], default=0) for start, stop in pairwise(starts)]
        vertices = [vertex for geom in geoms for vertex in geom.vertices]
        self._first_vertex = Table("first_vertex", "Of each shape's hull.", starts, noun="vertex")
        self._vertices = Table("hull_vertices", "Each vertex's position.", vertices)
        self._first_patch = Table("first_patch", "Of each vertex.", [0, *accumulate(counts)])
        self._most_patches = Table("most_patches", "Of a vertex, in each hull.", most, noun="count")
        summary = "For each face of each vertex: its normal, and three more of its corners."
        self._patches = Table("hull_patches", summary, [x for own in patches for x in own])
        summary = "The height above each hull's origin up to which its corners may touch."
        self._ceilings = Table("hull_ceilings", summary, [ceiling(geom) for geom in geoms])

    def lowest(self, shape: Index, up: Vector) -> list[Corner]:
        """The deepest vertex, and more corners of that face of it whose normal points most down.

        `up` and the corners are in the shape's frame.
        """
        vertices, start = self._vertices, self._first_vertex[shape]
        note("Find the hull's deepest vertex.")
        deepest = stored("deepest", [broadcast(start)])
        least = stored("least", [up.dot(Vector(vertices[start]))])
        with loop(start + 1, self._first_vertex[shape + 1]) as v:
            _keep_least(least, deepest, up.dot(Vector(vertices[v])), broadcast(v))
        note("Find the lowest of its faces.")
        first, stop = (self._first_patch.gather(deepest[0] + n) for n in (0, 1))
        patch, least[0] = stored("patch", [-1]), 1
        with loop(0, self._most_patches[shape]) as n:
            p = let(first + broadcast(n))
            with unless(p >= stop):
                normal = Vector(self._patches.gather(p)[:3])
                _keep_least(least, patch, Select(p >= stop, 1, let(up.dot(normal))), p)
        corners = [Corner(Vector(vertices.gather(deepest[0])), sp.true)]
        for v in self._patches.gather(patch[0])[3:]:
            point = Vector(vertices.gather(v))
            is_low = up.dot(point) <= self._ceilings[shape]
            corners.append(Corner(point, let((patch[0] >= 0) & (v >= 0) & is_low)))
        return corners


def _keep_least(least: Array, argmin: Array, value: Scalar, index: Scalar) -> None:
    value, so_far = let(value), least[0]
    least[0] = Select(value < so_far, value, so_far)
    argmin[0] = Select(value < so_far, index, argmin[0])
