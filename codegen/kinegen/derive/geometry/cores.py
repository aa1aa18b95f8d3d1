"""Every convex shape as the Minkowski sum of a polytope, an ellipsoid and a ball.

The first two make its core. A capsule is a segment and a ball, and a cylinder a segment and a disc.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from kinegen.model.records import ZERO, Matrix, Triple
from kinegen.model.soft.hulls import ceiling, neighbours
from kinegen.model.soft.scene import Face, Geom

#: A cylinder's cap is clipped as a regular polygon with this many corners, as in MuJoCo.
_CAP_CORNERS = 16
#: Bit k of a box's vertex number is set if its coordinate k is positive. Each face ends with the
#: corner at which MuJoCo starts to clip it.
_BOX_FACES = (
    Face((1, 0, 0), (5, 1, 3, 7)),
    Face((-1, 0, 0), (0, 4, 6, 2)),
    Face((0, 1, 0), (6, 7, 3, 2)),
    Face((0, -1, 0), (0, 1, 5, 4)),
    Face((0, 0, 1), (4, 5, 7, 6)),
    Face((0, 0, -1), (1, 0, 2, 3)),
)


@dataclass(frozen=True, eq=False)
class Core:
    vertices: Matrix = field(default_factory=lambda: np.zeros((1, 3)))
    #: By vertex, those that share an edge with it. Further vertices are only corners of faces.
    neighbours: Sequence[Sequence[int]] = ((),)
    faces: Sequence[Face] = ()
    #: By vertex: each half-edge that ends at it, as its face, or -1, and its other end.
    half_edges: Sequence[Sequence[tuple[int, int]]] = ((),)
    semi_axes: Triple = ZERO
    #: That of the ball.
    radius: float = 0.0
    #: The height above its origin up to which corners may touch a plane.
    ceiling: float = 0.0

    @property
    def on_graph(self) -> list[int]:
        """The vertices that hill climbing can reach."""
        return [v for v, others in enumerate(self.neighbours) if others] or [0]

    @property
    def size(self) -> float:
        """A bound on the distance of its points from the origin."""
        return float(np.linalg.norm(self.vertices, axis=1).max()) + max(self.semi_axes)


def core_of(geom: Geom) -> Core:
    """That of a plane or a height field is a point, and is never used."""
    radius, half_length, _ = geom.size
    ends = np.array([(0, 0, half_length), (0, 0, -half_length)])
    match geom.kind:
        case "hull":
            return _polytope(np.array(geom.vertices), geom.faces, ceiling(geom))
        case "box":
            corners = np.array([signs[::-1] for signs in product((-1, 1), repeat=3)]) * geom.size
            edges = [[(2 * k + 1 - (v >> k & 1), v ^ 1 << k) for k in range(3)] for v in range(8)]
            return Core(corners, [[end for _, end in own] for own in edges], _BOX_FACES, edges)
        case "cylinder":
            return _cylinder(ends, radius)
        case "capsule":
            return Core(ends, [[1], [0]], (), [[(-1, 1)], [(-1, 0)]], radius=radius)
        case "ellipsoid":
            return Core(semi_axes=geom.size)
    return Core(radius=radius)


def prism() -> Core:
    """A prism whose vertices are its top's corners, counterclockwise, and then those below them."""
    top = np.array([(2, 0, 1), (-1, 2, 1), (-1, -2, 1)])
    sides = [(k, k + 3, (k + 1) % 3 + 3, (k + 1) % 3) for k in range(3)]
    faces = [Face(ZERO, corners) for corners in ((0, 1, 2), (5, 4, 3), *sides)]
    return _polytope(np.vstack([top, top * (1, 1, -1)]), faces)


def _polytope(vertices: Matrix, faces: Sequence[Face], highest: float = 0.0) -> Core:
    half_edges: list[list[tuple[int, int]]] = [[] for _ in vertices]
    for f, face in enumerate(faces):
        for k, v in enumerate(face.corners):
            half_edges[v].append((f, face.corners[k - 1]))
    return Core(vertices, neighbours(vertices), faces, half_edges, ceiling=highest)


def _cylinder(ends: Matrix, radius: float) -> Core:
    angles = 2 * math.pi / _CAP_CORNERS * np.arange(1, _CAP_CORNERS + 1)
    rim = radius * np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])
    vertices = np.vstack([ends, ends[0] + rim, ends[1] + rim * (1, -1, 1)])
    top, bottom = np.arange(2, len(vertices)).reshape(2, -1).tolist()
    caps = Face((0, 0, 1), tuple(top)), Face((0, 0, -1), tuple(bottom))
    return Core(vertices, [[1], [0]], caps, [[(0, 1)], [(1, 0)]], (radius, radius, 0))
