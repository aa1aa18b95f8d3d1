"""Static equilibrium, by Newton's method with load steps."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kinegen_runtime.errors import SolverError
from kinegen_runtime.mechanism import calls
from kinegen_runtime.mechanism.constraints import ConstraintState
from kinegen_runtime.mechanism.mechanics import Mechanics
from kinegen_runtime.native.arguments import Loads
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.solvers.equations import (
    Motion,
    MotionEquations,
    Rows,
    check_count,
    position_rows,
)
from kinegen_runtime.solvers.sparse import Entries, Saddle

_ITERATIONS = 25
#: The most that one iteration may change a coordinate, beside the largest coordinate or one. A
#: longer step could land by another equilibrium.
_LONGEST_STEP = 0.25
_SMALLEST_LOAD_STEP = 1 / 64
_RELAXATIONS = 200
#: So much of the mass matrix, in 1/s², keeps a motion that nothing resists from being singular.
_HOLD = 1e-6


def static_equilibrium(
    robot: Mechanics, q0: ArrayLike, loads: Loads, forces: Any, steps: int
) -> Array:
    check_count("load_steps", steps)
    start = robot.integrate(calls.positions(robot, "q0", q0), np.zeros(robot.generalized_count))
    rows = Rows(robot, loads, start, calls.tangents(robot, "forces", forces))
    found = rows.map(lambda equations, q, forces: _Statics(equations, forces).solve(q, steps))
    return np.reshape(found, (*rows.lead, robot.position_count))


class _Statics:
    def __init__(self, equations: MotionEquations, forces: Array) -> None:
        self.equations, self.forces, self.system = equations, forces, Saddle()

    def solve(self, q: Array, steps: int) -> Array:
        """Take the start's imbalance away in steps, which are halved where they fail."""
        at = self.equations.at_rest(q)
        if not self.equations.G:
            return q
        self.scale = max(1.0, np.abs(q).max())
        imbalance, done, step = self._residuals(at)[0], 0.0, 1 / steps
        while done < 1:
            target = 1.0 if done + step > 1 - 1e-9 else done + step
            if found := self._newton(at, (1 - target) * imbalance):
                at, done, step = found, target, min(2 * step, 1 / steps)
            elif (step := step / 2) < _SMALLEST_LOAD_STEP / steps:
                return self._relax(at).q
        return at.q

    def _relax(self, at: Motion) -> Motion:
        """Where no path of equilibria leads on, creep downhill against a drag that fades."""
        start, drag = at, 100.0
        for _ in range(_RELAXATIONS):
            if found := self._newton(at, 0.0, drag):
                at, drag = found, drag / 4
                if drag < 10 and (found := self._newton(at, 0.0)):
                    return found
            elif (drag := 8 * drag) > 1e14:
                break
        efforts, state = self._residuals(at)
        residual, gap = float(np.linalg.norm(efforts)), float(np.linalg.norm(state.residual))
        worst = calls.labels(self.equations.robot)["qd"][np.abs(efforts).argmax()]
        travel = np.abs(self.equations.robot.difference(start.q, at.q)).max()
        missed = f", and the constraints are missed by {gap:.3g}" if gap > 1e-9 else ""
        raise SolverError(
            f"no static equilibrium was found: a residual force of {residual:.3g} remains, most of "
            f'it at "{worst}"{missed}, '
            f"after moving by {travel:.3g}. Check that the model is supported, start nearer, or "
            "raise load_steps",
            math.hypot(residual, gap),
        )

    def _newton(self, at: Motion, allowed: Array | float, drag: float = 0.0) -> Motion | None:
        """The state whose residual is `allowed`, or None. A drag pulls towards the start."""
        equations, start, previous = self.equations, at.q, math.inf
        try:
            mass = equations.mass(start)
            pull = drag * mass.matrix(equations.G) if drag else None
            for iteration in range(_ITERATIONS):
                efforts, state = self._residuals(at)
                efforts -= allowed
                if pull is not None:
                    efforts += pull @ equations.robot.difference(start, at.q)
                A = Entries.joined(
                    [equations.tangent(at, (1.0, 0.0, 0.0)), mass.times(drag + _HOLD)]
                )
                self.system.factor(A, state.jacobian, position_rows(state))
                dq, change = self.system.solve(efforts, state.residual)
                size = np.abs(dq).max() / self.scale
                is_uphill = not iteration and size > 1e-7 and self._is_uphill(A, dq)
                if not size < _LONGEST_STEP or is_uphill:
                    return None
                at = equations.at_rest(
                    equations.robot.integrate(at.q, -dq), at.multipliers - change
                )
                # Round-off in a stiff model can keep the steps from getting smaller.
                if size < 1e-12 or previous / 2 < size < 1e-8:
                    gaps = equations.constraints(at.q, at.qd).residual
                    return at if np.abs(gaps).max(initial=0) < 1e-9 else None
                previous = size
        except SolverError:
            pass
        return None

    def _is_uphill(self, A: Entries, dq: Array) -> bool:
        """Whether the step heads for a balance that the model would fall away from."""
        work = dq[A.rows] * A.values * dq[A.columns]
        return bool(work.sum() < -1e-12 * np.abs(work).sum())

    def _residuals(self, at: Motion) -> tuple[Array, ConstraintState]:
        equations = self.equations
        state = equations.constraints(at.q, at.qd)
        efforts = equations.robot.inverse_dynamics(*at[:3], equations.loads) - self.forces
        return efforts + at.multipliers @ state.jacobian, state
