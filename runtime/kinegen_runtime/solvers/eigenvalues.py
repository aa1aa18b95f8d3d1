"""The lowest solutions of K x = λ M x, for sparse symmetric matrices, and their check.

K may be singular or indefinite. Every threshold is relative to the problem's own eigenvalues.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh, splu

from kinegen_runtime.errors import SolverError
from kinegen_runtime.package.coordinates import Array

#: Beyond round-off, a mode's residual may be this fraction of its eigenvalue. The same bounds
#: xᵢᵀ M xⱼ for two different modes.
ACCURACY = 1e-6
#: How many modes are sought beyond those asked for: more than a free body has rigid motions.
_SPARE = 8
#: A dense solver is right to round-off of the largest eigenvalue. Those below this fraction of it
#: are solved for again, in their own subspace.
_SMALL = 1e-6


class Pencil:
    """The pair of matrices K and M."""

    def __init__(self, K: Any, M: Any) -> None:
        self.K, self.M, self.size = sparse.csc_array(K), sparse.csc_array(M), K.shape[0]
        masses = self.M.diagonal()
        scale = np.divide(1, np.sqrt(np.abs(masses)), out=0.0 * masses, where=masses > 0)
        #: About the largest eigenvalue, by Gershgorin's circles with M's diagonal.
        self.highest = float((scale * (abs(self.K) @ scale)).max(initial=0.0)) or 1.0
        #: How far rounding K's entries can move an eigenvalue.
        self.round_off = float(np.finfo(float).eps) * self.highest

    def all_modes(self) -> Array:
        """In columns, from the lowest. M must be definite."""
        shapes = self._diagonalized(np.eye(self.size))
        self.check(shapes)
        return shapes

    def lowest_modes(self, count: int) -> Array:
        """By Lanczos's method on (K - σM)⁻¹M, with a shift σ below every eigenvalue."""
        shift = -100 * self.round_off
        while self._count_below(shift):
            if not np.isfinite(shift := 10 * shift):
                raise SolverError("some motion has no mass, and no positive stiffness")
        # A shift very near one eigenvalue, such as a free body's zero, costs the others digits.
        found = np.zeros((self.size, 0))
        rough = self.eigenvalues(self._lanczos(count, shift, found))
        shift = min(shift, rough.min() - np.ptp(rough) / 100)
        # One run can miss copies of a repeated eigenvalue, which the next one then finds.
        for _ in range(count):
            found = self._diagonalized(np.hstack([found, self._lanczos(count, shift, found)]))
            if not self._missed(found, count):
                break
            found = found[:, :count]
        self.check(found, count)
        return found[:, :count]

    def eigenvalues(self, shapes: Array) -> Array:
        """Rayleigh quotients xᵀKx / xᵀMx, which are accurate even far below the highest."""
        stiffness, mass = (np.sum(shapes * (A @ shapes), axis=0) for A in (self.K, self.M))
        return np.asarray(stiffness / mass)

    def check(self, shapes: Array, count: int | None = None, accuracy: float = ACCURACY) -> None:
        """Raise unless the first `count` columns are modes, orthogonal, and the lowest."""
        x = shapes[:, :count] / np.sqrt(np.sum(shapes * (self.M @ shapes), axis=0))[:count]
        values = self.eigenvalues(x)
        # These weights make the coordinates' units cancel, even where a node has no mass.
        weights = np.sqrt(self.M.diagonal() + np.abs(self.K.diagonal()) / self.highest)[:, None]
        forces = self.K @ x - self.M @ x * values
        residual = np.linalg.norm(forces / weights, axis=0) / np.linalg.norm(x * weights, axis=0)
        scale = np.abs(values) + 1e3 * self.round_off / accuracy
        if not (worst := float((residual / scale).max(initial=0.0))) <= accuracy:
            raise SolverError(f"the modes did not converge: the residual is {worst:.2g}", worst)
        overlap = float(np.abs(x.T @ (self.M @ x) - np.eye(len(values))).max(initial=0.0))
        if not overlap <= accuracy:
            raise SolverError(
                f"the modes are not orthogonal: two overlap by {overlap:.2g}", overlap
            )
        if len(values) < self.size and (missed := self._missed(shapes, len(values), accuracy)):
            raise SolverError(f"the modes are not the lowest: {missed} were missed")

    def _missed(self, shapes: Array, count: int, accuracy: float = ACCURACY) -> int:
        """How many more eigenvalues lie clearly below the last of `count` than were found."""
        values = self.eigenvalues(shapes)
        bound = values[:count].max() - accuracy * np.abs(values).max() - 10 * self.round_off
        return max(0, self._count_below(bound) - int(np.count_nonzero(values[:count] < bound)))

    def _count_below(self, shift: float) -> int:
        """By Sylvester's law of inertia, as many as K - σM has negative pivots."""
        return int(np.count_nonzero(self._factors(shift).U.diagonal() < 0))

    def _factors(self, shift: float) -> Any:
        """With pivots on the diagonal only, LU is LDLᵀ."""
        try:
            factors = splu(
                self.K - shift * self.M,
                permc_spec="MMD_AT_PLUS_A",
                diag_pivot_thresh=0.0,
                options={"SymmetricMode": True},
            )
        except RuntimeError:
            raise SolverError("some motion has neither mass nor stiffness") from None
        if not np.array_equal(factors.perm_r, factors.perm_c):
            raise SolverError("the modes cannot be counted: a pivot is zero")
        return factors

    def _lanczos(self, count: int, shift: float, known: Array) -> Array:
        """The modes nearest to the shift, apart from the known ones."""
        solve: Callable[[Array], Array] = self._factors(shift).solve
        momenta = self.M @ known

        def response(force: Array) -> Array:
            x = solve(force - momenta @ (known.T @ force))
            return np.asarray(x - known @ (momenta.T @ x))

        # The method breaks down if its basis outgrows the motions that have mass.
        dimension = np.count_nonzero(self.M.diagonal()) - known.shape[1]
        wanted = min(count + _SPARE, dimension - 1)
        try:
            _, shapes = eigsh(
                self.K,
                wanted,
                self.M,
                sigma=shift,
                OPinv=LinearOperator(self.K.shape, response, dtype=float),
                v0=np.random.default_rng(known.shape[1]).normal(size=self.size),
                ncv=min(2 * wanted + 20, dimension),
            )
        except ArpackError as error:
            raise SolverError(f"the modes did not converge: {error}") from None
        return np.asarray(shapes)

    def _diagonalized(self, basis: Array) -> Array:
        """Rayleigh-Ritz: the modes within a subspace, from the lowest, with xᵀMx = 1."""
        try:
            values, mix = linalg.eigh(basis.T @ (self.K @ basis), basis.T @ (self.M @ basis))
        except np.linalg.LinAlgError:
            raise SolverError("the mass matrix is singular: some motion moves no inertia") from None
        shapes = np.asarray(basis @ mix)
        low = np.abs(values) < _SMALL * np.abs(values).max(initial=0.0)
        if np.count_nonzero(low) > 1:
            shapes[:, low] = self._diagonalized(shapes[:, low])
        return shapes


def null_space(B: Array) -> Any:
    """A sparse basis, in columns, of the x with B x = 0. The rows must be independent."""
    is_held = B.any(axis=0)
    identity = sparse.eye_array(B.shape[1], format="csc")
    if not len(B):
        return identity
    among_held = linalg.qr(B[:, is_held].T)[0][:, len(B) :]
    held = identity[:, is_held] @ sparse.csc_array(among_held)
    return sparse.hstack([identity[:, ~is_held], held], format="csc")
