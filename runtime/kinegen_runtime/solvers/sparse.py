"""Sparse linear systems with constraints."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from kinegen_runtime.native.sparse import SaddleLU
from kinegen_runtime.package.coordinates import Array


class Entries(NamedTuple):
    """A matrix as a list. Entries in the same place add up."""

    rows: Any
    columns: Any
    values: Array

    @staticmethod
    def joined(parts: Sequence[Entries]) -> Entries:
        if len(parts) == 1:
            return parts[0]
        empty = Entries(np.zeros(0, dtype=int), np.zeros(0, dtype=int), np.zeros(0))
        return Entries(*map(np.concatenate, zip(empty, *parts, strict=True)))

    def times(self, scale: float) -> Entries:
        return self._replace(values=scale * self.values)

    def matrix(self, size: int) -> Any:
        from scipy import sparse  # Implicit steps need only NumPy.

        return sparse.csc_array((self.values, (self.rows, self.columns)), shape=(size, size))


class Saddle:
    """Solves A x + Gᵀ y = a with B x = b. The rows must be independent, as `Rank` makes them."""

    def __init__(self, A: Entries, G: Array, B: Array, order: Any) -> None:
        self._factors = SaddleLU(order, len(G))
        self._factors.factor_arrays(*A, G, B)

    def solve(self, a: Array, b: Array) -> tuple[Array, Array]:
        both = self._factors.solved(np.concatenate([a, b]))
        return both[: len(a)], both[len(a) :]
