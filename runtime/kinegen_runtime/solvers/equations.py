"""The equations of motion, r = inverse dynamics + Gᵀλ = 0, for one batch entry at a time."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from kinegen_runtime.errors import SolverError, row_label
from kinegen_runtime.mechanism import calls
from kinegen_runtime.mechanism.constraints import ConstraintState
from kinegen_runtime.mechanism.mechanics import Mechanics
from kinegen_runtime.native.arguments import Loads
from kinegen_runtime.native.residual import Residual
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.solvers.rank import JACOBIAN, Matrix, Rank, Scales
from kinegen_runtime.solvers.sparse import KKT, Triplets


class Motion(NamedTuple):
    q: Array
    qd: Array
    qdd: Array
    multipliers: Array


class MotionEquations:
    """For one robot with single settings and loads."""

    def __init__(self, robot: Mechanics, loads: Loads) -> None:
        self.robot, self.loads, self.nv = robot, loads, robot.generalized_count
        self.residual = Residual(calls.library(robot), calls.settings(robot), loads)
        self.scales = Scales(robot)
        self.row_count = len(self.scales.equations)
        self.rest, self.no_reactions = np.zeros(self.nv), np.zeros(self.row_count)
        vector, matrix = np.zeros(0), np.zeros((0, self.nv))
        self._unconstrained = ConstraintState(vector, matrix, vector, matrix, vector)

    def at_rest(self, q: Array, multipliers: Array | None = None) -> Motion:
        multipliers = self.no_reactions if multipliers is None else multipliers
        return Motion(q, self.rest, self.rest, multipliers)

    def constraints(self, q: Array, qd: Array) -> ConstraintState:
        return self.robot.constraints(q, qd) if self.row_count else self._unconstrained

    def independent(self, q: Array, state: ConstraintState, matrix: Matrix = JACOBIAN) -> Array:
        """The combinations T of the equations for which T G has independent rows, at a q that is
        on the constraints. Multipliers y of those rows give λ = y T.
        """
        rank = Rank(self.scales, state, matrix)
        rank.refuse_coarse_gap(state.residual)
        rank.refuse_locking(self.robot, q)
        return rank.combinations

    def mass(self, q: Array) -> Triplets:
        return self.tangent(self.at_rest(q), (0.0, 0.0, 1.0))

    def tangent(self, at: Motion, weights: tuple[float, float, float]) -> Triplets:
        """A weighted sum of ∂r/∂q, ∂r/∂q̇ and ∂r/∂q̈."""
        return Triplets(*self.residual.tangent_at(*at, weights).arrays())

    def kkt(self, A: Triplets, G: Array, B: Array | None = None) -> KKT:
        return KKT(A, G, G if B is None else B, self.residual.order)


def check_count(name: str, value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < 1:
        raise ValueError(f"{name} must be a whole number from 1, not {value!r}")


class BatchEntries:
    """A batch, taken one entry at a time. An error names the entry that it comes from."""

    def __init__(self, robot: Mechanics, loads: Loads, *arrays: Array) -> None:
        self.robot, self.loads = robot, calls.copy_of_loads(robot, loads)
        leads = (array.shape[:-1] for array in arrays)
        self.lead = np.broadcast_shapes(*leads, calls.leading_shape(robot, self.loads))
        self.arrays = [np.broadcast_to(array, (*self.lead, array.shape[-1])) for array in arrays]

    def equations(self, row: tuple[int, ...]) -> MotionEquations:
        return MotionEquations(*calls.one_row(self.robot, self.loads, self.lead, row))

    def map(self, function: Any) -> list[Any]:
        """function(equations, *arrays), for each entry in turn."""
        results = []
        for row in np.ndindex(self.lead):
            try:
                results.append(function(self.equations(row), *(a[row].copy() for a in self.arrays)))
            except SolverError as error:
                error.args = (f"{row_label(row)}{error}",)
                raise
        return results
