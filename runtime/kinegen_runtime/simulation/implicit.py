"""Implicit steps for a batch. Each batch entry has a native stepper, and threads share them."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from kinegen_runtime import threads
from kinegen_runtime.errors import SolverError, row_label
from kinegen_runtime.mechanism import calls
from kinegen_runtime.mechanism.mechanics import Mechanics
from kinegen_runtime.native.arguments import Loads
from kinegen_runtime.native.batch import for_each
from kinegen_runtime.native.generalized_alpha import GeneralizedAlpha
from kinegen_runtime.native.load_buffer import LoadBuffer, loads_of_row
from kinegen_runtime.native.stabilized import StabilizedAlpha
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.simulation.held_rows import RowChooser
from kinegen_runtime.simulation.stepper import (
    DIVERGED,
    Controller,
    Inputs,
    LoadFunction,
    State,
    checked_efforts,
    checked_loads,
    stopped,
)
from kinegen_runtime.solvers.equations import BatchEntries
from kinegen_runtime.solvers.rank import GRADIENT, JACOBIAN

Row = tuple[int, ...]

#: Threads pay off if the steps times the operations of inverse dynamics are at least this. With
#: fewer, most of the time is spent in Python, under the GIL.
_THREAD_OPERATIONS = 100_000


class ImplicitStepper:
    """Steps each batch entry, and keeps its factorizations from one call to the next."""

    def __init__(
        self, robot: Mechanics, loads: LoadFunction | Loads, controller: Controller | None
    ) -> None:
        self.robot, self.controller = robot, controller
        self.load_function = loads if callable(loads) else None
        self.loads = None if callable(loads) else loads
        self.steppers: dict[Row, GeneralizedAlpha] = {}

    def roll_out(self, start: State, times: Array, inputs: Inputs, ends: State) -> None:
        rows = BatchEntries(self.robot, self.loads, start["q"], start["qd"], start["aux"])
        inputs = {
            name: np.broadcast_to(_with_plain_rows(x), (*rows.lead, len(times), x.shape[-1]))
            for name, x in inputs.items()
        }

        failures: dict[Row, SolverError] = {}

        def roll_out_row(row: Row) -> None:
            if failures and min(failures) < row:
                return
            stepper, function = self._stepper(rows, row), self.load_function
            try:
                stepper.roll_out(
                    {name: x[row] for name, x in inputs.items()},
                    {name: x[row] for name, x in ends.items()},
                    _efforts_of_row(self.controller, start, row) if self.controller else None,
                    _loads_of_row(function, self.robot, start, row) if function else None,
                )
            except SolverError as error:
                failures[row] = stopped(stepper.time, error, row_label(row))

        every = list(np.ndindex(rows.lead))
        for_each(roll_out_row, every, self._thread_count(len(every), len(times)), self._stop)
        if failures:  # That of the first batch entry, whichever thread failed first.
            raise failures[min(failures)]

    def _stop(self) -> None:
        for stepper in list(self.steppers.values()):
            stepper.stop()

    def _stepper(self, rows: BatchEntries, row: Row) -> GeneralizedAlpha:
        if row not in self.steppers:
            equations, (q, qd, aux) = rows.equations(row), (part[row] for part in rows.arrays)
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
        if self.controller or self.load_function or is_linkage or operations < _THREAD_OPERATIONS:
            return 1
        return min(rows, threads.limit()) if rows > 1 else 1


def _with_plain_rows(array: Array) -> Array:
    """With a contiguous last axis. Only then is it copied, since a copy expands broadcast axes."""
    return array if array.strides[-1] == array.itemsize else np.ascontiguousarray(array)


def _efforts_of_row(controller: Controller, start: State, row: Row) -> Controller:
    def efforts(t: float, q: Array, qd: Array) -> Array:
        shape = start["qd"].shape
        given = checked_efforts(t, controller(t, *_in_batch(start, row, q, qd)), shape)
        return np.asarray(np.broadcast_to(given, shape)[row])

    return efforts


def _loads_of_row(
    function: LoadFunction, robot: Mechanics, start: State, row: Row
) -> Callable[[float, Array, Array], LoadBuffer]:
    def loads(t: float, q: Array, qd: Array) -> LoadBuffer:
        lead = start["qd"].shape[:-1]
        given = checked_loads(t, function(t, *_in_batch(start, row, q, qd)), robot, lead)
        return loads_of_row(given, lead, row)

    return loads


def _in_batch(start: State, row: Row, q: Array, qd: Array) -> tuple[Array, Array]:
    """A function is written for the whole batch, so the other rows show it an earlier state."""
    states = start["q"].copy(), start["qd"].copy()
    states[0][row], states[1][row] = q, qd
    return states
