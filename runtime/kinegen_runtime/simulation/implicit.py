"""The generalized-α method, with constraints on positions (Arnold and Brüls, 2007).

It is of second order, and stiffness does not limit its step. It damps only motions that are too
fast for the step to follow.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from kinegen_runtime.errors import SolverError, row_label
from kinegen_runtime.mechanism import calls
from kinegen_runtime.mechanism.mechanics import Mechanics
from kinegen_runtime.native.arguments import Loads
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.simulation.stepper import (
    DIVERGED,
    Controller,
    Inputs,
    State,
    checked_efforts,
    stopped,
)
from kinegen_runtime.solvers.equations import Motion, MotionEquations, Rows
from kinegen_runtime.solvers.sparse import Saddle

#: What each step leaves of a vibration that is far too fast for it.
_RHO = 0.9
_ALPHA_M, _ALPHA_F = (2 * _RHO - 1) / (_RHO + 1), _RHO / (_RHO + 1)
_GAMMA = 0.5 + _ALPHA_F - _ALPHA_M
_BETA = (_GAMMA + 0.5) ** 2 / 4

#: The error that Newton's method may leave, beside the step's displacement. It adds up over a run.
_TOLERANCE = 1e-10
_ITERATIONS = 16
#: A factorisation is kept until an iteration leaves more of the error than this.
_SLOW = 0.05
_HALVINGS = 8
#: A constraint missed by this much has jumped, as an angle does when it wraps. Newton's method
#: would spin the mechanism to another state.
_JUMP = 0.1


class ImplicitStepper:
    """Steps each row of a batch, and keeps what it has factored from one call to the next."""

    def __init__(self, robot: Mechanics, loads: Loads, controller: Controller | None) -> None:
        self.robot, self.loads, self.controller = robot, loads, controller
        self.steppers: dict[tuple[int, ...], _Stepper] = {}

    def roll_out(self, start: State, times: Array, inputs: Inputs, ends: State) -> None:
        rows = Rows(self.robot, self.loads, start["q"], start["qd"], start["aux"])
        inputs = {
            name: np.broadcast_to(x, (*rows.lead, len(times), x.shape[-1]))
            for name, x in inputs.items()
        }
        for row in np.ndindex(rows.lead):
            if row not in self.steppers:
                own = (part[row].copy() for part in rows.arrays)
                self.steppers[row] = _Stepper(rows.equations(row), *own)
            stepper, (q, qd, aux) = self.steppers[row], (ends[x][row] for x in ("q", "qd", "aux"))
            changes: dict[int, Array | Controller]
            if self.controller:
                changes = {0: _for_row(self.controller, start, row)}
            else:
                table = inputs["forces"][row]
                later = np.flatnonzero(np.diff(table, axis=0).any(axis=1)) + 1
                changes = {k: table[k] for k in (0, *later.tolist())}
            steps = zip(times.tolist(), inputs["dt"][row].ravel().tolist(), strict=True)
            for k, (now, dt) in enumerate(steps):
                try:
                    if k in changes:
                        stepper.drive(changes[k], now)
                    stepper.advance(now, dt)
                except SolverError as error:
                    raise stopped(now, error, row_label(row)) from None
                q[k], qd[k], aux[k] = stepper.q, stepper.rates[0], stepper.aux


def _for_row(controller: Controller, start: State, row: tuple[int, ...]) -> Controller:
    """A controller is written for the whole batch, so the other rows see an earlier state."""

    def efforts(t: float, q: Array, qd: Array) -> Array:
        states = start["q"].copy(), start["qd"].copy()
        states[0][row], states[1][row] = q, qd
        given = checked_efforts(t, controller(t, *states), states[1].shape)
        return np.asarray(np.broadcast_to(given, states[1].shape)[row])

    return efforts


class _Stepper:
    def __init__(self, equations: MotionEquations, q: Array, qd: Array, aux: Array) -> None:
        self.equations, self.q, self.aux = equations, q, aux
        #: q̇, q̈, and the method's own acceleration a.
        self.rates = np.array([qd, equations.rest, equations.rest])
        self.multipliers = np.zeros(equations.row_count)
        self.forces: Any = None
        self.system, self.projector = Saddle(), Saddle()
        self.h, self.is_stale, self.residual = 0.0, True, math.inf
        self.floor = 1e-14 * max(1.0, float(np.linalg.norm(q)))

    def drive(self, forces: Array | Controller, t: float) -> None:
        """Take the efforts that act from now on, and the accelerations that they cause."""
        known, self.forces = self.forces, forces
        if known is not None and (callable(forces) or np.array_equal(forces, known)):
            return
        equations, qd = self.equations, self.rates[0]
        self._use(self.aux)
        state = self._factor_projector()
        surplus = -self._efforts(t, self.q, qd, equations.rest)
        qdd, self.multipliers = self.projector.solve(surplus, -state.bias)
        self.rates[1:] += qdd - self.rates[1]

    def advance(self, t: float, h: float, halvings: int = 0) -> None:
        if self._step(t, h, careful=False) or self._step(t, h, careful=True):
            return
        if halvings == _HALVINGS:
            raise SolverError(
                f"Newton's method did not converge, even in steps of {h:.3g} s: "
                f"a residual force of {self.residual:.3g} remains",
                self.residual,
            )
        self.advance(t, h / 2, halvings + 1)
        self.advance(t + h / 2, h / 2, halvings + 1)

    def _prepare(self, h: float) -> None:
        """The step's displacement, q̇, q̈ and a are `guess` @ `rates` + `weights` x, for some x."""
        a = np.array([0, _ALPHA_F, -_ALPHA_M]) / (1 - _ALPHA_M)
        dq = np.array([h, 0, h * h * (0.5 - _BETA)]) + h * h * _BETA * a
        qd = np.array([1, 0, h * (1 - _GAMMA)]) + h * _GAMMA * a
        by_a = 1 / (_BETA * h * h)
        self.factors = 1.0, _GAMMA * h * by_a, by_a * (1 - _ALPHA_M) / (1 - _ALPHA_F)
        self.weights = np.array([*self.factors, by_a])[:, None]
        steady = np.array([dq, qd, (0, 0, 0), a])
        # Usually expect q̈ to stay. After a failure, expect q̇ to: stiff parts make q̈ erratic.
        self.guesses = (
            steady + self.weights * (0, 1 / self.factors[2], 0),
            steady + self.weights * ((h, 0, 0) - dq),
        )
        self.h, self.is_stale = h, True

    def _step(self, t: float, h: float, *, careful: bool) -> bool:
        """Newton's method, which factors anew in each iteration only if it has to be careful."""
        if h != self.h:
            self._prepare(h)
        equations, integrate = self.equations, self.equations.robot.integrate
        X = self.guesses[careful].dot(self.rates)
        dq, qd, qdd = X[0], X[1], X[2]
        multipliers, gaps, aux, previous = self.multipliers, self.multipliers, self.aux, 0.0
        tolerance = _TOLERANCE * math.sqrt(dq.dot(dq)) + self.floor
        for _ in range(_ITERATIONS):
            q = integrate(self.q, dq)
            if len(aux):
                aux = self._next_aux(q, qd, aux)
            efforts = self._efforts(t + h, q, qd, qdd)
            state = equations.constraints(q, qd)
            if self.is_stale or careful:
                A = equations.tangent(Motion(q, qd, qdd, multipliers), self.factors)
                self.system.factor(A, state.jacobian, state.jacobian)
            if equations.row_count:
                efforts += multipliers @ state.jacobian
                if np.abs(state.residual).max() > _JUMP:
                    break
                # A row whose G is not its gradient is held for q̇ here, and for q afterwards.
                is_rate = (state.gradient != state.jacobian).any(axis=1)
                gaps = np.where(is_rate, state.velocity_residual / self.factors[1], state.residual)
            x, change = self.system.solve(efforts, gaps)
            size = math.sqrt(x.dot(x))
            ratio = size / previous if previous else 0.5
            is_noise = ratio > 0.5 and size < 1e3 * self.floor
            if not size < DIVERGED or (ratio > 2 and not (careful or is_noise)):
                break
            X -= self.weights * x
            if equations.row_count:
                multipliers = multipliers - change
            if size * ratio <= tolerance * (1 - ratio) or is_noise:
                q = integrate(self.q, dq)
                if len(aux):
                    aux = self._next_aux(q, qd, aux)
                self.q, self.rates, self.multipliers, self.aux = q, X[1:], multipliers, aux
                self.is_stale = False
                self._finish()
                return True
            self.is_stale, previous = bool(previous) and ratio > _SLOW, size
        self.is_stale, self.residual = True, float(np.linalg.norm(efforts))
        return False

    def _finish(self) -> None:
        """Take out of the state what breaks the constraints, which the step held for q or for q̇."""
        equations, qd = self.equations, self.rates[0]
        if not qd.dot(qd) < DIVERGED**2:
            raise SolverError("the motion has diverged")
        if not equations.row_count:
            return
        allowed = 1e-10 * max(1.0, math.sqrt(qd.dot(qd)))
        for iteration in range(_ITERATIONS):
            state = equations.constraints(self.q, qd)
            if np.abs(state.residual).max() > 1e-9 + self.floor:
                system = Saddle().factor(equations.mass(self.q), state.gradient, state.gradient)
                self.q = equations.robot.integrate(
                    self.q, -system.solve(equations.rest, state.residual)[0]
                )
            elif np.abs(state.velocity_residual).max() > allowed:
                if iteration % 4 == 3:
                    self._factor_projector()
                qd -= self.projector.solve(equations.rest, state.velocity_residual)[0]
            else:
                return
        gap = float(np.linalg.norm([state.residual, state.velocity_residual]))
        raise SolverError(f"the constraints are missed by a residual of {gap:.3g}", gap)

    def _factor_projector(self) -> Any:
        state = self.equations.constraints(self.q, self.rates[0])
        self.projector.factor(self.equations.mass(self.q), state.jacobian, state.jacobian)
        return state

    def _efforts(self, t: float, q: Array, qd: Array, qdd: Array) -> Array:
        efforts = self.equations.robot.inverse_dynamics(q, qd, qdd, self.equations.loads)
        efforts -= self.forces(t, q, qd) if callable(self.forces) else self.forces
        return efforts

    def _next_aux(self, q: Array, qd: Array, guess: Array) -> Array:
        """First-order states follow the trapezoidal rule: one Newton step of it, from a guess."""
        robot, loads, h = self.equations.robot, self.equations.loads, self.h
        nudges = 1e-7 * np.maximum(1, np.abs(guess))
        before = robot.aux_rates(self.q, self.rates[0], loads, aux=self.aux)
        rate = robot.aux_rates(q, qd, loads, aux=guess)
        slope = (robot.aux_rates(q, qd, loads, aux=guess + np.diag(nudges)) - rate).T / nudges
        error = guess - self.aux - h / 2 * (before + rate)
        aux = guess - np.linalg.solve(np.eye(len(guess)) - h / 2 * slope, error)
        self._use(aux)
        return aux

    def _use(self, aux: Array) -> None:
        if len(aux):
            self.equations.robot = calls.with_setting(self.equations.robot, "aux", aux)
