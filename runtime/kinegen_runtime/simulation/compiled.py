"""Explicit steps by the step's kernel."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from kinegen_runtime.errors import SolverError, row_label
from kinegen_runtime.mechanism import calls
from kinegen_runtime.mechanism.mechanics import Mechanics
from kinegen_runtime.native.batch import Batch
from kinegen_runtime.native.library import Kernel
from kinegen_runtime.native.load_buffer import LoadBuffer
from kinegen_runtime.package.abi import Status
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.package.own_step import DIVERGED
from kinegen_runtime.simulation.schedule import ZeroOrderHold
from kinegen_runtime.simulation.stepper import (
    FailedSteps,
    Inputs,
    LoadFunction,
    State,
    checked_loads,
    failure,
)


class CompiledStepper:
    """The C core takes all the steps, unless Python functions give some inputs. Those are then
    sampled at the start of a step and held over it, as in a digital controller.

    `failed_steps` gets the step at which each rollout fails, in place of an error.
    """

    def __init__(
        self,
        robot: Mechanics,
        loads: LoadBuffer | LoadFunction,
        kernel: Kernel,
        functions: Mapping[str, ZeroOrderHold],
        failed_steps: FailedSteps | None,
    ) -> None:
        self.robot, self.loads, self.functions = robot, loads, functions
        self.failed_steps, self.steps_taken = failed_steps, 0
        self.kernel, self.settings = kernel, calls.settings(robot)
        #: What an error calls the results of the functions within the kernel.
        self.results = ""

    def roll_out(self, start: State, times: Array, inputs: Inputs, ends: State) -> None:
        inputs = {x: inputs[x] for x in inputs if x != "time" or self.settings.layout.time.size}
        if self.functions or callable(self.loads):
            self._step_by_step(start, times, inputs, ends)
        elif self.failed_steps is None:
            self._run(self._bind({**start, **inputs}, self.loads, ends), times)
        else:
            batch = self._bind({**start, **inputs}, self.loads, ends)
            batch.marking(marks := self.failed_steps.copy())
            self._run(batch, times)
            is_new = marks != self.failed_steps
            self.failed_steps[is_new] = self.steps_taken + marks[is_new]
        self.steps_taken += len(times)

    def _step_by_step(self, start: State, times: Array, inputs: Inputs, ends: State) -> None:
        """A rollout of one step is bound to its arrays once, and run again for each step."""
        state = {name: np.array(part) for name, part in start.items()}
        end = {name: part[..., None, :].copy() for name, part in state.items()}
        given = state | {name: np.array(table[..., :1, :]) for name, table in inputs.items()}
        given |= {name: held.value[..., None, :] for name, held in self.functions.items()}
        q, qd, loads = state["q"], state["qd"], self.loads
        carried = [(x, ends[name], end[name][..., 0, :]) for name, x in state.items() if x.size]
        if not callable(loads):
            batch = self._bind(given, loads, end)
        for k, t in enumerate(times.tolist()):
            for name, table in inputs.items():
                given[name][..., 0, :] = table[..., k, :]
            for held in self.functions.values():
                held.update(self.steps_taken + k, t, q, qd)
            if callable(loads):
                acting = checked_loads(t, loads(t, q.copy(), qd.copy()), self.robot, qd.shape[:-1])
                batch = self._bind(given, acting, end)
            self._run(batch, [t])
            for part, record, last in carried:
                part[...] = record[..., k, :] = last

    def _bind(self, given: dict[str, Array], loads: LoadBuffer, ends: State) -> Batch:
        batch = Batch(self.kernel, self.settings, given, loads, 0, len(given["dt"]), DIVERGED)
        return batch.writing([ends[str(x.advances)] for x in self.kernel.description.outputs])

    def _run(self, batch: Batch, times: Array | list[float]) -> None:
        try:
            batch()
        except SolverError:
            raise failure(batch, times[batch.failed_step]) from None
        except ValueError:
            if not batch.failed_in_function:
                raise
            where = f"{row_label(batch.failed_row)}at t = {times[batch.failed_step]:g} s, "
            raise Status.NOT_FINITE.error(self.results, where) from None
