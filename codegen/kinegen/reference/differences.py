"""Derivatives by central differences of the sixth order."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from kinegen.model.records import Matrix

#: It balances round-off and truncation for a function that varies over distances of 0.01 to 1.
STEP = 2e-4


def slope(function: Callable[[float], Any], step: float = STEP) -> Matrix:
    """At zero."""
    weights = {1: 3 / 4, 2: -3 / 20, 3: 1 / 60}
    parts = [w * np.subtract(function(k * step), function(-k * step)) for k, w in weights.items()]
    return np.asarray(np.sum(parts, axis=0) / step)


def rate(function: Callable[[float], Any], qd: Matrix) -> Matrix:
    """Of a function of the time along a motion, however fast that is."""
    return slope(function, STEP / np.abs(qd).max(initial=1.0))


def jacobian(function: Callable[[Matrix], Any], size: int) -> Matrix:
    """At the zero vector of this size, with a last axis for its entries."""

    def along(unit: Matrix) -> Matrix:
        return slope(lambda h: function(h * unit))

    if not size:
        return np.zeros((*np.shape(function(np.zeros(0))), 0))
    return np.stack([along(unit) for unit in np.eye(size)], axis=-1)
