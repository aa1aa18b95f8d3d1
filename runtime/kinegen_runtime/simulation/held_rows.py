"""Chooses the independent constraint equations that an implicit step holds."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kinegen_runtime.mechanism import calls
from kinegen_runtime.mechanism.constraints import ConstraintState
from kinegen_runtime.package.abi import Status
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.solvers.equations import MotionEquations
from kinegen_runtime.solvers.rank import Matrix, Rank, refuse_coarse_gap


class Choice(NamedTuple):
    """The rows are T times the matrix, plus `fixed`.

    At a singular position the rows that vanish still carry their reactions. They have no residual
    to go by, so along them the motion goes on as it was expected to.
    """

    T: Array
    fixed: Array
    #: The least weight of a row, or one.
    lightest: float
    #: Whether the state is near enough to the constraints to have their rank.
    is_final: bool
    #: Whether no equation is redundant.
    is_complete: bool


class RowChooser:
    def __init__(self, equations: MotionEquations, matrix: Matrix) -> None:
        self.equations, self.scales, self.matrix = equations, equations.scales, matrix
        self.usual: int | None = None

    def choose(self, q: Array, qd: Array, terms: tuple[Array, ...]) -> Choice:
        robot, scales, state = self.equations.robot, self.scales, ConstraintState(*terms)
        for name, values in self.equations.residual.changing_settings.items():
            robot = calls.with_setting(robot, name, values if values.size else None)
        self.rank = rank = Rank(scales, state, self.matrix, self.usual)
        T, vanishing = rank.along(robot, q, qd)
        gaps = T @ state.residual / np.linalg.norm(T * scales.equations, axis=1)
        if is_final := bool(np.abs(gaps).max(initial=0) < scales.redundancy.rounding):
            rank.refuse_locking(robot, q)
            self.usual = len(T) + len(vanishing)
        return Choice(
            np.vstack([T, np.zeros((len(vanishing), len(state.residual)))]),
            np.vstack([np.zeros((len(T), len(qd))), vanishing]),
            rank.weights.min(initial=1),
            is_final,
            len(rank) == len(state.residual),
        )

    def check(self, residual: Array) -> None:
        """Raises if the equations that were last left out disagree with the others."""
        leftover = self.scales.of_equations(residual - self.rank.kept(residual))
        if leftover > self.scales.redundancy.negligible:
            refuse_coarse_gap(self.rank, residual)
            raise Status.NOT_ASSEMBLED.error("")
