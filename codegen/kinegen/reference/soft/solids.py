"""Every convex shape in one form: the hull of some vertices, plus an ellipsoid, plus a ball."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import product

import numpy as np

from kinegen.model.records import Matrix
from kinegen.model.soft.scene import Face, Geom

#: Bit k of a corner's index is set if its coordinate k is positive.
_BOX_CORNERS = np.array(list(product((-1, 1), repeat=3)))[:, ::-1]
#: Each starts at the corner after MuJoCo's, which matters to the choice of four contacts.
_BOX_FACES = (
    Face((1, 0, 0), (5, 1, 3, 7)),
    Face((-1, 0, 0), (0, 4, 6, 2)),
    Face((0, 1, 0), (6, 7, 3, 2)),
    Face((0, -1, 0), (0, 1, 5, 4)),
    Face((0, 0, 1), (4, 5, 7, 6)),
    Face((0, 0, -1), (1, 0, 2, 3)),
)


@dataclass(frozen=True)
class Solid:
    """A Minkowski sum, whose support function is max vᵢ·n + |semi_axes ∘ n| + radius."""

    vertices: Matrix
    #: A cylinder is a segment plus a disc, which is an ellipsoid without thickness.
    semi_axes: Matrix
    radius: float = 0.0
    faces: tuple[Face, ...] = ()

    def support(self, directions: Matrix) -> tuple[Matrix, Matrix]:
        """For each row, the farthest vertex's index, and the farthest point without the ball."""
        indices = np.argmax(directions @ self.vertices.T, axis=-1)
        if not self.semi_axes.any():
            return indices, self.vertices[indices]
        stretched = directions * self.semi_axes
        lengths = np.linalg.norm(stretched, axis=-1, keepdims=True)
        on_ellipsoid = self.semi_axes * stretched / np.where(lengths, lengths, 1)
        return indices, self.vertices[indices] + on_ellipsoid

    @cached_property
    def box(self) -> tuple[Matrix, Matrix]:
        """The centre and half sizes of its bounding box."""
        lower, upper = self.vertices.min(axis=0), self.vertices.max(axis=0)
        return (upper + lower) / 2, (upper - lower) / 2 + self.semi_axes + self.radius

    @cached_property
    def reach(self) -> float:
        """No point is farther from the origin."""
        farthest = np.linalg.norm(self.vertices, axis=1).max()
        return float(farthest + self.semi_axes.max() + self.radius)

    @cached_property
    def faces_at(self) -> list[list[Face]]:
        """By vertex."""
        faces: list[list[Face]] = [[] for _ in self.vertices]
        for face in self.faces:
            for corner in face.corners:
                faces[corner].append(face)
        return faces

    def neighbours(self, vertex: int) -> list[int]:
        """The far ends of the edges at a vertex, in the order in which MuJoCo tries them."""
        if self.faces is _BOX_FACES:
            return [vertex ^ bit for bit in (1, 2, 4)]
        if len(self.vertices) == 2:
            return [1 - vertex]
        return [face.corners[face.corners.index(vertex) - 1] for face in self.faces_at[vertex]]


@lru_cache(maxsize=4096)
def solid(geom: Geom) -> Solid:
    """In the shape's own frame. For a height field it is a box that holds it."""
    if geom.heights:
        x, y, base = geom.size
        corners = product((-x, x), (-y, y), (-base, geom.heights.array.max()))
        return Solid(np.array(list(corners)), np.zeros(3))
    (radius, half_length, _), none = geom.size, np.zeros(3)
    ends = np.array([[0, 0, half_length], [0, 0, -half_length]])
    match geom.kind:
        case "sphere":
            return Solid(none[None], none, radius)
        case "capsule":
            return Solid(ends, none, radius)
        case "ellipsoid":
            return Solid(none[None], np.array(geom.size))
        case "cylinder":
            return Solid(ends, np.array([radius, radius, 0]))
        case "box":
            return Solid(_BOX_CORNERS * geom.size, none, faces=_BOX_FACES)
    return Solid(np.array(geom.vertices), none, faces=geom.faces)
