"""The layout, limits and neutral values of a robot's coordinates, from its manifest."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kinegen_runtime.errors import suggestion
from kinegen_runtime.package.manifest import Joint

Array = NDArray[np.float64]


class Coordinates:
    def __init__(self, joints: Sequence[Joint]) -> None:
        #: Each joint's part of q, and of qd. A floating base is named "".
        self.slices: dict[str, tuple[slice, slice]] = {}
        self.quaternion_starts: list[int] = []
        #: The joint of each velocity coordinate.
        self.owners: list[str] = []
        position_of: list[int] = []
        neutral: list[float] = []
        positions, velocities, spans = [], [], []
        for joint in joints:
            start, count, rates = len(neutral), len(joint.neutral), joint.velocity_count
            is_flexible = joint.type == "flexible"
            limits = zip(joint.limits, (-math.inf, math.inf, math.inf, math.inf), strict=True)
            lower, upper, speed, effort = (widest if x is None else x for x, widest in limits)
            self.slices[joint.name] = (
                slice(start, start + count),
                slice(len(self.owners), len(self.owners) + rates),
            )
            neutral += joint.neutral
            self.owners += [joint.name] * rates
            position_of += [start] if count == 1 and not is_flexible else [-1] * rates
            positions += [(lower, upper)] * count
            velocities += [(speed, effort)] * rates
            spans += _SPANS.get(joint.type, [0.01 if is_flexible else 1.0] * count)
            if count > rates:
                self.quaternion_starts.append(start + count - 4)
        self.neutral = _frozen(neutral)
        self.lower, self.upper = map(_frozen, np.reshape(positions, (-1, 2)).T)
        self.velocity_limits, self.effort_limits = map(_frozen, np.reshape(velocities, (-1, 2)).T)
        # Where a limit is missing, sample a turn, or a metre either way.
        span = np.array(spans)
        self.sample_from = np.where(
            self.lower > -NO_LIMIT,
            self.lower,
            np.minimum(self.neutral + span, self.upper) - 2 * span,
        )
        self.sample_to = np.where(
            self.upper < NO_LIMIT,
            self.upper,
            np.maximum(self.neutral - span, self.sample_from) + 2 * span,
        )
        self.all_free = _frozen([1] * len(self.owners))
        #: For each velocity coordinate of a one-axis joint its entry of q, and for others -1.
        self.position_of = np.array(position_of, dtype=np.intc)

    def part(self, joint: str) -> tuple[slice, slice]:
        if joint not in self.slices:
            hint = suggestion(joint, self.slices)
            raise ValueError(f'no joint with coordinates of its own is named "{joint}".{hint}')
        return self.slices[joint]

    def free(self, hold: Iterable[str]) -> Array:
        """For each velocity coordinate a one, or a zero if its joint is among those named."""
        free = self.all_free.copy()
        for joint in [hold] if isinstance(hold, str) else hold:
            free[self.part(joint)[1]] = 0
        return free

    @cached_property
    def labels(self) -> dict[str, list[str]]:
        """A name for each entry of q and of qd."""
        labels: dict[str, list[str]] = {"q": [], "qd": []}
        for joint, parts in self.slices.items():
            for names, part in zip(labels.values(), parts, strict=True):
                count = part.stop - part.start
                names += [joint] if count == 1 else [f"{joint or 'base'}.{i}" for i in range(count)]
        return labels

    def random(self, rng: np.random.Generator | int | None) -> Array:
        rng = np.random.default_rng(rng)
        fractions = rng.random(len(self.neutral))  # `rng.uniform` takes several times as long.
        q: Array = self.sample_from + (self.sample_to - self.sample_from) * fractions
        for start in self.quaternion_starts:
            quaternion = rng.normal(size=4)
            q[start : start + 4] = quaternion / np.linalg.norm(quaternion)
        return q


#: Exporters write "unlimited" as 1e16 or as the largest double, which is no range to sample.
NO_LIMIT = 1e6
_SPANS = {"revolute": [math.pi], "continuous": [math.pi], "planar": [1.0, 1.0, math.pi]}


def _frozen(values: Any) -> Array:
    array = np.array(values, dtype=float)
    array.flags.writeable = False
    return array
