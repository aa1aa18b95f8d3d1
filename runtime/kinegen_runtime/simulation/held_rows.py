"""Chooses the independent constraint equations that an implicit step enforces."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kinegen_runtime.mechanism import calls
from kinegen_runtime.mechanism.constraints import ConstraintState
from kinegen_runtime.package.abi import Status
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.solvers.equations import MotionEquations
from kinegen_runtime.solvers.rank import Matrix, Rank


class Choice(NamedTuple):
    """The independent rows, B = T J + `fixed`, where J is the Jacobian or the gradient.

    At a singular configuration some rows of J vanish, but their reactions do not. `fixed` has the
    limits of those rows. They have no residual, so along them the step keeps to its predictor.
    """

    T: Array
    fixed: Array
    #: Of the scaled J, among those that are kept. At most 1.
    least_singular_value: float
    #: Whether the state is near enough to g = 0 for its rank to be that on the constraints.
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
            rank.singular_values.min(initial=1),
            is_final,
            len(rank) == len(state.residual),
        )

    def check(self, residual: Array) -> None:
        """Raises if the equations that `choose` dropped as redundant are not satisfied."""
        leftover = self.scales.of_equations(residual - self.rank.kept(residual))
        if leftover > self.scales.redundancy.negligible:
            self.rank.refuse_coarse_gap(residual)
            raise Status.NOT_ASSEMBLED.error("")
