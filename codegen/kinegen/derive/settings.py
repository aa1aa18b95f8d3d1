"""The layout of the numbers that a robot keeps between calls."""

from __future__ import annotations

from collections.abc import Sequence

from kinegen.program.arrays import Array

STANDARD_GRAVITY = (0.0, 0.0, -9.80665)


class Settings:
    """Gravity, the base's pose (rotation row by row, then position), and whatever else is added."""

    def __init__(self) -> None:
        self.defaults: list[float] = []
        self.gravity = self.reserve(STANDARD_GRAVITY)
        self.base = self.reserve((1, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0))

    def reserve(self, defaults: Sequence[float]) -> Array:
        part = Array("settings", (len(defaults),), "input", len(self.defaults))
        self.defaults += map(float, defaults)
        return part
