"""The generalized-α method, with constraints on positions (Arnold and Brüls, 2007).

It is of second order, and stiffness does not limit its step. It damps only motions that are too
fast for the step to follow.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from kinegen_runtime.errors import SolverError, stopped
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.solvers.balance import Balance, Motion, Rows, in_row
from kinegen_runtime.solvers.sparse import Saddle

if TYPE_CHECKING:
    from kinegen_runtime import Robot
    from kinegen_runtime.simulation.stepping import Controller, State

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
_DIVERGED = 1e10


class Integrator:
    """Steps each row of a batch, and keeps what it has factored from one call to the next."""

    def __init__(self, robot: Robot, loads: Any, start: State) -> None:
        self.rows = rows = Rows(robot, loads, *start)
        self.start = rows.arrays
        self.steppers = {
            row: _Stepper(rows.balance(row), *(part[row].copy() for part in rows.arrays))
            for row in np.ndindex(rows.lead)
        }

    def roll_out(self, forces: Array | Controller, t: Array, steps: Array, ends: State) -> None:
        """Fill `ends` by steps that start at the times `t`. A table has a row for each."""
        times = list(zip(t.tolist(), steps.tolist(), strict=False))
        shape = (*self.rows.lead, len(times), self.start[1].shape[-1])
        table = None if callable(forces) else np.broadcast_to(forces, shape)
        for row, stepper in self.steppers.items():
            q, qd, aux = (record[row] for record in ends)
            if table is None:
                changes: dict[int, Any] = {0: self._for_row(forces, row)}
            else:
                later = np.flatnonzero(np.diff(table[row], axis=0).any(axis=1)) + 1
                changes = {k: table[row][k] for k in (0, *later.tolist())}
            for k, (now, dt) in enumerate(times):
                try:
                    if k in changes:
                        stepper.drive(changes[k], now)
                    stepper.advance(now, dt)
                except SolverError as error:
                    failure = stopped(now, error)
                    failure.residual = error.residual
                    raise in_row(failure, row) from None
                q[k], qd[k], aux[k] = stepper.q, stepper.rates[0], stepper.aux

    def _for_row(self, controller: Any, row: tuple[int, ...]) -> Controller:
        """A controller is written for the whole batch, so the other rows see their start."""
        robot, lead = self.rows.robot, self.rows.lead

        def efforts(t: float, q: Array, qd: Array) -> Array:
            states = self.start[0].copy(), self.start[1].copy()
            states[0][row], states[1][row] = q, qd
            given = robot._rows("forces", controller(t, *states))
            return np.asarray(np.broadcast_to(given, (*lead, len(qd)))[row])

        return efforts


def step(robot: Robot, given: tuple[Any, Any, Any], forces: Any, dt: Array, loads: Any) -> State:
    if not np.all((dt > 0) & np.isfinite(dt)):
        raise ValueError("dt must be positive and finite")

    def one(balance: Balance, q: Array, qd: Array, aux: Array, forces: Array, dt: Array) -> State:
        stepper = _Stepper(balance, q, qd, aux)
        stepper.drive(forces, 0.0)
        stepper.advance(0.0, float(dt[0]))
        return stepper.q, stepper.rates[0], stepper.aux

    q, qd, aux = (robot._rows(name, x) for name, x in zip(("q", "qd", "aux"), given, strict=True))
    rows = Rows(robot, loads, q, qd, aux, robot._rows("forces", forces), dt)
    found = rows.map(one)
    return tuple(
        np.reshape([row[part] for row in found], rows.arrays[part].shape) for part in range(3)
    )


class _Stepper:
    def __init__(self, balance: Balance, q: Array, qd: Array, aux: Array) -> None:
        self.balance, self.q, self.aux = balance, q, aux
        #: q̇, q̈, and the method's own acceleration a.
        self.rates = np.array([qd, balance.rest, balance.rest])
        self.multipliers = np.zeros(balance.row_count)
        self.forces: Any = None
        self.system, self.projector = Saddle(), Saddle()
        self.h, self.is_stale, self.residual = 0.0, True, math.inf
        self.floor = 1e-14 * max(1.0, float(np.linalg.norm(q)))

    def drive(self, forces: Array | Controller, t: float) -> None:
        """Take the efforts that act from now on, and the accelerations that they cause."""
        known, self.forces = self.forces, forces
        if known is not None and (callable(forces) or np.array_equal(forces, known)):
            return
        balance, qd = self.balance, self.rates[0]
        self._use(self.aux)
        state = self._factor_projector()
        surplus = -self._efforts(t, self.q, qd, balance.rest)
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
        balance, integrate = self.balance, self.balance.robot.integrate
        X = self.guesses[careful].dot(self.rates)
        dq, qd, qdd = X[0], X[1], X[2]
        multipliers, gaps, aux, previous = self.multipliers, self.multipliers, self.aux, 0.0
        tolerance = _TOLERANCE * math.sqrt(dq.dot(dq)) + self.floor
        for _ in range(_ITERATIONS):
            q = integrate(self.q, dq)
            if len(aux):
                aux = self._next_aux(q, qd, aux)
            efforts = self._efforts(t + h, q, qd, qdd)
            state = balance.constraints(q, qd)
            if self.is_stale or careful:
                A = balance.tangent(Motion(q, qd, qdd, multipliers), self.factors)
                self.system.factor(A, state.jacobian, state.jacobian)
            if balance.row_count:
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
            if not size < _DIVERGED or (ratio > 2 and not (careful or is_noise)):
                break
            X -= self.weights * x
            if balance.row_count:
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
        balance, qd = self.balance, self.rates[0]
        if not qd.dot(qd) < _DIVERGED**2:
            raise SolverError("the motion has diverged")
        if not balance.row_count:
            return
        allowed = 1e-10 * max(1.0, math.sqrt(qd.dot(qd)))
        for iteration in range(_ITERATIONS):
            state = balance.constraints(self.q, qd)
            if np.abs(state.residual).max() > 1e-9 + self.floor:
                system = Saddle().factor(balance.mass(self.q), state.gradient, state.gradient)
                self.q = balance.robot.integrate(
                    self.q, -system.solve(balance.rest, state.residual)[0]
                )
            elif np.abs(state.velocity_residual).max() > allowed:
                if iteration % 4 == 3:
                    self._factor_projector()
                qd -= self.projector.solve(balance.rest, state.velocity_residual)[0]
            else:
                return
        gap = float(np.linalg.norm([state.residual, state.velocity_residual]))
        raise SolverError(f"the constraints are missed by a residual of {gap:.3g}", gap)

    def _factor_projector(self) -> Any:
        state = self.balance.constraints(self.q, self.rates[0])
        self.projector.factor(self.balance.mass(self.q), state.jacobian, state.jacobian)
        return state

    def _efforts(self, t: float, q: Array, qd: Array, qdd: Array) -> Array:
        efforts = self.balance.robot.inverse_dynamics(q, qd, qdd, self.balance.loads)
        efforts -= self.forces(t, q, qd) if callable(self.forces) else self.forces
        return efforts

    def _next_aux(self, q: Array, qd: Array, guess: Array) -> Array:
        """First-order states follow the trapezoidal rule: one Newton step of it, from a guess."""
        robot, loads, h = self.balance.robot, self.balance.loads, self.h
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
            self.balance.robot = self.balance.robot._with_aux(aux)
