"""Gauss's principle, from the singular values of the scaled constraint Jacobian."""

from __future__ import annotations

import numpy as np

from kinegen.model.records import Matrix
from kinegen_runtime.package.redundancy import BENT, Redundancy

#: Each pass solves for what the last left. Masses that are 1e9 apart cost one.
_PASSES = 3


class Rows:
    """The equations G x = b, without those that repeat the others."""

    def __init__(self, G: Matrix, redundancy: Redundancy) -> None:
        self.G, self._redundancy = G, redundancy
        self._per_equation = 1 / np.array(redundancy.equation_scales)[:, None]
        coordinates = np.array(redundancy.coordinate_scales or [1.0] * G.shape[1])
        U, self.weights, Vt = np.linalg.svd(self._per_equation * G * coordinates)
        U, V = self._per_equation * U, coordinates[:, None] * Vt.T
        rank = np.count_nonzero(self.weights > redundancy.negligible)
        self.inverse = V[:, :rank] / self.weights[:rank] @ U[:, :rank].T
        #: By columns: the motions that G allows, and the multipliers that have no effect.
        self.motions, self._idle = V[:, rank:], U[:, rank:]

    @property
    def rounding(self) -> float:
        """The weight of the heaviest equation that was dropped. No answer is surer than that."""
        return float(self.weights[self.weights <= self._redundancy.negligible].max(initial=0.0))

    @property
    def is_nearly_singular(self) -> bool:
        """Whether some equation is so light that the kernels may take its rate instead.

        They weigh by columns, which can come out a few times lighter than a singular value.
        """
        kept = self.weights[self.weights > self._redundancy.negligible]
        least = max(5 * self._redundancy.distinct, 1.5 * BENT * self.rounding**0.5)
        return bool(kept.min(initial=np.inf) < least)

    def misses(self, residual: Matrix) -> tuple[float, float]:
        """The scaled length of the part of a residual that a motion can take out, and of it all."""
        scale = self._per_equation[:, 0]
        reachable = self.G @ (self.inverse @ residual)
        return float(np.linalg.norm(scale * reachable)), float(np.linalg.norm(scale * residual))

    def reduced_mass(self, M: Matrix) -> Matrix:
        return np.asarray(self.motions.T @ M @ self.motions)

    def solve(self, M: Matrix, f: Matrix, b: Matrix) -> tuple[Matrix, Matrix]:
        """The x and the least λ with M x + Gᵀλ = f and G x = b."""
        Z = self.motions @ np.linalg.eigh(self.reduced_mass(M))[1]  # Heavy apart from light.
        reduced, x, multipliers = Z.T @ M @ Z, np.zeros(len(f)), np.zeros(len(b))
        for _ in range(_PASSES):
            x += self.inverse @ (b - self.G @ x)
            x += Z @ np.linalg.solve(reduced, Z.T @ (f - M @ x - self.G.T @ multipliers))
            multipliers += self.inverse.T @ (f - M @ x - self.G.T @ multipliers)
        return x, multipliers - self._idle @ np.linalg.lstsq(self._idle, multipliers, None)[0]
