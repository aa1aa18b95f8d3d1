"""The generalized-α method, in the form of Arnold and Brüls (2007), for one robot.

It is of second order, and stiffness does not limit its step. It damps only motions that are too
fast for the step to follow.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from kinegen_runtime.errors import SolverError
from kinegen_runtime.mechanism import calls
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.simulation.stepper import DIVERGED, Controller, LoadFunction
from kinegen_runtime.solvers.equations import Motion, MotionEquations
from kinegen_runtime.solvers.sparse import Saddle

#: What each step leaves of a vibration that is far too fast for it.
_RHO = 0.9
_ALPHA_M, _ALPHA_F = (2 * _RHO - 1) / (_RHO + 1), _RHO / (_RHO + 1)
_GAMMA = 0.5 + _ALPHA_F - _ALPHA_M
_BETA = (_GAMMA + 0.5) ** 2 / 4

#: The error that Newton's method may leave, beside the step's displacement. It adds up over a run.
_TOLERANCE = 1e-10
#: The error that it may always leave, beside q: some tens of round-offs.
_ROUND_OFF = 1e-14
#: Corrections that have stopped shrinking are noise, if they are within this, beside q.
_NOISE = 1e-11
_ITERATIONS = 16
#: The part of the error that an iteration leaves. A tangent is kept until that is slow. It has
#: stalled at a half, which is also assumed of the first, and is given up when the error doubles.
_SLOW, _STALLED, _GROWING = 0.05, 0.5, 2.0
_HALVINGS = 8
#: The step of a forward difference by a first-order state, beside that state or one.
_NUDGE = 1e-7


class _Formulas(NamedTuple):
    """A step's displacement, q̇, q̈ and a are a guess @ `rates`, plus `weights` x for some x."""

    #: Usually expect q̈ to stay. After a failure, expect q̇ to: stiff parts make q̈ erratic.
    guesses: tuple[Array, Array]
    weights: Array


def _formulas(h: float, *, finds_a: bool) -> _Formulas:
    """The method's own acceleration a is q̈ at a slightly earlier time. With `finds_a` it is not
    known at the start, and is extrapolated from q̈ at both ends.
    """
    qd0, qdd0, a0, qdd1 = np.eye(4)
    if finds_a:
        a0 = qdd0 + (_ALPHA_M - _ALPHA_F) * (qdd1 - qdd0)
    a1 = ((1 - _ALPHA_F) * qdd1 + _ALPHA_F * qdd0 - _ALPHA_M * a0) / (1 - _ALPHA_M)
    dq = h * qd0 + h * h * ((0.5 - _BETA) * a0 + _BETA * a1)
    qd1 = qd0 + h * ((1 - _GAMMA) * a0 + _GAMMA * a1)
    known, unknown = np.hsplit(np.array([dq, qd1, qdd1, a1]), [3])
    weights = unknown / dq[3]
    guesses = known + unknown * qdd0[:3], known + weights * (h * qd0 - dq)[:3]
    return _Formulas(guesses, weights)


class GeneralizedAlpha:
    """For a model without constraints. It keeps what it has factored from step to step.

    `drive` and `_set_out` evaluate the model at a step's start, and `_step` at its end.
    """

    def __init__(self, equations: MotionEquations, q: Array, qd: Array, aux: Array) -> None:
        self.equations, self.q, self.aux = equations, q, aux
        #: q̇, q̈ and a.
        self.rates = np.array([qd, equations.rest, equations.rest])
        self.finds_a, self.slow = False, _SLOW
        self.forces: Any = None
        #: If there is one, it stands in for the loads of the equations.
        self.load_function: LoadFunction | None = None
        self.has_time = calls.manifest(equations.robot).has_time
        self.system, self.no_rows = Saddle(), np.zeros((0, len(qd)))
        self.h, self.is_stale, self.residual = 0.0, True, math.inf
        self.floor, self.noise = (
            x * equations.scales.of_positions(q) for x in (_ROUND_OFF, _NOISE)
        )

    def drive(self, forces: Array | Controller, t: float) -> None:
        """Take the efforts that act from now on, and the accelerations that they cause."""
        known, self.forces = self.forces, forces
        if known is not None and (callable(forces) or np.array_equal(forces, known)):
            return
        self._use(self.aux)
        self._set_time(t)
        self._ask_loads(t, self.q, self.rates[0])
        surplus = -self._efforts(t, self.q, self.rates[0], self.equations.rest)
        self.rates[1:] += self._accelerations(surplus) - self.rates[1]

    def advance(self, t: float, h: float, halvings: int = 0) -> None:
        if h != self.h:
            self.h, self.formulas, self.is_stale = h, _formulas(h, finds_a=self.finds_a), True
        self._set_out(t)
        self._set_time(t + h)
        if self._step(t + h, careful=False) or self._step(t + h, careful=True):
            return
        if halvings == _HALVINGS:
            raise self._failure()
        self.advance(t, h / 2, halvings + 1)
        self.advance(t + h / 2, h / 2, halvings + 1)

    def _step(self, t: float, *, careful: bool) -> bool:
        """Newton's method, which factors anew in each iteration only if it has to be careful."""
        X, weights = self.formulas.guesses[careful].dot(self.rates), self.formulas.weights
        dq, qd, qdd = X[0], X[1], X[2]
        aux, previous = self.aux, 0.0
        tolerance = self._begin(dq, qd)
        for _ in range(_ITERATIONS):
            q = self._moved(dq)
            self._ask_loads(t, q, qd)
            if len(aux):
                aux = self._next_aux(q, qd, aux)
            efforts = self._efforts(t, q, qd, qdd)
            if self.is_stale or careful:
                self._linearize(q, qd, qdd)
            x, size = self._correction(q, dq, qd, efforts)
            ratio = size / previous if previous else _STALLED
            is_noise = ratio > _STALLED and size < self.noise
            if not size < DIVERGED or (ratio > _GROWING and not (careful or is_noise)):
                break
            X -= weights * x
            if size * ratio <= tolerance * (1 - ratio) or is_noise:
                self._accept(X, aux)
                return True
            self.is_stale, previous = bool(previous) and ratio > self.slow, size
        self.is_stale, self.residual = True, float(np.linalg.norm(efforts))
        return False

    # What constraints add to.

    def _accelerations(self, surplus: Array) -> Array:
        return Saddle().factor(self.equations.mass(self.q), self.no_rows).solve(surplus)[0]

    def _set_out(self, t: float) -> None:
        """Evaluate what a step needs of its start."""
        if len(self.aux):
            self._use(self.aux)
            self._set_time(t)
            self._ask_loads(t, self.q, self.rates[0])
            robot, loads = self.equations.robot, self.equations.loads
            self.aux_rate = robot.aux_rates(self.q, self.rates[0], loads)

    def _begin(self, dq: Array, qd: Array) -> float:
        """Take a guess of the step's end. Returns the error that Newton's method may leave."""
        return _TOLERANCE * math.sqrt(dq.dot(dq)) + self.floor

    def _moved(self, dq: Array) -> Array:
        return self.equations.robot.integrate(self.q, dq)

    def _linearize(self, q: Array, qd: Array, qdd: Array) -> None:
        motion = Motion(q, qd, qdd, self.equations.no_reactions)
        self.system.factor(self.equations.tangent(motion, self._factors()), self.no_rows)

    def _correction(self, q: Array, dq: Array, qd: Array, efforts: Array) -> tuple[Array, float]:
        """Newton's step x, and its length. That is infinite if the attempt should be given up."""
        x = self.system.solve(efforts)[0]
        return x, math.sqrt(x.dot(x))

    def _accept(self, X: Array, aux: Array) -> None:
        q, qd = self._moved(X[0]), X[1]
        if not qd.dot(qd) < DIVERGED**2:
            raise SolverError("the motion has diverged")
        if len(aux):
            aux = self._next_aux(q, qd, aux)
        self.q, self.rates, self.aux, self.is_stale = q, X[1:], aux, False
        if self.finds_a:
            self.finds_a, self.h = False, 0.0

    def _failure(self) -> Exception:
        return SolverError(
            f"Newton's method did not converge, even in steps of {self.h:.3g} s: "
            f"a residual force of {self.residual:.3g} remains",
            self.residual,
        )

    # The model

    def _factors(self) -> tuple[float, float, float]:
        """How q, q̇ and q̈ change with x."""
        by_q, by_qd, by_qdd, _ = self.formulas.weights.ravel().tolist()
        return by_q, by_qd, by_qdd

    def _efforts(self, t: float, q: Array, qd: Array, qdd: Array) -> Array:
        efforts = self.equations.robot.inverse_dynamics(q, qd, qdd, self.equations.loads)
        efforts -= self.forces(t, q, qd) if callable(self.forces) else self.forces
        return efforts

    def _next_aux(self, q: Array, qd: Array, guess: Array) -> Array:
        """First-order states follow the trapezoidal rule: one Newton step of it, from a guess."""
        robot, loads, h = self.equations.robot, self.equations.loads, self.h
        nudges = _NUDGE * np.maximum(1, np.abs(guess))
        rate = robot.aux_rates(q, qd, loads, aux=guess)
        slope = (robot.aux_rates(q, qd, loads, aux=guess + np.diag(nudges)) - rate).T / nudges
        error = guess - self.aux - h / 2 * (self.aux_rate + rate)
        aux = guess - np.linalg.solve(np.eye(len(guess)) - h / 2 * slope, error)
        self._use(aux)
        return aux

    def _use(self, aux: Array) -> None:
        if len(aux):
            self.equations.robot = calls.with_setting(self.equations.robot, "aux", aux)

    def _set_time(self, t: float) -> None:
        if self.has_time:
            self.equations.robot = calls.with_setting(self.equations.robot, "time", [t])

    def _ask_loads(self, t: float, q: Array, qd: Array) -> None:
        if self.load_function:
            self.equations.loads = self.load_function(t, q, qd)
