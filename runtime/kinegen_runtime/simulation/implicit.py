"""Implicit steps for a batch, one row at a time."""

from __future__ import annotations

import numpy as np

from kinegen_runtime.errors import SolverError, row_label
from kinegen_runtime.mechanism import calls
from kinegen_runtime.mechanism.mechanics import Mechanics
from kinegen_runtime.native.arguments import Loads
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.simulation.generalized_alpha import GeneralizedAlpha
from kinegen_runtime.simulation.stabilized import StabilizedAlpha
from kinegen_runtime.simulation.stepper import (
    Controller,
    Inputs,
    LoadFunction,
    State,
    checked_efforts,
    checked_loads,
    stopped,
)
from kinegen_runtime.solvers.equations import Rows


class ImplicitStepper:
    """Steps each row of a batch, and keeps what it has factored from one call to the next."""

    def __init__(
        self, robot: Mechanics, loads: LoadFunction | Loads, controller: Controller | None
    ) -> None:
        self.robot, self.controller = robot, controller
        self.load_function = loads if callable(loads) else None
        self.loads = None if callable(loads) else loads
        self.steppers: dict[tuple[int, ...], GeneralizedAlpha] = {}
        self.method = StabilizedAlpha if robot.constraint_names else GeneralizedAlpha

    def roll_out(self, start: State, times: Array, inputs: Inputs, ends: State) -> None:
        rows = Rows(self.robot, self.loads, start["q"], start["qd"], start["aux"])
        inputs = {
            name: np.broadcast_to(x, (*rows.lead, len(times), x.shape[-1]))
            for name, x in inputs.items()
        }
        for row in np.ndindex(rows.lead):
            if row not in self.steppers:
                own = (part[row].copy() for part in rows.arrays)
                self.steppers[row] = self.method(rows.equations(row), *own)
            stepper, (q, qd, aux) = self.steppers[row], (ends[x][row] for x in ("q", "qd", "aux"))
            if self.load_function:
                stepper.load_function = _loads_of_row(self.load_function, self.robot, start, row)
            changes: dict[int, Array | Controller]
            if self.controller:
                changes = {0: _efforts_of_row(self.controller, start, row)}
            else:
                table = inputs["forces"][row]
                later = np.flatnonzero(np.diff(table, axis=0).any(axis=1)) + 1
                changes = {k: table[k] for k in (0, *later.tolist())}
            steps = zip(*(inputs[x][row].ravel().tolist() for x in ("time", "dt")), strict=True)
            for k, (now, dt) in enumerate(steps):
                try:
                    if k in changes:
                        stepper.drive(changes[k], now)
                    stepper.advance(now, dt)
                except SolverError as error:
                    raise stopped(now, error, row_label(row)) from None
                q[k], qd[k], aux[k] = stepper.q, stepper.rates[0], stepper.aux


def _efforts_of_row(controller: Controller, start: State, row: tuple[int, ...]) -> Controller:
    def efforts(t: float, q: Array, qd: Array) -> Array:
        shape = start["qd"].shape
        given = checked_efforts(t, controller(t, *_in_batch(start, row, q, qd)), shape)
        return np.asarray(np.broadcast_to(given, shape)[row])

    return efforts


def _loads_of_row(
    function: LoadFunction, robot: Mechanics, start: State, row: tuple[int, ...]
) -> LoadFunction:
    def loads(t: float, q: Array, qd: Array) -> Loads:
        lead = start["qd"].shape[:-1]
        given = checked_loads(t, function(t, *_in_batch(start, row, q, qd)), robot, lead)
        return calls.one_row(robot, given, lead, row)[1]

    return loads


def _in_batch(start: State, row: tuple[int, ...], q: Array, qd: Array) -> tuple[Array, Array]:
    """A function is written for the whole batch, so the other rows show it an earlier state."""
    states = start["q"].copy(), start["qd"].copy()
    states[0][row], states[1][row] = q, qd
    return states
