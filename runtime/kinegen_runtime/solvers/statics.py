"""Static equilibrium, by Newton's method with load steps."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kinegen_runtime.errors import SolverError
from kinegen_runtime.mechanism import calls
from kinegen_runtime.mechanism.constraints import ConstraintState
from kinegen_runtime.mechanism.mechanics import Mechanics
from kinegen_runtime.native.arguments import Given, Loads, Out
from kinegen_runtime.native.arrays import delivered
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.solvers.applied import AppliedEfforts, checked_controls
from kinegen_runtime.solvers.assembly import Assembler
from kinegen_runtime.solvers.equations import BatchEntries, MotionEquations, check_count
from kinegen_runtime.solvers.rank import Rank, position_rows
from kinegen_runtime.solvers.settling import Settling
from kinegen_runtime.solvers.sparse import Triplets, solve_kkt

_ITERATIONS = 25
#: The most that one iteration may change a scaled coordinate, relative to max(1, |q|∞). A longer
#: step could land near another equilibrium.
_LONGEST_STEP = 0.25
_SMALLEST_LOAD_STEP = 1 / 64
_RELAXATIONS = 200
#: The tangent is K + ε M with this ε, in 1/s², which is regular also where K is singular.
_REGULARIZATION = 1e-6
#: Step lengths, in the measure of _LONGEST_STEP. Newton's method has converged below the first, and
#: below the second if round-off in a stiff model keeps the steps from halving. Above the third, a
#: step's direction is more than round-off.
_CONVERGED, _STALLED, _MEANINGFUL = 1e-12, 1e-8, 1e-7


def static_equilibrium(
    robot: Mechanics,
    q0: ArrayLike,
    loads: Loads = None,
    *,
    forces: Given = None,
    controls: Given = None,
    load_steps: int = 1,
    aux: Given = None,
    time: ArrayLike = 0,
    out: Out = None,
) -> Array:
    """A q at which the robot stays at rest in `simulate`, with these loads, efforts and controls.

    Newton's method goes there from q0 in at least `load_steps` steps, within the constraints. With
    soft constraints or actuators it follows the damped motion from q0 instead. Raises
    `SolverError`, with the residual, if it finds none, and `ValueError` if friction holds the
    robot, which then creeps.
    """
    calls.require_float64(robot, "static_equilibrium")
    check_count("load_steps", load_steps)
    robot, efforts = calls.for_call(robot, aux, time), calls.or_zeros(robot, forces)
    start = robot.integrate(calls.positions(robot, "q0", q0), np.zeros(robot.generalized_count))
    inputs = calls.tangents(robot, "forces", efforts), checked_controls(robot, controls)
    batch = BatchEntries(robot, loads, start, *inputs)
    found = batch.map(lambda equations, q, *own: _Statics(equations, *own).solve(q, load_steps))
    return delivered((np.reshape(found, (*batch.lead, robot.position_count)),), out)[0]


class _Unknowns(NamedTuple):
    q: Array
    multipliers: Array


class _Statics:
    def __init__(self, equations: MotionEquations, forces: Array, controls: Array) -> None:
        self.equations, self.applied = equations, AppliedEfforts(equations.robot, forces, controls)
        self.scales = equations.scales

    def solve(self, q: Array, steps: int) -> Array:
        equations, robot = self.equations, self.equations.robot
        if not equations.nv:
            return q
        assembler = Assembler(robot, np.ones(equations.nv))
        # A linkage has its true rank only where it is closed, so it is assembled first. A flexible
        # body is left to Newton's method, since assembly ignores stiffness and would kink it.
        if equations.row_count and (assembler.alignment.axes or not calls.manifest(robot).flexible):
            q = assembler.positions(q)
        self.usual_rank = len(equations.independent(q))
        self.scale = max(1.0, np.abs(q).max() / self.scales.coordinates.max())
        if self.applied.scene and not calls.manifest(robot).flexible:
            q = Settling(equations, self.applied, self.usual_rank).solve(q)
        else:
            q = self._load(_Unknowns(q, equations.no_reactions), steps).q
        equations.independent(q)  # Raises if rounding locks the mechanism there.
        return q

    def _load(self, at: _Unknowns, steps: int) -> _Unknowns:
        """Continuation: solve r(q) = (1 - s) r(q0) for s from 0 to 1, halving steps that fail."""
        imbalance, done, step = self._residuals(at)[0], 0.0, 1 / steps
        while done < 1:
            target = 1.0 if done + step > 1 - 1e-9 else done + step
            if found := self._newton(at, (1 - target) * imbalance):
                at, done, step = found, target, min(2 * step, 1 / steps)
            elif (step := step / 2) < _SMALLEST_LOAD_STEP / steps:
                return self._relax(at)
        return at

    def _relax(self, at: _Unknowns) -> _Unknowns:
        """Pseudo-transient continuation: solve r(q) + drag · M (q - q_last) = 0, as drag → 0."""
        start, drag = at, 100.0
        for _ in range(_RELAXATIONS):
            if found := self._newton(at, 0.0, drag):
                at, drag = found, drag / 4
                if drag < 10 and (found := self._newton(at, 0.0)):
                    return found
            elif (drag := 8 * drag) > 1e14:
                break
        self.equations.independent(at.q)  # Raises if rounding is the cause.
        efforts, state = self._residuals(at)
        travel = np.abs(self.equations.robot.difference(start.q, at.q)).max()
        raise self.equations.no_equilibrium(efforts, state, travel)

    def _newton(self, at: _Unknowns, allowed: Array | float, drag: float = 0.0) -> _Unknowns | None:
        """Solve r(q) + drag · M (q - q_start) = allowed by Newton's method. None if that fails."""
        equations, start, previous = self.equations, at.q, math.inf
        try:
            mass = equations.mass(start)
            pull = drag * mass.matrix(equations.nv) if drag else None
            for iteration in range(_ITERATIONS):
                efforts, state = self._residuals(at)
                efforts -= allowed
                if pull is not None:
                    efforts += pull @ equations.robot.difference(start, at.q)
                A = equations.stiffness(*at).plus(mass.times(drag + _REGULARIZATION))
                A = A.plus(self.applied.tangents(at.q).stiffness)
                T = Rank(self.scales, state, usual=self.usual_rank).combinations
                G, B, order = T @ state.jacobian, T @ position_rows(state), equations.residual.order
                dq, reactions = solve_kkt(A, G, B, efforts, T @ state.residual, order)
                size = self.scales.of_coordinates(dq) / self.scale
                is_uphill = not iteration and size > _MEANINGFUL and self._is_uphill(A, dq)
                if not size < _LONGEST_STEP or is_uphill:
                    return None
                q = equations.robot.integrate(at.q, -dq)
                at = _Unknowns(q, at.multipliers - reactions @ T)
                if size < _CONVERGED or previous / 2 < size < _STALLED:
                    return at if equations.is_closed(equations.constraints(q)) else None
                previous = size
        except SolverError:
            pass
        return None

    def _is_uphill(self, A: Triplets, dq: Array) -> bool:
        """Whether dqᵀ A dq < 0: the step heads for an unstable equilibrium."""
        work = dq[A.rows] * A.values * dq[A.columns]
        return bool(work.sum() < -1e-12 * np.abs(work).sum())

    def _residuals(self, at: _Unknowns) -> tuple[Array, ConstraintState]:
        state = self.equations.constraints(at.q)
        efforts = self.equations.efforts(at.q) - self.applied.at(at.q)
        return efforts + at.multipliers @ state.jacobian, state
