"""Explicit steps for inputs that are known beforehand: the C core repeats the step's kernel."""

from __future__ import annotations

from kinegen_runtime.errors import SolverError, row_label
from kinegen_runtime.mechanism import calls
from kinegen_runtime.mechanism.mechanics import Mechanics
from kinegen_runtime.native.batch import Batch
from kinegen_runtime.native.load_buffer import LoadBuffer
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.simulation.stepper import DIVERGED, FailedSteps, Inputs, State, stopped


class CompiledStepper:
    def __init__(
        self,
        robot: Mechanics,
        loads: LoadBuffer,
        method: str,
        failed_steps: FailedSteps | None = None,
    ) -> None:
        """`failed_steps` gets the step at which each rollout fails, in place of an error."""
        self.failed_steps, self.steps_taken = failed_steps, 0
        self.kernel = calls.kernel(robot, f"step_{method}")
        self.settings, self.loads = calls.settings(robot), loads

    def roll_out(self, start: State, times: Array, inputs: Inputs, ends: State) -> None:
        given, outputs = {**start, **inputs}, self.kernel.description.outputs
        if not self.settings.layout.time.size:
            del given["time"]
        batch = Batch(self.kernel, self.settings, given, self.loads, 0, len(times), DIVERGED)
        batch.writing([ends[str(output.advances)] for output in outputs])
        if self.failed_steps is not None:
            batch.marking(marks := self.failed_steps.copy())
        try:
            batch()
        except SolverError:
            where = row_label(batch.failed_row)
            raise stopped(times[batch.failed_step], batch.cause(), where) from None
        if self.failed_steps is not None:
            is_new = marks != self.failed_steps
            self.failed_steps[is_new] = self.steps_taken + marks[is_new]
        self.steps_taken += len(times)
