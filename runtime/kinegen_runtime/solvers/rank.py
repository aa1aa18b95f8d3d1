"""The numerical rank of the constraints, for the solvers in Python.

It comes from the singular value decomposition U Σ Vᵀ of G, with its rows and columns scaled.
`Redundancy` has the thresholds on Σ, which the kernels apply to their own QR factorization.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from operator import attrgetter

import numpy as np

from kinegen_runtime.mechanism import calls
from kinegen_runtime.mechanism.constraints import ConstraintState
from kinegen_runtime.mechanism.mechanics import Mechanics
from kinegen_runtime.package.abi import Status
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.package.redundancy import BENT, RESIDUAL_GAIN

#: Picks the matrix whose rank is wanted.
Matrix = Callable[[ConstraintState], Array]
JACOBIAN: Matrix = attrgetter("jacobian")
GRADIENT: Matrix = attrgetter("gradient")

#: Near a singular position, a small σ changes by about 1 in a radian of motion. One that is due to
#: rounding changes by about σ. This rate tells the two apart.
_SINGULAR_RATE = 1e-2
#: The scaled step of a central difference of G, whose error is then far below that rate.
_STEP = 1e-4


def position_rows(state: ConstraintState) -> Array:
    """The rows that constrain a small displacement: ∂g/∂q, or G for a constraint on velocities."""
    return np.where(state.gradient.any(axis=-1, keepdims=True), state.gradient, state.jacobian)


class Scales:
    """The size of each of a robot's equations and velocity coordinates, in its own unit.

    `hard_only` leaves out the equations of MJCF's equalities, which are soft in a step.
    """

    def __init__(self, robot: Mechanics, *, hard_only: bool = False) -> None:
        manifest = calls.manifest(robot)
        self.redundancy = given = manifest.redundancy
        constraints = manifest.hard_constraints if hard_only else manifest.constraints
        self.owners = [c.name for c in constraints for _ in range(c.rows)]
        count = len(self.owners)
        self.equations = np.array(given.equation_scales[:count] or np.ones(count))
        self.coordinates = np.array(given.coordinate_scales or np.ones(robot.generalized_count))
        #: What each entry of G is multiplied by.
        self.entries = self.coordinates / self.equations[:, None]

    def state(self, robot: Mechanics, q: Array, qd: Array | None = None) -> ConstraintState:
        """`robot.constraints`, for these equations alone."""
        state = robot.constraints(q, qd)
        if state.residual.shape[-1] == len(self.owners):
            return state
        rows = (*(slice(None),) * (state.residual.ndim - 1), slice(len(self.owners)))
        return ConstraintState(*(part[rows] for part in state))

    def of_equations(self, error: Array) -> float:
        """The largest entry of a residual, without units."""
        return float(np.abs(error / self.equations).max(initial=0))

    def of_coordinates(self, tangent: Array) -> float:
        return float(np.abs(tangent / self.coordinates).max(initial=0))

    def of_positions(self, q: Array) -> float:
        """The scaled size of q, at least 1, to which its round-off is proportional."""
        return max(1.0, float(np.linalg.norm(q)) / max(self.coordinates, default=1.0))

    def owner(self, error: Array) -> str:
        """The constraint with the largest error."""
        return self.owners[int(np.abs(error / self.equations).argmax())]


class Rank:
    """The scaled G = U Σ Vᵀ at one state, truncated to the singular values that count.

    An iteration that has left the constraints passes `usual`, the rank that it last found on them.
    """

    def __init__(
        self,
        scales: Scales,
        state: ConstraintState,
        matrix: Matrix = JACOBIAN,
        usual: int | None = None,
    ) -> None:
        self.scales, self.matrix, limits = scales, matrix, scales.redundancy
        self.G = matrix(state)
        # Only the coordinates that take part, so that a cable's rows stay sparse.
        self._columns = np.flatnonzero(self.G.any(axis=0))
        scaled = (self.G * scales.entries)[:, self._columns]
        self._U, sigma, self._V = np.linalg.svd(scaled, full_matrices=False)
        allowance = RESIDUAL_GAIN * scales.of_equations(state.residual)
        #: A singular value up to this is taken as zero.
        self.threshold = min(limits.negligible + allowance, limits.distinct)
        is_kept = sigma > self.threshold
        if usual is not None:
            is_kept[usual:] &= sigma[usual:] > allowance
        self.singular_values = sigma[is_kept]
        leftover = scales.of_equations(state.residual - self.kept(state.residual))
        #: The model's rounding as this state shows it: the largest σ or residual that was dropped.
        self.imprecision = min(sigma[~is_kept].max(initial=leftover), limits.negligible)
        self._distinct_count = int(np.count_nonzero(self.singular_values > limits.distinct))

    def __len__(self) -> int:
        return len(self.singular_values)

    @property
    def combinations(self) -> Array:
        """T = Σ⁻¹ Uᵀ, in the equations' units. The scaled rows of T G are orthonormal."""
        U = self._U[:, : len(self)]
        return np.asarray(U.T / self.scales.equations / self.singular_values[:, None])

    def kept(self, error: Array, count: int | None = None) -> Array:
        """U Uᵀ error: a residual's part in the independent equations, or in the first `count`."""
        U, sizes = self._U[:, : len(self) if count is None else count], self.scales.equations
        return np.asarray(U @ ((error / sizes) @ U) * sizes)

    @property
    def independent_error(self) -> float:
        """The scaled error in the independent rows of G q̇ or G q̈, relative to the motion, that
        another solve may leave. It comes from rounding, and from a singular position.
        """
        least, limits = self.singular_values.min(initial=1), self.scales.redundancy
        singular = limits.distinct if least < limits.distinct else 0
        return float(RESIDUAL_GAIN * self.imprecision / least + singular)

    @property
    def total_error(self) -> float:
        """The same for all rows, the redundant ones included."""
        return self.threshold * math.sqrt(len(self._columns)) + self.independent_error

    def null_space(self) -> Array:
        """A row for each motion that the constraints allow, orthonormal in scaled coordinates."""
        directions = np.linalg.svd(self._row_space(len(self)))[2]
        return np.asarray(directions[len(self) :] * self.scales.coordinates)

    def refuse_coarse_gap(self, residual: Array) -> None:
        """Raises if the only residual is one that coarser rounding of the model would explain."""
        size, limits = self.scales.of_equations, self.scales.redundancy
        rest = size(self.kept(residual, self._distinct_count))
        if rest <= limits.negligible < size(residual) <= limits.distinct:
            missed = f'"{self.scales.owner(residual)}" is missed by {np.abs(residual).max():.3g}: '
            raise Status.NEARLY_REDUNDANT.error("", missed)

    def refuse_locking(self, robot: Mechanics, q: Array) -> None:
        """Raises if a σ between the thresholds does not grow as the mechanism moves.

        It is then due to rounding and not to a singular position, and would lock the mechanism.
        """
        for direction in self._row_space(len(self))[self._distinct_count :]:
            if not self._growing(robot, q, direction, self._distinct_count)[0].size:
                raise Status.NEARLY_REDUNDANT.error("")

    def along(self, robot: Mechanics, q: Array, qd: Array) -> tuple[Array, Array]:
        """The `combinations` for a motion that may be passing a singular position, and the limits
        of the rows of G that vanish there. By l'Hôpital's rule, those lie along the rows of Ġ.

        Near such a position, least squares would bend the motion to reduce the residuals that
        rounding leaves. So there too, Ġ decides which combinations with a small σ are kept.
        """
        units, usual = self.scales.coordinates, (self.combinations, np.zeros((0, len(qd))))
        large = int(np.count_nonzero(self.singular_values > BENT * math.sqrt(self.imprecision)))
        if len(self) == len(self.G) or not (motion := self._projected(qd / units, large)).any():
            return usual
        U, rate = self._growing(robot, q, motion / np.linalg.norm(motion), large)
        if not U.size or U.shape[1] < len(self) - large:
            return usual
        turn, sigma, _ = np.linalg.svd(U.T @ (self.G * self.scales.entries), full_matrices=False)
        small, is_kept = (U @ turn).T, sigma > self.threshold
        kept = small[is_kept] / self.scales.equations / sigma[is_kept, None]
        return np.vstack([self.combinations[:large], kept]), small[~is_kept] @ rate / units

    def _growing(
        self, robot: Mechanics, q: Array, motion: Array, count: int
    ) -> tuple[Array, Array]:
        """Along a scaled motion: the left singular vectors whose σ grows, other than the first
        `count`, and (I - U Uᵀ) Ġ (I - V Vᵀ) for the U and V of those first ones.
        """
        steps = np.multiply.outer((_STEP, -_STEP), motion * self.scales.coordinates)
        ahead, behind = self.matrix(self.scales.state(robot, robot.integrate(q, steps)))
        rate, U = (ahead - behind) * self.scales.entries / (2 * _STEP), self._U[:, :count]
        rate = self._projected(rate - U @ (U.T @ rate), count)
        directions, rates, _ = np.linalg.svd(rate, full_matrices=False)
        least = _SINGULAR_RATE + self.singular_values[count:].max(initial=self.threshold)
        return directions[:, rates > least], rate

    def _projected(self, vectors: Array, count: int) -> Array:
        """Rows, without their parts along the first `count` right singular vectors."""
        V = self._row_space(count)
        return np.asarray(vectors - vectors @ V.T @ V)

    def _row_space(self, count: int) -> Array:
        V = np.zeros((count, self.G.shape[1]))
        V[:, self._columns] = self._V[:count]
        return V
