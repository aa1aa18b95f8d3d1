"""Explicit steps for inputs that are known beforehand: the C core repeats the step's kernel."""

from __future__ import annotations

from kinegen_runtime.errors import SolverError, row_label
from kinegen_runtime.mechanism import calls
from kinegen_runtime.mechanism.mechanics import Mechanics
from kinegen_runtime.native.batch import Batch
from kinegen_runtime.native.load_buffer import LoadBuffer
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.simulation.stepper import DIVERGED, Inputs, State, stopped


class CompiledStepper:
    def __init__(self, robot: Mechanics, loads: LoadBuffer, method: str) -> None:
        self.kernel = calls.kernel(robot, f"step_{method}")
        self.settings, self.loads = calls.settings(robot), loads

    def roll_out(self, start: State, times: Array, inputs: Inputs, ends: State) -> None:
        given, outputs = {**start, **inputs}, self.kernel.description.outputs
        if not self.settings.layout.time.size:
            del given["time"]
        batch = Batch(self.kernel, self.settings, given, self.loads, 0, len(times), DIVERGED)
        batch.writing([ends[str(output.advances)] for output in outputs])
        try:
            batch()
        except SolverError:
            where = row_label(batch.failed_row)
            raise stopped(times[batch.failed_step], batch.cause(), where) from None
