"""Sparse linear systems with constraints."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from kinegen_runtime.native.sparse import SaddleLU
from kinegen_runtime.package.coordinates import Array


class Triplets(NamedTuple):
    """A sparse matrix in coordinate form. Entries in the same place add up."""

    rows: Any
    columns: Any
    values: Array

    @staticmethod
    def of(matrix: Array) -> Triplets:
        rows, columns = np.nonzero(matrix)
        return Triplets(rows, columns, matrix[rows, columns])

    def plus(self, other: Triplets) -> Triplets:
        return Triplets(*map(np.concatenate, zip(self, other, strict=True)))

    def times(self, scale: float) -> Triplets:
        return self._replace(values=scale * self.values)

    def dense(self, size: int) -> Array:
        matrix = np.zeros((size, size))
        np.add.at(matrix, (self.rows, self.columns), self.values)
        return matrix

    def matrix(self, size: int) -> Any:
        from scipy import sparse  # Implicit steps need only NumPy.

        return sparse.csc_array((self.values, (self.rows, self.columns)), shape=(size, size))


def solve_kkt(
    A: Triplets, G: Array, B: Array, a: Array, b: Array, order: Any
) -> tuple[Array, Array]:
    """(x, y) with A x + Gᵀ y = a and B x = b. `order` is that in which x is eliminated.

    The rows must be independent, as `Rank` makes them.
    """
    factors = SaddleLU(order, len(G))
    factors.factor_arrays(*A, G, B)
    both = factors.solved(np.concatenate([a, b]))
    return both[: len(a)], both[len(a) :]
