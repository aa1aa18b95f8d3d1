"""Generalized-α with constraints, in the stabilized index-2 form (Arnold, Brüls and Cardona).

The reactions hold G q̇ = 0 at the end of a step, and a shift of the displacement across the
constraints holds g = 0 there. The shift is as small as the step's own error and leaves the
velocities alone, so the order stays two. A projection after the step would lose it.
"""

from __future__ import annotations

import math

import numpy as np

from kinegen_runtime.mechanism.constraints import ConstraintState
from kinegen_runtime.package.abi import Status
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.simulation.generalized_alpha import GeneralizedAlpha
from kinegen_runtime.solvers.equations import Motion, MotionEquations
from kinegen_runtime.solvers.rank import GRADIENT, JACOBIAN, Matrix, Rank, refuse_coarse_gap
from kinegen_runtime.solvers.sparse import Entries, Saddle

#: The error that Newton's method may leave, beside the step's change of q̇. What it leaves over a
#: run then does not grow as the steps get shorter. It may always leave one round-off.
_TOLERANCE, _ROUND_OFF = 1e-9, 1e-16
#: Rows of weight one that change by this much while Newton's method runs are those of another
#: branch of the mechanism. A shorter step starts nearer to its own.
_OTHER_BRANCH = 0.3
#: Until they have changed by this much, a factorisation of independent rows serves later steps.
_UNCHANGED = 0.01
#: The shift and the motion answer each other an iteration late, whatever the tangent. So that is
#: kept until an iteration leaves this part of the error.
_SLOW = 0.25
#: A scaled residual may grow by this much in a step where it has no slope.
_LEAST_JUMP = 1e-4
#: The scaled step of a central difference.
_STEP = 1e-5


class _Held:
    """The independent equations near one state, and a linear system that they border.

    At a singular position the rows that vanish still carry their reactions. They have no residual
    to go by, so along them the motion goes on as it was expected to.
    """

    def __init__(self, equations: MotionEquations, matrix: Matrix) -> None:
        self.equations, self.matrix, self.system = equations, matrix, Saddle()
        self.usual: int | None = None

    def choose(self, q: Array, qd: Array, state: ConstraintState) -> None:
        robot, scales = self.equations.robot, self.equations.scales
        self.rank = rank = Rank(scales, state, self.matrix, self.usual)
        T, vanishing = rank.along(robot, q, qd)
        self.T = np.vstack([T, np.zeros((len(vanishing), len(state.residual)))])
        self.fixed = np.vstack([np.zeros((len(T), len(qd))), vanishing])
        #: Whether the state is near enough to the constraints to have their rank.
        gaps = T @ state.residual / np.linalg.norm(T * scales.equations, axis=1)
        self.is_final = np.abs(gaps).max(initial=0) < scales.redundancy.rounding
        if self.is_final:
            rank.refuse_locking(robot, q)
            self.usual = len(self.T)

    def rows(self, state: ConstraintState) -> Array:
        return np.asarray(self.T @ self.matrix(state) + self.fixed)

    def factor(self, A: Entries, state: ConstraintState) -> None:
        self.system.factor(A, self.rows(state))

    def solve(self, efforts: Array, errors: Array) -> tuple[Array, Array]:
        return self.system.solve(efforts, self.T @ errors)

    def change(self, state: ConstraintState) -> float:
        """How far the rows are from those that were chosen."""
        change = self.T @ (self.matrix(state) - self.rank.G) * self.equations.scales.coordinates
        return float(np.abs(change).max(initial=0))


class StabilizedAlpha(GeneralizedAlpha):
    def __init__(self, equations: MotionEquations, q: Array, qd: Array, aux: Array) -> None:
        super().__init__(equations, q, qd, aux)
        self.scales, self.usual_noise, self.finds_a = equations.scales, self.noise, True
        self.velocities, self.positions = _Held(equations, JACOBIAN), _Held(equations, GRADIENT)
        self.slow = _SLOW
        negligible = self.scales.redundancy.negligible
        self.least_jump = max(_LEAST_JUMP, negligible) * self.scales.equations
        #: λ of the model's equations after the last step, and of the held rows within a step.
        self.multipliers = self.reactions = equations.no_reactions

    def _accelerations(self, surplus: Array) -> Array:
        held, qd = self.velocities, self.rates[0]
        self.start = state = self.equations.constraints(self.q, qd)
        held.choose(self.q, qd, state)
        held.factor(self.equations.mass(self.q), state)
        qdd, reactions = held.solve(surplus, -state.bias - self._bias_of_drift())
        self.multipliers, self.is_reusable = reactions @ held.T, False
        return qdd

    def _set_out(self, t: float) -> None:
        super()._set_out(t)
        self.start_drift = self._drift(self.q, self.rates[0], self.start)

    def _begin(self, dq: Array, qd: Array) -> float:
        self.shift = self.drift = self.h * self.start_drift
        if not _is_exact(self.start):  # Heun's rule.
            q = self._moved(dq)
            drift = self._drift(q, qd, self.equations.constraints(q, qd))
            self.shift = self.drift = self.h / 2 * (self.start_drift + drift)
        self.must_choose, self.has_jumped = True, False
        return _TOLERANCE * self.h * self._length(qd - self.rates[0]) + _ROUND_OFF

    def _moved(self, dq: Array) -> Array:
        return super()._moved(dq + self.shift)

    def _linearize(self, q: Array, qd: Array, qdd: Array) -> None:
        self.A = self.equations.tangent(Motion(q, qd, qdd, self.multipliers), self._factors())
        self.must_factor = True

    def _correction(self, q: Array, dq: Array, qd: Array, efforts: Array) -> tuple[Array, float]:
        self.end = state = self.equations.constraints(q, qd)
        self.has_jumped = self._has_jumped(state, dq, qd)
        change = self.velocities.change(state)
        if self.has_jumped or (not self.must_choose and change > _OTHER_BRANCH):
            return dq, math.inf
        if self.is_reusable and change < _UNCHANGED and _is_same(state):
            self.must_choose = False
        self._factor(q, qd, state)
        efforts += self.reactions @ self.velocities.rows(state)
        x, excess = self.velocities.solve(efforts, state.velocity_residual / self._factors()[1])
        self.reactions = self.reactions - excess
        gaps = state.residual - state.gradient @ (x + self.shift - self.drift)
        shift = self.drift - self.shifter.solve(self.equations.rest, gaps)[0]
        size = math.hypot(self._length(x), self._length(shift - self.shift))
        self.shift = shift
        return x, size

    def _factor(self, q: Array, qd: Array, state: ConstraintState) -> None:
        """The tangent outlasts the choice of rows: near a singular position they change fast."""
        self.is_reusable = False
        if not (self.must_choose or self.must_factor):
            return
        if self.must_choose:
            self.shifter = self.velocities if _is_same(state) else self.positions
        both = dict.fromkeys([self.velocities, self.shifter])
        if self.must_choose:
            for held in both:
                held.choose(q, qd, state)
            self.reactions = np.zeros(len(self.velocities.T))
            self.noise = self.usual_noise / self.velocities.rank.weights.min(initial=1)
        for held in both:
            held.factor(self.A, state)
        self.must_choose, self.must_factor = not self.shifter.is_final, False

    def _accept(self, X: Array, aux: Array) -> None:
        rank, residual = self.shifter.rank, self.end.residual
        if (
            self.scales.of_equations(residual - rank.kept(residual))
            > self.scales.redundancy.negligible
        ):
            refuse_coarse_gap(rank, residual)
            raise Status.NOT_ASSEMBLED.error("")
        super()._accept(X, aux)
        self.start, self.multipliers = self.end, self.reactions @ self.velocities.T
        self.is_reusable = self.shifter is self.velocities and len(rank) == len(residual)

    def _failure(self) -> Exception:
        return Status.NOT_ASSEMBLED.error("") if self.has_jumped else super()._failure()

    def _has_jumped(self, state: ConstraintState, dq: Array, qd: Array) -> bool:
        """Whether a residual has grown by more than twice what its slopes allow, as it does when an
        angle wraps. Newton's method would spin the mechanism to another state.
        """
        growth = np.abs(state.residual) - self.least_jump
        if growth.max() < 0:
            return False
        possible = 2 * np.abs(state.gradient) @ np.abs(dq + self.drift)
        if self.has_time:
            possible += 2 * self.h * np.abs(state.velocity_residual - state.jacobian @ qd)
        return bool((growth > np.abs(self.start.residual) + possible).any())

    def _drift(self, q: Array, qd: Array, state: ConstraintState) -> Array:
        """Where a row of G is not its gradient, q̇ alone leads off g = 0. This velocity, the least
        in the norm of M, makes up for that. It is what projections add to explicit steps.
        """
        if _is_exact(state):
            return self.equations.rest
        self.positions.choose(q, qd, state)
        self.positions.factor(self.equations.mass(q), state)
        return self.positions.solve(self.equations.rest, (state.jacobian - state.gradient) @ qd)[0]

    def _bias_of_drift(self) -> Array | float:
        """How fast the drift changes G q̇ at the start, which the model's own bias leaves out."""
        qd = self.rates[0]
        drift = self._drift(self.q, qd, self.start)
        if not (speed := self._length(drift)):
            return 0.0
        near = self.equations.robot.integrate(self.q, np.outer((_STEP, -_STEP), drift / speed))
        ahead, behind = self.equations.constraints(near, qd).velocity_residual
        return np.asarray(speed * (ahead - behind) / (2 * _STEP))

    def _length(self, tangent: Array) -> float:
        scaled = tangent / self.scales.coordinates
        return math.sqrt(scaled.dot(scaled))


def _is_same(state: ConstraintState) -> bool:
    return np.array_equal(state.gradient, state.jacobian)


def _is_exact(state: ConstraintState) -> bool:
    """Whether G is the gradient, in every row that has one."""
    return not (state.gradient != state.jacobian)[state.gradient.any(axis=1)].any()
