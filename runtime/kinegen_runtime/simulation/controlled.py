"""Explicit steps for efforts that a Python function gives, which is asked at every stage.

It sees the whole batch, so all rows take a stage together. The integrator runs once, to list the
calls that a step makes on fixed arrays, and each step repeats that list.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from kinegen_runtime.errors import SolverError, row_label
from kinegen_runtime.mechanism import calls
from kinegen_runtime.mechanism.mechanics import Mechanics
from kinegen_runtime.native.arrays import add_scaled, is_within
from kinegen_runtime.native.batch import Batch
from kinegen_runtime.native.load_buffer import LoadBuffer
from kinegen_runtime.package import integrators
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.simulation.stepper import (
    DIVERGED,
    Controller,
    Inputs,
    State,
    checked_efforts,
    refuse_diverged,
    stopped,
)


class ControlledStepper:
    """It is also the `integrators.System` that lists the calls."""

    def __init__(
        self, robot: Mechanics, loads: LoadBuffer, method: str, controller: Controller
    ) -> None:
        self.robot, self.loads, self.method, self.controller = robot, loads, method, controller
        self.operations: list[Callable[[], object]] = []
        #: When the step began, and its length.
        self.now, self.dt = 0.0, np.zeros(1)

    def roll_out(self, start: State, times: Array, inputs: Inputs, ends: State) -> None:
        if not self.operations:
            self.start = {name: part.copy() for name, part in start.items()}
            self.end = {name: part.copy() for name, part in start.items()}
            integrators.EXPLICIT[self.method](self, self.start, self.end)
        parts = [(self.start[x], self.end[x], ends[x]) for x in start if start[x].size]
        for k, (now, dt) in enumerate(zip(times.tolist(), inputs["dt"], strict=True)):
            self.now, self.dt[:] = now, dt
            for operation in self.operations:
                operation()
            for first, last, record in parts:
                first[...] = record[..., k, :] = last

    def room(self, name: str, like: Array) -> Array:
        return np.zeros(like.shape)

    def position_rates(self, state: State, out: Array) -> None:
        self.operations.append(partial(self._check_bounded, state))
        self._call("position_rates", {"q": state["q"], "qd": state["qd"]}, [out])

    def other_rates(self, state: State, fraction: float, out: State) -> None:
        unit_q, forces = self.room("unit_q", state["q"]), self.room("forces", state["qd"])
        self.integrate(state["q"], None, unit_q)
        self.operations.append(partial(self._ask, fraction, unit_q, state["qd"], forces))
        self._call("forward_dynamics", {**state, "forces": forces}, [out["qd"]])
        if self.robot.aux_count:
            self._call("aux_rates", state, [out["aux"]])

    def advance(self, out: Array, start: Array | None, weight: float, rate: Array) -> None:
        if out.size:
            start = self.room("nothing", out) if start is None else start
            self.operations.append(partial(add_scaled, out, start, weight, self.dt, rate))

    def integrate(self, q: Array, displacement: Array | None, out: Array) -> None:
        if displacement is None:
            displacement = np.zeros(self.robot.generalized_count)
        self._call("integrate", {"q": q, "dq": displacement}, [out])

    def project(self, state: State) -> None:
        self.operations.append(partial(self._check_bounded, state))
        if self.robot.constraint_names:
            self._call("project_state", state, [state["q"], state["qd"]])

    def _call(self, name: str, inputs: State, outputs: list[Array]) -> None:
        kernel, settings = calls.kernel(self.robot, name), calls.settings(self.robot)
        batch = Batch(kernel, settings, dict(inputs), self.loads).writing(outputs)
        self.operations.append(partial(self._run, batch))

    def _run(self, batch: Batch) -> None:
        try:
            batch()
        except (SolverError, ValueError):
            # The step's own numbers are the inputs, so one that is refused has diverged.
            cause = batch.cause()
            solver_error = cause if isinstance(cause, SolverError) else None
            raise stopped(self.now, solver_error, row_label(batch.failed_row)) from None

    def _ask(self, fraction: float, q: Array, qd: Array, forces: Array) -> None:
        t = self.now + fraction * self.dt.item()
        forces[...] = checked_efforts(t, self.controller(t, q.copy(), qd.copy()), qd.shape)

    def _check_bounded(self, state: State) -> None:
        for part in state.values():
            if not is_within(part, DIVERGED):
                refuse_diverged(self.now, state)
