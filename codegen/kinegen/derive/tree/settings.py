"""The layout of the numbers that a robot keeps between calls."""

from __future__ import annotations

from collections.abc import Sequence

from kinegen.program.arrays import Array

STANDARD_GRAVITY = (0.0, 0.0, -9.80665)


class Settings:
    """Gravity, the base's pose (rotation row by row, then position), first-order states, and
    run-time parameters, in this order.
    """

    def __init__(self, aux: Sequence[float] = (), parameters: Sequence[float] = ()) -> None:
        self.defaults: list[float] = []
        self.gravity = self._reserve(STANDARD_GRAVITY)
        self.base = self._reserve((1, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0))
        self.aux = self._reserve(aux)
        self.parameters = self._reserve(parameters)

    def _reserve(self, defaults: Sequence[float]) -> Array:
        part = Array("settings", (len(defaults),), "input", len(self.defaults))
        self.defaults += map(float, defaults)
        return part
