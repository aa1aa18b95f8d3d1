"""Finds a state that holds the constraints, near one that does not."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import chain
from operator import itemgetter
from typing import NoReturn

import numpy as np

from kinegen_runtime.errors import SolverError, listing
from kinegen_runtime.mechanism import calls
from kinegen_runtime.mechanism.mechanics import Mechanics
from kinegen_runtime.native.inverse_kinematics import minimize
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.package.inverse_kinematics import Progress
from kinegen_runtime.package.limits import passed_limits
from kinegen_runtime.solvers.alignment import AxisAlignment
from kinegen_runtime.solvers.options import IkOptions
from kinegen_runtime.solvers.rank import GRADIENT, Rank, Scales

# Residuals and steps below are scaled, so they are in radians or fractions of a loop's size.

#: How far an assembled state may be from the independent constraints.
_CLOSED = 1e-10
#: At a singular start, such as a chain laid out straight, the gradient vanishes. Random
#: perturbations of these sizes are then tried in turn.
_PERTURBATIONS = 1e-3, 0.1, 0.5
#: Larger ones, to reach another branch of a linkage that closes with a joint half a turn out.
_BRANCH_PERTURBATIONS = 1.0, 1.0, 2.0, 2.0, 3.0, 3.0
_ITERATIONS = 300
#: A longer step than the first could land on another branch. Each further limit is used when the
#: start is so far away that the iterations ran out.
_STEP_LIMITS = 0.5, 50.0, 5e3, 5e5, 5e7
_NO_GOALS = b"", np.zeros(0)


def _is_same(a: Array, b: Array) -> bool:
    return np.allclose(a, b, rtol=_CLOSED, atol=_CLOSED)


class Assembler:
    """Moves only the coordinates where `free` is one."""

    def __init__(self, robot: Mechanics, free: Array) -> None:
        self.robot, self.scales, self.free = robot, Scales(robot), free
        self.alignment = AxisAlignment(robot, self.scales)
        #: A scaled step times this is a step.
        self.units = self.scales.coordinates * free

    def positions(self, start: Array) -> Array:
        q, gap = start, math.inf
        for found in map(self._descend, self._perturbed(start, _PERTURBATIONS)):
            q, gap = min((q, gap), found, key=itemgetter(1))
            if gap <= _CLOSED:
                break
        if self.alignment.flipped(q, self.alignment.preferred):
            q, gap = next(self._aligned(start), (q, gap))
        if gap <= _CLOSED and self._passed(q) - self._passed(start):
            q, gap = next(self._within_limits(start), (q, gap))
        if gap <= _CLOSED and not _is_same(q, start):
            q, gap = self._within_spatial_tendons(start, q, gap)
        state = self.robot.constraints(q)
        rank = Rank(self.scales, state, GRADIENT)
        rank.refuse_coarse_gap(state.residual)
        if gap > _CLOSED:
            self._refuse("positions", state.residual)
        if flipped := self.alignment.flipped(q, self.alignment.preferred, self.alignment.allowed):
            raise SolverError(
                f'the positions can be assembled only with "{flipped[1]}" half a turn out: '
                "its markers' axes are opposed. Start nearer, hold less, or turn one of the markers"
            )
        rank.refuse_locking(self.robot, q)
        return q

    def velocities(self, q: Array, qd: Array) -> Array:
        """The nearest to qd, in scaled coordinates, that satisfy the constraints."""
        state = self.robot.constraints(q, qd)
        rank = Rank(self.scales, state)
        rank.refuse_locking(self.robot, q)
        speed = max(1.0, self.scales.of_coordinates(qd))
        T = rank.combinations
        rows, slip = T @ state.jacobian * self.units, T @ state.velocity_residual
        qd = qd - self.units * np.linalg.lstsq(rows, slip, rcond=_CLOSED)[0]
        speed = max(speed, self.scales.of_coordinates(qd))
        slip = self.robot.constraints(q, qd).velocity_residual
        size = self.scales.of_equations
        if size(rank.kept(slip)) > _CLOSED * speed or size(slip) > rank.total_error * speed:
            self._refuse("velocities", slip)
        return np.asarray(qd)

    def _refuse(self, what: str, error: Array) -> NoReturn:
        residual = float(np.linalg.norm(error))
        raise SolverError(
            f"the {what} cannot be assembled: a residual of {residual:.3g} remains, most of "
            f'it in "{self.scales.owner(error)}". Start nearer, or hold less. If the model\'s '
            "angles or lengths are rounded, give its option `rounding`",
            residual,
        )

    def _perturbed(self, start: Array, sizes: tuple[float, ...]) -> Iterator[Array]:
        yield start
        rng = np.random.default_rng(0)
        for size in sizes:
            yield self.robot.integrate(start, size * self.units * rng.normal(size=len(self.units)))

    def _aligned(self, start: Array) -> Iterator[tuple[Array, float]]:
        """Assembled positions with no joint flipped, found by first aligning the joints' axes."""
        for cosines in np.unique([self.alignment.preferred, self.alignment.allowed], axis=0)[::-1]:
            for q in self._perturbed(start, _PERTURBATIONS + _BRANCH_PERTURBATIONS):
                aligned, _ = self._descend(q, cosines)
                closed, gap = self._descend(aligned)
                if gap <= _CLOSED and not self.alignment.flipped(closed, cosines):
                    yield closed, gap

    def _passed(self, q: Array) -> set[str]:
        library = calls.library(self.robot)
        return passed_limits(library.manifest, library.coordinates, q, _CLOSED)

    def _within_spatial_tendons(self, start: Array, q: Array, gap: float) -> tuple[Array, float]:
        """`_passed` cannot measure them, but inverse kinematics moves no q within all limits."""
        if not (tendons := calls.manifest(self.robot).limited_spatial_tendons):
            return q, gap
        moved, is_solved = self._solve_ik(q)
        if is_solved and _is_same(moved, q):
            return q, gap
        for found in chain(self._within_limits(start), self._within_limits(q)):
            return found
        raise SolverError(
            "the positions cannot be assembled within both the limits and the range of "
            f"{listing(tendons)}. Start nearer, or hold less"
        )

    def _solve_ik(self, start: Array) -> tuple[Array, bool]:
        """A local search without goals."""
        library, settings = calls.library(self.robot), calls.settings(self.robot)
        options = IkOptions(restarts=0)
        q, progress = minimize(library, settings, options, _NO_GOALS, start, None, self.free, None)
        return q, bool(progress[Progress.SOLVED])

    def _within_limits(self, start: Array) -> Iterator[tuple[Array, float]]:
        """The assembled position that inverse kinematics finds from the start, if it finds one."""
        (q, is_solved), coordinates = self._solve_ik(start), calls.library(self.robot).coordinates
        if is_solved:
            is_on_limit = np.append((q <= coordinates.lower) | (q >= coordinates.upper), False)
            free = self.free * ~is_on_limit[coordinates.position_of]
            q, gap = Assembler(self.robot, free)._descend(q)
            if gap <= _CLOSED and not self.alignment.flipped(q, self.alignment.preferred):
                yield q, gap

    def _descend(self, q: Array, cosines: Array | None = None) -> tuple[Array, float]:
        """The Levenberg-Marquardt method of inverse kinematics, without goals or limits.

        Returns q, and the largest residual of an equation that is not redundant.
        """
        library, settings = calls.library(self.robot), calls.settings(self.robot)
        cosines = np.zeros(len(self.alignment.axes)) if cosines is None else cosines
        for limit in _STEP_LIMITS:
            options = IkOptions(max_iterations=_ITERATIONS, max_step_norm=limit, restarts=0)
            q, progress = minimize(
                library, settings, options, _NO_GOALS, q, None, self.free, cosines
            )
            if progress[Progress.ITERATIONS] <= _ITERATIONS:
                break
        return q, progress[Progress.VIOLATION]
