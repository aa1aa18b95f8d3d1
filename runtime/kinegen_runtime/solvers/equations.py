"""The residual of the equations of motion, r = inverse dynamics + Gᵀλ, and its sparse tangent."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from kinegen_runtime.errors import SolverError, row_label
from kinegen_runtime.mechanism import calls
from kinegen_runtime.mechanism.constraints import ConstraintState
from kinegen_runtime.mechanism.mechanics import Mechanics
from kinegen_runtime.native.arguments import Loads
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.solvers.rank import JACOBIAN, Matrix, Rank, Scales, refuse_coarse_gap
from kinegen_runtime.solvers.sparse import Entries

#: The step of a central difference, at which its two errors are each about 1e-11.
_STEP = 5e-6


class Motion(NamedTuple):
    q: Array
    qd: Array
    qdd: Array
    multipliers: Array


class MotionEquations:
    """For one robot with single settings and loads."""

    def __init__(self, robot: Mechanics, loads: Loads) -> None:
        self.robot, self.loads, self.G = robot, loads, robot.generalized_count
        manifest = calls.manifest(robot)
        self.scales = Scales(robot)
        self.row_count = len(self.scales.equations)
        self.rest, self.no_reactions = np.zeros(self.G), np.zeros(self.row_count)
        bodies = manifest.flexible
        blocks = [np.array(body.blocks) for body in bodies]
        self._cables = [b for b, body in zip(blocks, bodies, strict=True) if body.cable]
        self._in_cable = np.zeros(self.G, dtype=bool)
        for elements in self._cables:
            self._in_cable[elements] = True
        self._elements = [
            np.concatenate(
                [np.repeat(np.expand_dims(b, axis), b.shape[1], axis).ravel() for b in blocks]
            )
            for axis in ((2, 1) if blocks else ())
        ]
        self._kernel = "inelastic_efforts" if blocks else "inverse_dynamics"
        self._has_items = bool(manifest.items or manifest.permanent_load_count)
        self._unconstrained = ConstraintState(
            *(np.zeros((0, self.G) if k % 2 else 0) for k in range(5))
        )
        self._probe = np.random.default_rng(0).uniform(0.5, 1, self.G) * self._in_cable

    def at_rest(self, q: Array, multipliers: Array | None = None) -> Motion:
        multipliers = self.no_reactions if multipliers is None else multipliers
        return Motion(q, self.rest, self.rest, multipliers)

    def constraints(self, q: Array, qd: Array) -> ConstraintState:
        return self.robot.constraints(q, qd) if self.row_count else self._unconstrained

    def independent(self, q: Array, state: ConstraintState, matrix: Matrix = JACOBIAN) -> Array:
        """The combinations T of the equations for which T G has independent rows, at a q that is
        on the constraints. Multipliers y of those rows are y T of the equations.
        """
        rank = Rank(self.scales, state, matrix)
        refuse_coarse_gap(rank, state.residual)
        rank.refuse_locking(self.robot, q)
        return rank.combinations

    def mass(self, q: Array) -> Entries:
        return self.tangent(self.at_rest(q), (0.0, 0.0, 1.0))

    def tangent(self, at: Motion, weights: tuple[float, float, float]) -> Entries:
        """A weighted sum of ∂r/∂q, ∂r/∂q̇ and ∂r/∂q̈.

        Elements bring their own matrices. The rest is differenced, but only by the coordinates that
        it depends on, so the cost is linear in a cable's length.
        """
        columns = np.flatnonzero(~self._in_cable)
        if self._cables and (self._has_items or self.loads) and any(weights[:2]):
            columns = np.flatnonzero(~self._in_cable | self._touched(at, weights))
        parts = []
        if self._elements:
            values = calls.call(self.robot, "element_matrices", at.q, at.qd, np.array(weights))
            parts.append(Entries(self._elements[0], self._elements[1], values))
        if len(columns):
            directions = np.zeros((len(columns), self.G))
            directions[np.arange(len(columns)), columns] = 1
            slopes = self._slopes(at, weights, directions)
            which, rows = np.nonzero(slopes)
            parts.append(Entries(rows, columns[which], slopes[which, rows]))
        return Entries.joined(parts)

    def _touched(self, at: Motion, weights: tuple[float, float, float]) -> Any:
        """The cable coordinates that loads, connectors and constraints depend on just now."""
        floor = 1e-9 * np.abs(self._inelastic(at)).max()
        moved = np.abs(self._slopes(at, weights, self._probe)) > floor
        touched = np.zeros(self.G, dtype=bool)
        if not moved.any():
            return touched
        for elements in self._cables:
            touched[elements[moved[elements].any(axis=1)]] = True
        # A force can also depend on a coordinate that it does not act on.
        if np.any(np.abs(self._slopes(at, weights, self._probe * ~touched)) > floor):
            return self._in_cable
        return touched

    def _slopes(self, at: Motion, weights: tuple[float, float, float], directions: Array) -> Array:
        stiffness, damping, mass = weights
        step = min(_STEP, 1e-3 / damping if damping else 1) if stiffness or damping else 1.0
        steps = np.multiply.outer((step, -step), directions)
        ahead, behind = self._inelastic(
            Motion(
                self.robot.integrate(at.q, stiffness * steps),
                at.qd + damping * steps,
                at.qdd + mass * steps * ~self._in_cable,
                at.multipliers,
            )
        )
        return np.asarray((ahead - behind) / (2 * step))

    def _inelastic(self, at: Motion) -> Array:
        efforts: Array = calls.call(self.robot, self._kernel, *at[:3], loads=self.loads)
        if at.multipliers.any():
            efforts += at.multipliers @ self.constraints(at.q, at.qd).jacobian
        return efforts


def check_count(name: str, value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < 1:
        raise ValueError(f"{name} must be a whole number from 1, not {value!r}")


class Rows:
    """A batch, taken one row at a time. An error names the row that it comes from."""

    def __init__(self, robot: Mechanics, loads: Loads, *arrays: Array) -> None:
        self.robot, self.loads = robot, calls.copy_of_loads(robot, loads)
        leads = (array.shape[:-1] for array in arrays)
        self.lead = np.broadcast_shapes(*leads, calls.leading_shape(robot, self.loads))
        self.arrays = [np.broadcast_to(array, (*self.lead, array.shape[-1])) for array in arrays]

    def equations(self, row: tuple[int, ...]) -> MotionEquations:
        return MotionEquations(*calls.one_row(self.robot, self.loads, self.lead, row))

    def map(self, function: Any) -> list[Any]:
        """function(equations, *arrays), for each row in turn."""
        results = []
        for row in np.ndindex(self.lead):
            try:
                results.append(function(self.equations(row), *(a[row].copy() for a in self.arrays)))
            except SolverError as error:
                error.args = (f"{row_label(row)}{error}",)
                raise
        return results
