"""Steps with contact, for controls, efforts or loads that a Python function gives.

As a digital controller is, the function is asked at the start of a step, and its answer is held.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from kinegen_runtime.errors import SolverError, row_label
from kinegen_runtime.mechanism import calls
from kinegen_runtime.mechanism.mechanics import Mechanics
from kinegen_runtime.native.batch import Batch
from kinegen_runtime.native.load_buffer import LoadBuffer
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.simulation.schedule import ZeroOrderHold
from kinegen_runtime.simulation.stepper import (
    DIVERGED,
    Inputs,
    LoadFunction,
    State,
    checked_loads,
    stopped,
)


class SampledStepper:
    def __init__(
        self,
        robot: Mechanics,
        loads: LoadBuffer | LoadFunction,
        method: str,
        functions: Mapping[str, ZeroOrderHold],
    ) -> None:
        self.robot, self.loads, self.functions, self.steps_taken = robot, loads, functions, 0
        self.kernel, self.settings = calls.kernel(robot, f"step_{method}"), calls.settings(robot)

    def roll_out(self, start: State, times: Array, inputs: Inputs, ends: State) -> None:
        """One rollout of a single step is bound to fixed arrays, and run for each step."""
        state = {name: np.array(part) for name, part in start.items()}
        end = {name: part[..., None, :].copy() for name, part in state.items()}
        given = {name: np.array(table[..., :1, :]) for name, table in inputs.items()}
        given |= {name: held.value[..., None, :] for name, held in self.functions.items()}
        if not self.settings.layout.time.size:
            del given["time"]
        outputs = [end[str(output.advances)] for output in self.kernel.description.outputs]

        def bound(loads: LoadBuffer) -> Batch:
            return Batch(self.kernel, self.settings, state | given, loads, 0, 1, DIVERGED).writing(
                outputs
            )

        q, qd = state["q"], state["qd"]
        fixed = None if callable(self.loads) else bound(self.loads)
        for k, t in enumerate(times.tolist()):
            for name in given.keys() & inputs.keys():
                given[name][..., 0, :] = inputs[name][..., k, :]
            for held in self.functions.values():
                held.update(self.steps_taken + k, t, q, qd)
            batch = fixed or bound(self._asked_loads(t, q, qd))
            try:
                batch()
            except SolverError:
                raise stopped(t, batch.cause(), row_label(batch.failed_row)) from None
            q[...] = ends["q"][..., k, :] = end["q"][..., 0, :]
            qd[...] = ends["qd"][..., k, :] = end["qd"][..., 0, :]
        self.steps_taken += len(times)

    def _asked_loads(self, t: float, q: Array, qd: Array) -> LoadBuffer:
        assert callable(self.loads)
        return checked_loads(t, self.loads(t, q.copy(), qd.copy()), self.robot, qd.shape[:-1])
