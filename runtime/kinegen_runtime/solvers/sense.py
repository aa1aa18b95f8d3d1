"""Which way round a joint is meant.

A joint's equations keep axes perpendicular, so they also hold half a turn from where its markers'
axes agree. The axes are meant to agree, unless the model's reference has them opposed.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kinegen_runtime.mechanism import calls
from kinegen_runtime.mechanism.mechanics import Mechanics
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.solvers.rank import Scales

#: Above one, a flipped joint is a maximum of `misalignment` and its equations together.
_WEIGHT = 2.0


class Axis(NamedTuple):
    """One that the two markers of a constraint keep parallel."""

    constraint: str
    ends: tuple[str, ...]
    number: int

    def of_markers(self, robot: Mechanics, q: Array) -> tuple[Array, Array]:
        first, second = (robot.marker(end, q).rotation[..., self.number] for end in self.ends)
        return first, second

    def cosine(self, robot: Mechanics, q: Array) -> Array:
        return np.asarray(np.sum(np.multiply(*self.of_markers(robot, q)), axis=-1))


class Senses:
    """Each `Axis` is meant at a cosine of 1 or -1.

    Markers that are opposed in a reference which does not close their joint may be meant so, or be
    waiting for `assemble`. Then both senses are allowed, and agreement is `preferred`.
    """

    def __init__(self, robot: Mechanics, scales: Scales) -> None:
        manifest = calls.manifest(robot)
        ends = {item.name: item.ends for item in manifest.items}
        self.robot = robot
        self.axes = [
            Axis(c.name, ends[c.name], axis) for c in manifest.constraints for axis in c.parallel
        ]
        self.preferred, self.allowed = np.ones((2, len(self.axes)))
        if not self.axes:
            return
        reference, near = robot, scales.redundancy.farthest_start
        for setting in manifest.settings:
            reference = calls.with_setting(reference, setting.name, setting.defaults)
        gaps = np.abs(reference.constraints(robot.neutral()).residual) / scales.equations
        unclosed = {owner for owner, gap in zip(scales.owners, gaps, strict=True) if gap > near}
        for i, axis in enumerate(self.axes):
            if np.linalg.norm(np.add(*axis.of_markers(reference, robot.neutral()))) < 2 * near:
                self.allowed[i] = -1
                self.preferred[i] = 1 if axis.constraint in unclosed else -1

    def flipped(self, q: Array, *senses: Array) -> tuple[tuple[int, ...], str] | None:
        """The first row of q with a constraint that is in none of the senses, and its name."""
        for i, axis in enumerate(self.axes):
            cosine = axis.cosine(self.robot, q)
            is_wrong = np.all([cosine * sense[i] < 0 for sense in senses], axis=0)
            if is_wrong.any():
                return tuple(np.argwhere(is_wrong)[0].tolist()), axis.constraint
        return None

    def misalignment(self, q: Array, sense: Array) -> tuple[Array, Array]:
        """Residuals that vanish in this sense alone, and their gradient."""
        residuals, gradients = [], []
        for axis, sign in zip(self.axes, sense, strict=True):
            first, second = (self.robot.marker(end, q) for end in axis.ends)
            u, v = first.rotation[:, axis.number], sign * second.rotation[:, axis.number]
            residuals.append(v - u)
            by_u, by_v = first.rotation_jacobian.T, second.rotation_jacobian.T
            gradients.append((np.cross(by_v, v) - np.cross(by_u, u)).T)
        return _WEIGHT * np.concatenate(residuals), _WEIGHT * np.vstack(gradients)
