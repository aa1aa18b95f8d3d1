"""Explicit steps with efforts or loads from a Python function, which is called at every stage.

The function takes the whole batch, so all rollouts take each stage together. The integrator runs
once in Python, to record a step's operations, and an `Interpreter` replays them.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from kinegen_runtime.errors import SolverError
from kinegen_runtime.mechanism import calls
from kinegen_runtime.mechanism.mechanics import Mechanics
from kinegen_runtime.native.arguments import Loads
from kinegen_runtime.native.batch import Batch
from kinegen_runtime.native.interpreter import Axpy, CallController, CheckBounds, Interpreter
from kinegen_runtime.native.load_buffer import LoadBuffer
from kinegen_runtime.package import integrators
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.package.own_step import DIVERGED
from kinegen_runtime.package.signature import Role
from kinegen_runtime.simulation.stages import Stages
from kinegen_runtime.simulation.stepper import (
    Controller,
    Inputs,
    LoadFunction,
    State,
    checked_efforts,
    checked_loads,
    failure,
    refuse_diverged,
)


class ControlledStepper(Stages[Array]):
    def __init__(
        self,
        robot: Mechanics,
        loads: LoadBuffer | LoadFunction,
        method: str,
        controller: Controller | None,
    ) -> None:
        super().__init__(calls.library(robot), method)
        self.robot, self.controller = robot, controller
        self.load_function = loads if callable(loads) else None
        self.loads = calls.copy_of_loads(robot, None) if callable(loads) else loads
        self.step = Interpreter()
        #: The state after the latest step, once a step is recorded.
        self.end: State = {}
        #: The controls and dt of the current step, if the model has drives.
        self.drive_inputs: State = {}
        #: The start time and dt of the current step.
        self.now = self.dt = 0.0
        #: The time of the stage, for a model that has any.
        self.time = np.zeros(calls.settings(robot).layout.time.size)

    def roll_out(self, start: State, times: Array, inputs: Inputs, ends: State) -> None:
        if not self.end:
            self._record(start)
        parts = [(self.end[x], np.moveaxis(ends[x], -2, 0)) for x in start if start[x].size]
        for k, clock in enumerate(zip(times.tolist(), inputs["dt"][:, 0].tolist(), strict=True)):
            self.now, self.dt = clock
            if not self.controller:
                self.forces[...] = inputs["forces"][..., k, :]
            if self.drive_inputs:
                self.drive_inputs["dt"][0] = self.dt
                if "controls" in inputs:
                    self.drive_inputs["controls"][...] = inputs["controls"][..., k, :]
            try:
                self.step.run(self.now, self.dt)
            except (SolverError, ValueError):
                if isinstance(batch := self.step.current, Batch):
                    raise failure(batch, self.now) from None
                raise
            for last, record in parts:
                record[k] = last

    def _record(self, start: State) -> None:
        state = {name: np.array(part, float, order="C") for name, part in start.items()}
        self.end = {name: part.copy() for name, part in state.items()}
        self.forces = np.zeros(state["qd"].shape)
        if calls.manifest(self.robot).has_drives:
            controls = np.zeros((*self.forces.shape[:-1], self.robot.control_count))
            self.drive_inputs = {"controls": controls, "dt": np.ones(1)}
        self.inputs = {"forces": self.forces, **self.drive_inputs}
        integrators.EXPLICIT[self.method](self, state, self.end)
        for name, part in state.items():
            self.copy(part, self.end[name])

    def allocate(self, name: str, like: Array) -> Array:
        return np.zeros(like.shape)

    def combine(
        self,
        out: Array,
        start: Array | None,
        x: Array | None,
        scale: float = 0,
        dt_scale: float = 0,
    ) -> None:
        if out.size:
            start, x = (np.zeros(out.shape) if array is None else array for array in (start, x))
            self.step.append(Axpy(out, start, x, scale=scale, dt_scale=dt_scale))

    def call(
        self, kernel: str, inputs: State, outputs: Sequence[Array], fraction: float = 0
    ) -> None:
        callee, settings = calls.kernel(self.robot, kernel), calls.settings(self.robot)
        given = dict(inputs)
        if self.time.size:
            given["time"] = self.time
            self.step.append(lambda: self.time.fill(self.now + fraction * self.dt))

        def bound() -> Batch:
            return Batch(callee, settings, given, self.loads).writing([*outputs])

        if self.load_function and callee.description.takes(Role.LOADS):
            self.step.append(lambda: self._run(bound()))  # Each stage has other loads.
        else:
            self.step.append(bound())

    def _run(self, batch: Batch) -> None:
        try:
            batch()
        except (SolverError, ValueError):
            raise failure(batch, self.now) from None

    def control(self, state: State, fraction: float) -> None:
        q, qd = state["q"], state["qd"]

        def take_efforts(t: float, given: ArrayLike) -> None:
            self.forces[...] = checked_efforts(t, given, qd.shape)

        def take_loads(t: float, given: Loads) -> None:
            self.loads = checked_loads(t, given, self.robot, qd.shape[:-1])

        if self.controller:
            self.step.append(
                CallController(self.controller, fraction, q, qd, take_efforts, self.forces)
            )
        if self.load_function:
            self.step.append(CallController(self.load_function, fraction, q, qd, take_loads))

    def check_bounded(self, state: State) -> None:
        self.step.append(
            CheckBounds(state.values(), DIVERGED, lambda: refuse_diverged(self.now, state))
        )
