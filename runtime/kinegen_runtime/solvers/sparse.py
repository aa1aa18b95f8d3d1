"""Sparse linear systems with constraints."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dgbtrf, dgbtrs
from scipy.sparse.linalg import splu

from kinegen_runtime.errors import SolverError
from kinegen_runtime.package.coordinates import Array

_WIDEST_BAND = 32
_NOTHING = np.zeros(0)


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
        return sparse.csc_array((self.values, (self.rows, self.columns)), shape=(size, size))


class Saddle:
    """Solves A x + Gᵀ y = a with B x = b. The rows must be independent, as `Rank` makes them."""

    def __init__(self) -> None:
        self._pattern: _Pattern | None = None

    def factor(self, A: Entries, G: Array, B: Array | None = None) -> Saddle:
        """B is G unless it is given."""
        count, self._size = G.shape
        if count:
            B = G if B is None else B
            (i, j), (m, n) = np.nonzero(G), np.nonzero(B)
            borders = Entries(j, self._size + i, G[i, j]), Entries(self._size + m, n, B[m, n])
            A = Entries.joined([A, *borders])
        size = self._size + count
        if not (self._pattern and self._pattern.fits(A, size)):
            self._pattern = _Pattern(A, size)
        self._solve = self._pattern.factor(A.values)
        return self

    def solve(self, a: Array, b: Array = _NOTHING) -> tuple[Array, Array]:
        if not len(b):
            return self._solve(a), b
        both = self._solve(np.concatenate([a, b]))
        return both[: self._size], both[self._size :]


class _Pattern:
    """Where a matrix's entries are. Arranging them costs more than factoring, so it is kept.

    A cable's matrix is a narrow band, which LAPACK factors far faster than SuperLU does.
    """

    def __init__(self, A: Entries, size: int) -> None:
        self.rows, self.columns, self.size = A.rows, A.columns, size
        self.width = width = int(np.abs(A.rows - A.columns).max(initial=0))
        if width <= _WIDEST_BAND:
            self.slots = A.columns * (3 * width + 1) + 2 * width + A.rows - A.columns
            return
        distinct, self.slots = np.unique(A.columns * size + A.rows, return_inverse=True)
        starts = np.searchsorted(distinct, np.arange(size + 1) * size)
        layout = (distinct % size).astype(np.intc), starts.astype(np.intc)
        self.matrix = sparse.csc_array((np.zeros(len(distinct)), *layout), shape=(size, size))

    def fits(self, A: Entries, size: int) -> bool:
        pairs = (self.rows, A.rows), (self.columns, A.columns)
        return size == self.size and all(a is b or np.array_equal(a, b) for a, b in pairs)

    def factor(self, values: Array) -> Callable[[Array], Array]:
        width = self.width
        if not self.size:
            return np.copy
        if width <= _WIDEST_BAND:
            band = np.bincount(self.slots, values, self.size * (3 * width + 1))
            LU, pivots, status = dgbtrf(band.reshape(self.size, -1).T, width, width, overwrite_ab=1)
            if not status:
                return lambda b: dgbtrs(LU, width, width, b, pivots)[0]
        else:
            self.matrix.data[:] = np.bincount(self.slots, values)
            with contextlib.suppress(RuntimeError):
                solve: Callable[[Array], Array] = splu(self.matrix, relax=1, panel_size=1).solve
                return solve
        raise SolverError("the equations are singular: some motion has neither mass nor stiffness")
