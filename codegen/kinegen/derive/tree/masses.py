"""Mass distributions as numbers, for the folding that precedes a derivation."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from kinegen.derive.algebra.vectors import UPPER
from kinegen.model.records import Link, Matrix


@dataclass(frozen=True)
class Mass:
    """Mass, first moment and inertia tensor, about the origin."""

    mass: float = 0.0
    moment: Matrix = field(default_factory=lambda: np.zeros(3))
    tensor: Matrix = field(default_factory=lambda: np.zeros((3, 3)))

    @staticmethod
    def of(link: Link) -> Mass:
        centre = np.eye(4)
        centre[:3, 3] = link.com
        return Mass(link.mass, tensor=np.array(link.inertia)).placed(centre)

    def __add__(self, other: Mass) -> Mass:
        return Mass(self.mass + other.mass, self.moment + other.moment, self.tensor + other.tensor)

    def __neg__(self) -> Mass:
        return Mass(-self.mass, -self.moment, -self.tensor)

    def placed(self, pose: Matrix) -> Mass:
        """The same distribution in the frame where its own has this pose."""
        R, p = pose[:3, :3], pose[:3, 3]
        h = R @ self.moment
        second = np.outer(p, h) + np.outer(h, p) + self.mass * np.outer(p, p)
        squares = np.diag(second)
        shift = np.diag(np.roll(squares, 1) + np.roll(squares, 2)) - (second - np.diag(squares))
        return Mass(self.mass, h + self.mass * p, R @ self.tensor @ R.T + shift)

    def axisymmetric_part(self) -> Mass:
        """A part that no turn about z changes: all the mass, hz, and Iyy along both x and y."""
        across = self.tensor[1, 1]
        return Mass(self.mass, self.moment * (0, 0, 1), np.diag([across, across, 0.0]))

    @property
    def entries(self) -> list[float]:
        """In the order of `spatial.Inertia`."""
        return [self.mass, *self.moment, *(self.tensor[index] for index in UPPER)]
