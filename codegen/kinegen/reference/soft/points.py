"""A shape at a pose, a contact point, and the form of a collision routine."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from kinegen.model.records import Ground, Matrix
from kinegen.model.soft.scene import MIN_VALUE, Geom
from kinegen.reference.frames import MovingFrame
from kinegen.reference.rotation import cross


class ContactPoint(NamedTuple):
    distance: float
    #: Midway between the surfaces.
    point: Matrix
    normal: Matrix
    #: The direction whose projection is the first tangent. By default it is the world's y or z.
    along: Matrix | None = None

    @property
    def axes(self) -> Matrix:
        """The normal and the two tangents, as rows."""
        n = self.normal
        usual = np.eye(3)[1 if abs(n[1]) < 0.5 else 2]
        across = cross(n, usual if self.along is None else self.along)
        second = unit(across, unit(cross(n, usual), usual))
        return np.array([n, cross(second, n), second])


class Placed(NamedTuple):
    geom: Geom
    R: Matrix
    p: Matrix

    @staticmethod
    def of(geom: Geom, frames: Mapping[str | Ground, MovingFrame]) -> Placed:
        link, placement = frames[geom.link], geom.placement
        return Placed(geom, link.R @ placement.rotation, link.p + link.R @ placement.xyz)

    @property
    def radius(self) -> float:
        return self.geom.size[0]

    @property
    def half_axis(self) -> Matrix:
        return self.R[:, 2] * self.geom.size[1]


#: By the kinds of two shapes, a function of them and of a margin. It gives every contact within
#: the margin, and may give others.
Colliders = dict[tuple[str, str], Callable[[Placed, Placed, float], Iterable[ContactPoint]]]


def unit(vector: Matrix, otherwise: Matrix) -> Matrix:
    length = float(np.linalg.norm(vector))
    return vector / length if length >= MIN_VALUE else otherwise
