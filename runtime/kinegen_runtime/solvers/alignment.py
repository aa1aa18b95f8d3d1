"""Whether the axes that a joint keeps parallel point the same way or opposite ways.

A joint's equations make axes perpendicular, so they also hold with the joint half a turn out. Its
markers' axes are meant to agree, unless they are opposed in the model's neutral position.
"""

from __future__ import annotations

import numpy as np

from kinegen_runtime.mechanism import calls
from kinegen_runtime.mechanism.mechanics import Mechanics
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.solvers.rank import Scales


class AxisAlignment:
    """An alignment gives each of `axes` the cosine, 1 or -1, that it should have between markers.

    Markers that are opposed in a neutral position which does not close their joint may be meant
    so, or be waiting for `assemble`. Then -1 is `allowed`, and 1 is `preferred`.
    """

    def __init__(self, robot: Mechanics, scales: Scales) -> None:
        manifest = calls.manifest(robot)
        self.robot, self._ends = robot, {item.name: item.ends for item in manifest.items}
        #: A constraint's name, and an axis (0 for x to 2 for z) that it keeps parallel.
        self.axes = [(c.name, axis) for c in manifest.constraints for axis in c.parallel]
        self.preferred, self.allowed = np.ones((2, len(self.axes)))
        if not self.axes:
            return
        nominal, near = robot, scales.redundancy.farthest_start
        for setting in manifest.settings:
            nominal = calls.with_setting(nominal, setting.name, setting.defaults)
        gaps = np.abs(scales.state(nominal, robot.neutral()).residual) / scales.equations
        unclosed = {owner for owner, gap in zip(scales.owners, gaps, strict=True) if gap > near}
        for i, (name, axis) in enumerate(self.axes):
            if self._cosine(nominal, robot.neutral(), name, axis) < 2 * near**2 - 1:
                self.allowed[i], self.preferred[i] = -1, 1 if name in unclosed else -1

    def flipped(self, q: Array, *alignments: Array) -> tuple[tuple[int, ...], str] | None:
        """The first batch entry with a constraint that fits no alignment, and its name."""
        for i, (name, axis) in enumerate(self.axes):
            cosine = self._cosine(self.robot, q, name, axis)
            is_wrong = np.all([cosine * alignment[i] < 0 for alignment in alignments], axis=0)
            if is_wrong.any():
                return tuple(np.argwhere(is_wrong)[0].tolist()), name
        return None

    def _cosine(self, robot: Mechanics, q: Array, name: str, axis: int) -> Array:
        u, v = (robot.marker(end, q).rotation[..., axis] for end in self._ends[name])
        return np.asarray(np.sum(u * v, axis=-1))
