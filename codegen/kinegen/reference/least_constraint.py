"""Gauss's principle, from the singular values of the scaled constraint Jacobian."""

from __future__ import annotations

import numpy as np

from kinegen.model.records import Matrix
from kinegen_runtime.package.redundancy import BENT, Redundancy

#: Passes of iterative refinement. Masses that are 1e9 apart need one more.
_PASSES = 3


class ScaledJacobian:
    """The SVD of G in the model's scales. Negligible singular values count as zero."""

    def __init__(self, G: Matrix, redundancy: Redundancy) -> None:
        self.G = G
        self._per_equation = 1 / np.array(redundancy.equation_scales)[:, None]
        coordinates = np.array(redundancy.coordinate_scales or [1.0] * G.shape[1])
        U, sigma, Vt = np.linalg.svd(self._per_equation * G * coordinates)
        U, V = self._per_equation * U, coordinates[:, None] * Vt.T
        rank = np.count_nonzero(sigma > redundancy.negligible)
        self.inverse = V[:, :rank] / sigma[:rank] @ U[:, :rank].T
        #: By columns, the null spaces of G and Gᵀ: allowed motions, and multipliers without effect.
        self.motions, self._idle = V[:, rank:], U[:, rank:]
        #: The largest singular value that was dropped, which bounds the accuracy of any answer.
        self.rounding = float(sigma[rank:].max(initial=0.0))
        least = max(5 * redundancy.distinct, 1.5 * BENT * self.rounding**0.5)
        #: Whether the kernels may replace a row by its time derivative. They judge by the pivots of
        #: a QR factorization, which can be a few times smaller than the singular values.
        self.is_nearly_singular = bool(sigma[:rank].min(initial=np.inf) < least)

    def misses(self, residual: Matrix) -> tuple[float, float]:
        """The scaled norms of a residual's projection on the range of G, and of the residual."""
        scale = self._per_equation[:, 0]
        reachable = self.G @ (self.inverse @ residual)
        return float(np.linalg.norm(scale * reachable)), float(np.linalg.norm(scale * residual))

    def reduced_mass(self, M: Matrix) -> Matrix:
        return np.asarray(self.motions.T @ M @ self.motions)

    def solve(self, M: Matrix, f: Matrix, b: Matrix) -> tuple[Matrix, Matrix]:
        """The x and the least λ with M x + Gᵀλ = f and G x = b."""
        Z = self.motions @ np.linalg.eigh(self.reduced_mass(M))[1]  # Decouples the masses.
        reduced, x, multipliers = Z.T @ M @ Z, np.zeros(len(f)), np.zeros(len(b))
        for _ in range(_PASSES):
            x += self.inverse @ (b - self.G @ x)
            x += Z @ np.linalg.solve(reduced, Z.T @ (f - M @ x - self.G.T @ multipliers))
            multipliers += self.inverse.T @ (f - M @ x - self.G.T @ multipliers)
        return x, multipliers - self._idle @ np.linalg.lstsq(self._idle, multipliers, None)[0]
