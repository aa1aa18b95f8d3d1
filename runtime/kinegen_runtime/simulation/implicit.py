"""Implicit steps for a batch. Each batch entry has a native stepper, and threads share them."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from kinegen_runtime import threads
from kinegen_runtime.errors import SolverError, row_label
from kinegen_runtime.mechanism import calls
from kinegen_runtime.mechanism.constraints import ConstraintState
from kinegen_runtime.mechanism.mechanics import Mechanics
from kinegen_runtime.native.arguments import Loads
from kinegen_runtime.native.batch import for_each
from kinegen_runtime.native.generalized_alpha import GeneralizedAlpha
from kinegen_runtime.native.load_buffer import LoadBuffer, loads_of_row
from kinegen_runtime.native.stabilized import StabilizedAlpha
from kinegen_runtime.package.abi import Status
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.package.own_step import DIVERGED
from kinegen_runtime.simulation.stepper import (
    Controller,
    Inputs,
    LoadFunction,
    State,
    checked_efforts,
    checked_loads,
    stopped,
)
from kinegen_runtime.solvers.equations import BatchEntries, MotionEquations
from kinegen_runtime.solvers.rank import GRADIENT, JACOBIAN, Matrix, Rank

Row = tuple[int, ...]

#: Threads pay off if the steps times the operations of inverse dynamics are at least this. With
#: fewer, most of the time is spent in Python, under the GIL.
_THREAD_OPERATIONS = 100_000


class ImplicitStepper:
    """Steps each batch entry, and keeps its factorizations from one call to the next."""

    def __init__(
        self, robot: Mechanics, loads: LoadFunction | Loads, controller: Controller | None
    ) -> None:
        calls.require_float64(robot, 'method="implicit"')
        self.robot, self.loads, self.controller = robot, loads, controller
        self.steppers: dict[Row, GeneralizedAlpha] = {}

    def roll_out(self, start: State, times: Array, inputs: Inputs, ends: State) -> None:
        controller, loads = self.controller, self.loads
        constant = None if callable(loads) else loads
        rows = BatchEntries(self.robot, constant, start["q"], start["qd"], start["aux"])
        inputs = {
            name: np.broadcast_to(_contiguous_rows(x), (*rows.lead, len(times), x.shape[-1]))
            for name, x in inputs.items()
        }

        failures: dict[Row, SolverError] = {}

        def roll_out_row(row: Row) -> None:
            if failures and min(failures) < row:
                return
            stepper = self._stepper(rows, row)
            try:
                stepper.roll_out(
                    {name: x[row] for name, x in inputs.items()},
                    {name: x[row] for name, x in ends.items()},
                    partial(_efforts_of_row, controller, start, row) if controller else None,
                    partial(self._loads_of_row, loads, start, row) if callable(loads) else None,
                )
            except SolverError as error:
                failures[row] = stopped(stepper.time, error, row_label(row))

        every = list(np.ndindex(rows.lead))
        for_each(roll_out_row, every, self._thread_count(len(every), len(times)), self._stop)
        if failures:  # That of the first batch entry, whichever thread failed first.
            raise failures[min(failures)]

    def _loads_of_row(
        self, function: LoadFunction, start: State, row: Row, t: float, q: Array, qd: Array
    ) -> LoadBuffer:
        lead = start["qd"].shape[:-1]
        given = checked_loads(t, function(t, *_in_batch(start, row, q, qd)), self.robot, lead)
        return loads_of_row(given, lead, row)

    def _stop(self) -> None:
        for stepper in list(self.steppers.values()):
            stepper.stop()

    def _stepper(self, rows: BatchEntries, row: Row) -> GeneralizedAlpha:
        if row not in self.steppers:
            equations, (q, qd, aux) = rows.equations(row), (part[row] for part in rows.arrays)
            if calls.manifest(self.robot).has_drives:
                equations.residual.add_drives(calls.kernel(self.robot, "drive_efforts"))
            given = equations.residual, equations.scales, q, qd, aux, DIVERGED
            if equations.row_count:
                choosers = RowChooser(equations, JACOBIAN), RowChooser(equations, GRADIENT)
                self.steppers[row] = StabilizedAlpha(*given, *choosers)
            else:
                self.steppers[row] = GeneralizedAlpha(*given)
        return self.steppers[row]

    def _thread_count(self, rows: int, steps: int) -> int:
        """A user's function is called on the caller's thread. A rigid linkage chooses its
        independent equations so often, in Python, that threads would only wait for the GIL.
        """
        manifest = calls.manifest(self.robot)
        is_linkage = manifest.constraints and not manifest.flexible
        operations = steps * calls.kernel(self.robot, "inverse_dynamics").description.operations
        if self.controller or callable(self.loads) or is_linkage or operations < _THREAD_OPERATIONS:
            return 1
        return min(rows, threads.limit()) if rows > 1 else 1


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
    """Chooses the independent constraint equations that a step enforces."""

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


def _contiguous_rows(array: Array) -> Array:
    """With a contiguous last axis. Only then is it copied, since a copy expands broadcast axes."""
    return array if array.strides[-1] == array.itemsize else np.ascontiguousarray(array)


def _efforts_of_row(
    controller: Controller, start: State, row: Row, t: float, q: Array, qd: Array
) -> Array:
    shape = start["qd"].shape
    given = checked_efforts(t, controller(t, *_in_batch(start, row, q, qd)), shape)
    return np.asarray(np.broadcast_to(given, shape)[row])


def _in_batch(start: State, row: Row, q: Array, qd: Array) -> tuple[Array, Array]:
    """A function is written for the whole batch, so the other rows show it an earlier state."""
    states = start["q"].copy(), start["qd"].copy()
    states[0][row], states[1][row] = q, qd
    return states
