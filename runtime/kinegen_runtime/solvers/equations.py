"""The equations of motion, r = inverse dynamics + Gᵀλ = 0, for one batch entry at a time."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from kinegen_runtime.errors import SolverError, row_label
from kinegen_runtime.mechanism import calls
from kinegen_runtime.mechanism.constraints import ConstraintState
from kinegen_runtime.mechanism.mechanics import Mechanics
from kinegen_runtime.native.arguments import Loads
from kinegen_runtime.native.residual import Residual
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.solvers.rank import GRADIENT, JACOBIAN, Matrix, Rank, Scales
from kinegen_runtime.solvers.sparse import Triplets

#: The scaled residual that the independent constraints may keep.
_CLOSED = 1e-9


class MotionEquations:
    """For one robot with single settings and loads. The methods are for the robot at rest."""

    def __init__(self, robot: Mechanics, loads: Loads) -> None:
        self.robot, self.loads, self.nv = robot, loads, robot.generalized_count
        self.residual = Residual(calls.library(robot), calls.settings(robot), loads)
        self.scales = Scales(robot, hard_only=True)
        self.row_count = len(self.scales.equations)
        self.rest, self.no_reactions = np.zeros(self.nv), np.zeros(self.row_count)
        # `Residual` also has the rows of MJCF's equalities, which are soft here and come last.
        self._soft_rows = np.zeros(
            sum(c.rows for c in calls.manifest(robot).constraints if c.is_soft)
        )
        vector, matrix = np.zeros(0), np.zeros((0, self.nv))
        self._unconstrained = ConstraintState(vector, matrix, vector, matrix, vector)

    def efforts(self, q: Array) -> Array:
        return self.robot.inverse_dynamics(q, self.rest, self.rest, self.loads)

    def constraints(self, q: Array) -> ConstraintState:
        return self.scales.state(self.robot, q) if self.row_count else self._unconstrained

    def independent(self, q: Array, matrix: Matrix = JACOBIAN) -> Array:
        """The combinations T of the equations for which T G has independent rows, at a q that is
        on the constraints. Multipliers y of those rows give λ = y T.
        """
        rank = Rank(self.scales, state := self.constraints(q), matrix)
        rank.refuse_coarse_gap(state.residual)
        rank.refuse_locking(self.robot, q)
        return rank.combinations

    def is_closed(self, state: ConstraintState) -> bool:
        kept = Rank(self.scales, state, GRADIENT).kept(state.residual)
        size = self.scales.of_equations
        return size(kept) < _CLOSED and size(state.residual) <= self.scales.redundancy.negligible

    def no_equilibrium(self, r: Array, state: ConstraintState, travel: float) -> SolverError:
        residual, gap = float(np.linalg.norm(r)), float(np.linalg.norm(state.residual))
        worst = calls.labels(self.robot)["qd"][np.abs(r).argmax()]
        missed = "" if self.is_closed(state) else f", and the constraints are missed by {gap:.3g}"
        return SolverError(
            f"no static equilibrium was found: a residual force of {residual:.3g} remains, most of "
            f'it at "{worst}"{missed}, after moving by {travel:.3g}. Check that the model is '
            "supported, start nearer, or raise load_steps",
            math.hypot(residual, gap),
        )

    def mass(self, q: Array) -> Triplets:
        """∂r/∂q̈"""
        return self._tangent(q, self.no_reactions, (0.0, 0.0, 1.0))

    def stiffness(self, q: Array, multipliers: Array) -> Triplets:
        """∂r/∂q"""
        return self._tangent(q, multipliers, (1.0, 0.0, 0.0))

    def _tangent(
        self, q: Array, multipliers: Array, factors: tuple[float, float, float]
    ) -> Triplets:
        padded = np.concatenate([multipliers, self._soft_rows])
        return Triplets(
            *self.residual.tangent_at(q, self.rest, self.rest, padded, factors).arrays()
        )


def check_count(name: str, value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < 1:
        raise ValueError(f"{name} must be a whole number from 1, not {value!r}")


@contextmanager
def naming_row(row: tuple[int, ...]) -> Iterator[None]:
    """Starts the message of an error with the batch entry that it comes from."""
    try:
        yield
    except (SolverError, ValueError) as error:
        error.args = (f"{row_label(row)}{error}",)
        raise


class BatchEntries:
    """A batch, taken one entry at a time."""

    def __init__(self, robot: Mechanics, loads: Loads, *arrays: Array) -> None:
        self.robot, self.loads = robot, calls.copy_of_loads(robot, loads)
        self.lead = calls.leading_shape(robot, self.loads, *arrays)
        self.arrays = [np.broadcast_to(array, (*self.lead, array.shape[-1])) for array in arrays]

    def equations(self, row: tuple[int, ...]) -> MotionEquations:
        return MotionEquations(*calls.one_row(self.robot, self.loads, self.lead, row))

    def map(self, function: Any) -> list[Any]:
        """function(equations, *arrays), for each entry in turn."""
        results = []
        for row in np.ndindex(self.lead):
            with naming_row(row):
                results.append(function(self.equations(row), *(a[row].copy() for a in self.arrays)))
        return results
