"""Finds a state that holds the constraints, near one that does not."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, NoReturn

import numpy as np

from kinegen_runtime.errors import SolverError
from kinegen_runtime.mechanism.mechanics import Mechanics
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.solvers.rank import GRADIENT, Rank, Scales, refuse_coarse_gap
from kinegen_runtime.solvers.sense import Senses

# Residuals and steps below are scaled, so they are in radians or parts of a loop's size.

#: How far an assembled state may be from the independent constraints.
_CLOSED = 1e-10
#: The search goes on to this, if round-off lets it.
_EXACT = 1e-14
#: From a singular start, such as a chain laid out straight, no small step helps. It is left by
#: random steps of these sizes, the least first.
_NUDGES = 1e-3, 0.1, 0.5
#: A joint that closes half a turn out may need another branch of its linkage.
_LEAPS = 1.0, 1.0, 2.0, 2.0, 3.0, 3.0
_ITERATIONS = 300
#: A longer step could land by another branch. It doubles while the equations prove this linear.
_LONGEST_STEP, _LINEAR = 0.5, 1e-3
#: Levenberg and Marquardt's damping: the first, and the one at which the search is stuck.
_FIRST_DAMPING, _MOST_DAMPING = 1e-3, 1e6


class _Linearized(NamedTuple):
    residual: Array
    gradient: Array
    #: Takes the residual, here or nearby, to the part of it that should be brought down.
    reducible: Callable[[Array], Array] = np.asarray


class Assembler:
    """Moves only the coordinates that are `free`. `where` starts its messages."""

    def __init__(self, robot: Mechanics, free: Array) -> None:
        self.robot, self.scales = robot, Scales(robot)
        self.senses = Senses(robot, self.scales)
        #: A scaled step times this is a step.
        self.units = self.scales.coordinates * free

    def positions(self, start: Array, where: str = "") -> Array:
        q = min(self._until_closed(self._nudged(start, _NUDGES)), key=self._gap)
        if self.senses.flipped(q, self.senses.preferred):
            q = next(self._in_each_sense(start), q)
        state = self.robot.constraints(q)
        rank = Rank(self.scales, state, GRADIENT)
        refuse_coarse_gap(rank, state.residual, where)
        if self._gap(q) > _CLOSED:
            self._refuse("positions", state.residual, where)
        if flipped := self.senses.flipped(q, self.senses.preferred, self.senses.allowed):
            raise SolverError(
                f'{where}the positions can be assembled only with "{flipped[1]}" half a turn out: '
                "its markers' axes are opposed. Start nearer, hold less, or turn one of the markers"
            )
        rank.refuse_locking(self.robot, q, where)
        return q

    def velocities(self, q: Array, qd: Array, where: str = "") -> Array:
        state = self.robot.constraints(q, qd)
        rank = Rank(self.scales, state)
        rank.refuse_locking(self.robot, q, where)
        speed = max(1.0, self.scales.of_coordinates(qd))
        T = rank.combinations
        rows, slip = T @ state.jacobian * self.units, T @ state.velocity_residual
        qd = qd - self.units * np.linalg.lstsq(rows, slip, rcond=_CLOSED)[0]
        speed = max(speed, self.scales.of_coordinates(qd))
        slip = self.robot.constraints(q, qd).velocity_residual
        size = self.scales.of_equations
        if size(rank.kept(slip)) > _CLOSED * speed or size(slip) > rank.slack * speed:
            self._refuse("velocities", slip, where)
        return np.asarray(qd)

    def _refuse(self, what: str, error: Array, where: str) -> NoReturn:
        residual = float(np.linalg.norm(error))
        raise SolverError(
            f"{where}the {what} cannot be assembled: a residual of {residual:.3g} remains, most of "
            f'it in "{self.scales.owner(error)}". Start nearer, or hold less. If the model\'s '
            "angles or lengths are rounded, give its option `rounding`",
            residual,
        )

    # The search

    def _nudged(self, start: Array, sizes: tuple[float, ...]) -> Iterator[Array]:
        yield start
        rng = np.random.default_rng(0)
        for size in sizes:
            yield self.robot.integrate(start, size * self.units * rng.normal(size=len(self.units)))

    def _until_closed(self, starts: Iterator[Array]) -> Iterator[Array]:
        for start in starts:
            yield (q := self._descend(start, self._equations))
            if self._gap(q) <= _CLOSED:
                return

    def _in_each_sense(self, start: Array) -> Iterator[Array]:
        """Assembled positions with no joint flipped. The axes are drawn together on the way."""
        for sense in np.unique([self.senses.preferred, self.senses.allowed], axis=0)[::-1]:
            for q in self._nudged(start, _NUDGES + _LEAPS):
                q = self._descend(q, partial(self._aligning, sense), enough=_NUDGES[0])
                if self._is_meant(q := self._descend(q, self._equations), sense):
                    yield q

    def _is_meant(self, q: Array, sense: Array) -> bool:
        return self._gap(q) <= _CLOSED and not self.senses.flipped(q, sense)

    def _gap(self, q: Array) -> float:
        here = self._equations(q)
        gap = np.abs(here.residual).max()
        is_rounding = gap <= self.scales.redundancy.negligible
        return float(np.abs(here.reducible(here.residual)).max() if is_rounding else gap)

    def _equations(self, q: Array) -> _Linearized:
        """Near the constraints, redundant directions are left out. To close those, the search would
        slide along the mechanism to wherever its rounding happens to cancel.
        """
        state, sizes = self.robot.constraints(q), self.scales.equations
        residual, gradient = state.residual / sizes, state.gradient * self.units / sizes[:, None]
        if np.abs(residual).max() > self.scales.redundancy.farthest_start:
            return _Linearized(residual, gradient)
        U = Rank(self.scales, state, GRADIENT).span
        return _Linearized(residual, U @ (U.T @ gradient), lambda error: U @ (U.T @ error))

    def _aligning(self, sense: Array, q: Array) -> _Linearized:
        own, (residual, gradient) = self._equations(q), self.senses.misalignment(q, sense)
        gradient = np.vstack([own.gradient, gradient * self.units])
        return _Linearized(np.append(own.residual, residual), gradient)

    def _descend(
        self, q: Array, equations: Callable[[Array], _Linearized], enough: float = _EXACT
    ) -> Array:
        """Levenberg and Marquardt's method, which is Newton's near a solution."""
        here, damping, longest = equations(q), _FIRST_DAMPING, _LONGEST_STEP
        for _ in range(_ITERATIONS):
            residual, J = here.reducible(here.residual), here.gradient
            error = np.linalg.norm(residual)
            if error < enough or damping > _MOST_DAMPING or not J.any():
                break
            U, weights, V = np.linalg.svd(J, full_matrices=False)
            ridge = max(damping, _CLOSED) * np.abs(J).max()
            step = -(residual @ U * weights / (weights**2 + ridge**2)) @ V
            step /= max(1.0, np.abs(step).max() / longest)
            trial = self.robot.integrate(q, step * self.units)
            there = equations(trial)
            reached, expected = here.reducible(there.residual), J @ step
            surprise = np.linalg.norm(reached - residual - expected)
            is_linear = surprise < _LINEAR * np.linalg.norm(expected)
            longest = 2 * max(np.abs(step).max(), _LONGEST_STEP / 2) if is_linear else _LONGEST_STEP
            if np.linalg.norm(reached) < error:
                q, here, damping = trial, there, damping / 4
            else:
                damping *= 8
        return q
