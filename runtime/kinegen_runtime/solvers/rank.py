"""Which constraint equations are independent, for every solver.

The weights of G's directions are its singular values, once its rows and columns are scaled.
`Redundancy` says how they are judged. Masses play no part.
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

#: At a singular position a weight changes by about one in a radian of motion, and a weight that
#: rounding causes by about itself. This rate lies between them.
_SINGULAR_RATE = 1e-2
#: The scaled step of a central difference of G, whose error is then far below that rate.
_STEP = 1e-4


def position_rows(state: ConstraintState) -> Array:
    """What limits a small displacement: the gradient, or G where only velocities are held."""
    return np.where(state.gradient.any(axis=-1, keepdims=True), state.gradient, state.jacobian)


class Scales:
    """The size of each of a robot's equations and velocity coordinates, in its own unit."""

    def __init__(self, robot: Mechanics) -> None:
        manifest = calls.manifest(robot)
        self.redundancy = given = manifest.redundancy
        self.owners = [c.name for c in manifest.constraints for _ in range(c.rows)]
        self.equations = np.array(given.equation_scales or np.ones(len(self.owners)))
        self.coordinates = np.array(given.coordinate_scales or np.ones(robot.generalized_count))
        #: What each entry of G is multiplied by.
        self.entries = self.coordinates / self.equations[:, None]

    def of_equations(self, error: Array) -> float:
        """The largest entry of a residual, without units."""
        return float(np.abs(error / self.equations).max(initial=0))

    def of_coordinates(self, tangent: Array) -> float:
        return float(np.abs(tangent / self.coordinates).max(initial=0))

    def of_positions(self, q: Array) -> float:
        """What the round-off in q is in proportion to."""
        return max(1.0, float(np.linalg.norm(q)) / max(self.coordinates, default=1.0))

    def owner(self, error: Array) -> str:
        """The constraint with the largest error."""
        return self.owners[int(np.abs(error / self.equations).argmax())]


class Rank:
    """The directions of G at one state. Those that are redundant are dropped, in the sense of
    least squares.

    An iteration that has left the constraints gives the rank that it last found on them as `usual`.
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
        self._U, weights, self._V = np.linalg.svd(scaled, full_matrices=False)
        allowance = RESIDUAL_GAIN * scales.of_equations(state.residual)
        #: A direction of this weight or less is redundant.
        self.threshold = min(limits.negligible + allowance, limits.distinct)
        is_kept = weights > self.threshold
        if usual is not None:
            is_kept[usual:] &= weights[usual:] > allowance
        self.weights = weights[is_kept]
        leftover = scales.of_equations(state.residual - self.kept(state.residual))
        #: How far the redundant directions are from being exactly so.
        self.imprecision = min(weights[~is_kept].max(initial=leftover), limits.negligible)
        self._distinct = int(np.count_nonzero(self.weights > limits.distinct))

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def span(self) -> Array:
        """A column for each independent direction of the scaled equations."""
        return self._U[:, : len(self)]

    @property
    def combinations(self) -> Array:
        """The matrix T for which the rows of T G are independent, and of weight one."""
        return np.asarray(self.span.T / self.scales.equations / self.weights[:, None])

    def kept(self, error: Array) -> Array:
        """The part of a residual that is in the independent directions."""
        return self._part(error, len(self))

    def distinct(self, error: Array) -> Array:
        """The part that no rounding accounts for."""
        return self._part(error, self._distinct)

    @property
    def doubt(self) -> float:
        """The scaled error in G q̇ or G q̈, beside the motion, that another solve of the same
        equations may leave. Rounding makes some, and so does a singular position.
        """
        lightest, limits = self.weights.min(initial=1), self.scales.redundancy
        singular = limits.distinct if lightest < limits.distinct else 0
        return float(RESIDUAL_GAIN * self.imprecision / lightest + singular)

    @property
    def slack(self) -> float:
        """Likewise, the error that the redundant directions leave."""
        return self.threshold * math.sqrt(len(self._columns)) + self.doubt

    def motions(self) -> Array:
        """A row for each motion that the constraints allow, orthonormal in scaled coordinates."""
        directions = np.linalg.svd(self._directions(len(self)))[2]
        return np.asarray(directions[len(self) :] * self.scales.coordinates)

    def refuse_locking(self, robot: Mechanics, q: Array, where: str = "") -> None:
        """Raises if a direction of doubtful weight would stay so as the mechanism moves."""
        for direction in self._directions(len(self))[self._distinct :]:
            if not self._rising(robot, q, direction, self._distinct)[0].size:
                raise Status.NEARLY_REDUNDANT.error("", where)

    def along(self, robot: Mechanics, q: Array, qd: Array) -> tuple[Array, Array]:
        """The `combinations` for a motion that may be passing a singular position, and the rows
        that G lacks only because it is. By l'Hôpital's rule, those lie along their rates.

        Beside such a position, least squares would bend the motion to lessen what rounding leaves
        in the redundant directions. So the light directions are told by their rates there too.
        """
        units, usual = self.scales.coordinates, (self.combinations, np.zeros((0, len(qd))))
        heavy = int(np.count_nonzero(self.weights > BENT * math.sqrt(self.imprecision)))
        if len(self) == len(self.G) or not (motion := self._free(qd / units, heavy)).any():
            return usual
        U, rate = self._rising(robot, q, motion / np.linalg.norm(motion), heavy)
        if not U.size or U.shape[1] < len(self) - heavy:
            return usual
        turn, weights, _ = np.linalg.svd(U.T @ (self.G * self.scales.entries), full_matrices=False)
        light, is_kept = (U @ turn).T, weights > self.threshold
        kept = light[is_kept] / self.scales.equations / weights[is_kept, None]
        return np.vstack([self.combinations[:heavy], kept]), light[~is_kept] @ rate / units

    def _rising(self, robot: Mechanics, q: Array, motion: Array, count: int) -> tuple[Array, Array]:
        """A column for each direction of the equations, beyond the `count` heaviest, that gains
        weight along a scaled motion. And the rate of G beyond those.
        """
        steps = np.multiply.outer((_STEP, -_STEP), motion * self.scales.coordinates)
        ahead, behind = self.matrix(robot.constraints(robot.integrate(q, steps)))
        rate, U = (ahead - behind) * self.scales.entries / (2 * _STEP), self._U[:, :count]
        rate = self._free(rate - U @ (U.T @ rate), count)
        directions, rates, _ = np.linalg.svd(rate, full_matrices=False)
        least = _SINGULAR_RATE + self.weights[count:].max(initial=self.threshold)
        return directions[:, rates > least], rate

    def _free(self, vectors: Array, count: int) -> Array:
        V = self._directions(count)
        return np.asarray(vectors - vectors @ V.T @ V)

    def _directions(self, count: int) -> Array:
        V = np.zeros((count, self.G.shape[1]))
        V[:, self._columns] = self._V[:count]
        return V

    def _part(self, error: Array, count: int) -> Array:
        U, sizes = self._U[:, :count], self.scales.equations
        return np.asarray(U @ ((error / sizes) @ U) * sizes)


def refuse_coarse_gap(rank: Rank, residual: Array, where: str = "") -> None:
    """Raises if the constraints hold but for a gap that coarser rounding would account for."""
    scales, limits = rank.scales, rank.scales.redundancy
    gap, rest = scales.of_equations(residual), scales.of_equations(rank.distinct(residual))
    if rest <= limits.negligible < gap <= limits.distinct:
        missed = f'"{scales.owner(residual)}" is missed by {np.abs(residual).max():.3g}: '
        raise Status.NEARLY_REDUNDANT.error("", where + missed)
