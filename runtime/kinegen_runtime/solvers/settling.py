"""The state of rest of a model with soft constraints or actuators.

Pseudo-transient continuation follows the model's own damped motion, by linearly implicit Euler
steps from rest: (K + C/h + M/h²) dq = -r. As h doubles, that becomes Newton's method. Where K is
singular, as along a floor, the friction in C decides the position, as it does in a simulation.
Those steps have no momentum, so a model with contacts is first simulated until it has landed.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from kinegen_runtime.errors import SolverError
from kinegen_runtime.mechanism import calls
from kinegen_runtime.mechanism.constraints import ConstraintState
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.solvers.applied import AppliedEfforts
from kinegen_runtime.solvers.equations import MotionEquations
from kinegen_runtime.solvers.rank import Rank, position_rows
from kinegen_runtime.solvers.sparse import Triplets, solve_kkt

# Distances are scaled: they are in radians, or fractions of the model's length.

_STEPS = 1000
#: The longest step. A translation's may also be this fraction of the distance covered so far.
_LONGEST_STEP = 0.25
#: A model that has moved this far is not supported.
_RUNAWAY = 1e6
#: h stays within this factor of the model's step.
_STEP_RANGE = 1e12
#: A step towards an unstable equilibrium is round-off below this.
_MEANINGFUL = 1e-7
#: The residual that each coordinate may keep, as a fraction of the efforts that balance there, and
#: in round-offs of the stiffest and largest terms.
_BALANCED, _ROUND_OFFS = 1e-10, 16
#: The line search's samples are this far apart, within these counts. It refines this often, or
#: until the slope has fallen to this fraction.
_SPACING, _FEWEST, _MOST, _REFINEMENTS, _SLOPE_FRACTION = 1e-3, 16, 1024, 8, 0.01
#: A motion creeps if friction sticks and its time constant c/k exceeds this many of the model's
#: steps. The state of rest is refused if it takes more creep than the second to get there.
_CREEP_STEPS, _MOST_CREEP = 1000, 0.05
#: A landing takes up to this many periods of this many of the model's steps. It ends when the
#: kinetic energy stays below the first fraction of its peak, and counts if below the second.
_PERIODS, _PERIOD, _AT_REST, _SLOWED = 250, 20, 1e-6, 1e-2


class _Linearized(NamedTuple):
    """The equations at rest, with r = mechanism - applied + Gᵀλ."""

    q: Array
    state: ConstraintState
    r: Array
    applied: Array
    #: By coordinate, the sum of the sizes of the terms of r.
    terms: Array
    M: Array
    C: Array
    K: Array
    #: The part of K that is due to the applied efforts.
    K_applied: Array


class Settling:
    def __init__(self, equations: MotionEquations, applied: AppliedEfforts, rank: int) -> None:
        """`rank` is that of the hard constraints where they hold."""
        scene = applied.scene
        assert scene
        self.equations, self.applied, self.rank = equations, applied, rank
        self.robot, self.dt, self.length = equations.robot, scene.timestep, scene.length
        joints = calls.manifest(self.robot).joints
        self.slides = np.array([k in j.slides for j in joints for k in range(j.velocity_count)])
        self.has_contacts = bool(scene.touching)
        self.scales = np.where(self.slides, scene.length, 1.0)

    def solve(self, start: Array) -> Array:
        h, creep, multipliers = self.dt, 0.0, self.equations.no_reactions
        at, travel = self._linearized(start, multipliers), np.zeros(len(self.scales))
        if self.has_contacts and not self._is_balanced(at):
            at = self._linearized(self._landed(start), multipliers)
        for _ in range(_STEPS):
            if self._is_balanced(at) and self.equations.is_closed(at.state):
                return at.q
            A = at.K + at.C / h + at.M / h**2
            if not (step := self._step(at, A)):
                if (h := h / 4) < self.dt / _STEP_RANGE:
                    break
                continue
            dq, change = step
            reach = np.where(self.slides, max(1.0, self._size(travel)), 1.0)
            excess = self._size(dq / reach) / _LONGEST_STEP
            t = self._first_minimum(at, A, dq, 1 / max(excess, 1.0))
            q, multipliers = self.robot.integrate(at.q, t * dq), multipliers + t * change
            if source := self._creeping(at, q, dq / h, h):
                creep += self._size(t * dq)
                if creep > _MOST_CREEP:
                    raise _creep_error(source)
            at, travel = self._linearized(q, multipliers), travel + t * dq
            if self._size(travel) > _RUNAWAY:
                break
            h = min(h * (0.5 if excess > 1 else 2 if t > 0.5 else 1), self.dt * _STEP_RANGE)
        raise self.equations.no_equilibrium(at.r, at.state, np.abs(travel).max())

    def _landed(self, start: Array) -> Array:
        """Where the model's own steps take it from rest, or the start if the motion goes on."""
        robot, given, loads = self.robot, self.applied, self.equations.loads
        q, qd, energies = start, self.equations.rest, []
        try:
            for _ in range(_PERIODS):
                for _ in range(_PERIOD):
                    q, qd, *_ = robot.step(
                        q, qd, given.forces, self.dt, loads, controls=given.controls
                    )
                energies.append(float(robot.kinetic_energy(q, qd)))
                if max(energies[-5:]) <= _AT_REST * max(energies):
                    return q
        except SolverError:  # The model's step may be too long for it.
            return start
        return q if max(energies[-25:]) <= _SLOWED * max(energies) else start

    def _size(self, dq: Array) -> float:
        return float(np.abs(dq / self.scales).max())

    def _linearized(self, q: Array, multipliers: Array) -> _Linearized:
        equations, nv = self.equations, self.equations.nv
        state, own, applied = equations.constraints(q), equations.efforts(q), self.applied.at(q)
        K_applied, C, _ = (matrix.dense(nv) for matrix in self.applied.tangents(q))
        M, K = equations.mass(q).dense(nv), equations.stiffness(q, multipliers).dense(nv)
        # The weights count even where they cancel, as on a balanced wheel.
        gravity = np.linalg.norm(calls.settings(self.robot).part("gravity"))
        terms = np.abs(own) + np.abs(applied) + np.abs(multipliers) @ np.abs(state.jacobian)
        terms += M.diagonal() * self.scales * gravity / self.length
        r = own - applied + multipliers @ state.jacobian
        return _Linearized(q, state, r, applied, terms, M, C, K + K_applied, K_applied)

    def _is_balanced(self, at: _Linearized) -> bool:
        largest = (at.terms * self.scales).max() / self.scales
        stiffest = np.abs(at.K) @ np.maximum(self.scales, np.abs(at.q).max())
        round_off = _ROUND_OFFS * np.finfo(float).eps * (largest + stiffest)
        return bool(np.all(np.abs(at.r) <= _BALANCED * at.terms + round_off))

    def _step(self, at: _Linearized, A: Array) -> tuple[Array, Array] | None:
        """dq and the change of the multipliers. None if h is too long for an unstable motion."""
        equations, state = self.equations, at.state
        T = Rank(equations.scales, state, usual=self.rank).combinations
        G, B, order = T @ state.jacobian, T @ position_rows(state), equations.residual.order
        try:
            dq, change = solve_kkt(Triplets.of(A), G, B, -at.r, -T @ state.residual, order)
        except SolverError:
            return None
        if self._size(dq) > _MEANINGFUL and (
            not dq @ A @ dq > 0 or self._size(_negative_part(A, B, dq)) > _MEANINGFUL
        ):
            return None
        return dq, change @ T

    def _first_minimum(self, at: _Linearized, A: Array, dq: Array, longest: float) -> float:
        """The first t up to `longest` at which the efforts oppose a step t dq. So a step ends at
        the first contact or limit that stops it, and where an actuator leaves saturation.

        Only the applied efforts are evaluated again, since the mechanism's are smooth.
        """
        descent, curvature = dq @ A @ dq, dq @ at.K_applied @ dq
        lower, upper = 0.0, longest
        for _ in range(_REFINEMENTS if descent > 0 else 0):
            count = np.clip(math.ceil(self._size((upper - lower) * dq) / _SPACING), _FEWEST, _MOST)
            t = np.linspace(lower, upper, count + 1)
            gained = self.applied.at(self.robot.integrate(at.q, np.outer(t[1:], dq))) - at.applied
            slopes = (t[1:] - 1) * descent - gained @ dq - t[1:] * curvature
            if not len(rising := np.flatnonzero(slopes > 0)):
                break
            lower, upper = t[rising[0]], t[rising[0] + 1]
            if slopes[rising[0]] < _SLOPE_FRACTION * descent:
                break
        return float(upper)

    def _creeping(self, at: _Linearized, q: Array, qd: Array, h: float) -> str:
        """The source of friction that most resists a step to q, if that step is creep."""
        powers = self.applied.sticking_dissipation(q, qd)
        other, elastic = qd @ (at.C + at.M / h) @ qd / 2, _CREEP_STEPS * self.dt * (qd @ at.K @ qd)
        is_creep = powers.sum() > max(other, elastic, 0.0)
        return self.applied.friction_title(int(powers.argmax())) if is_creep else ""


def _negative_part(A: Array, B: Array, dq: Array) -> Array:
    """The part of dq along the eigenvectors of A with negative curvature, within B x = 0."""
    diagonal = np.abs(A.diagonal())
    units = 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
    free = np.linalg.svd(B * units)[2][len(B) :].T
    curvatures, vectors = np.linalg.eigh(free.T @ ((A + A.T) * units * units[:, None]) @ free)
    negative = free @ vectors[:, curvatures < 0]
    return np.asarray(negative @ ((dq / units) @ negative) * units)


def _creep_error(source: str) -> ValueError:
    return ValueError(
        f"static_equilibrium cannot count {source}. It holds the model where the other forces do "
        "not balance, and as soft friction has no force at rest, the model creeps from there. "
        "Use simulate, or take that friction out"
    )
