"""Explicit steps whose inputs come from compiled functions, with no Python between the steps."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from numpy.lib.stride_tricks import as_strided

from kinegen_runtime.mechanism import calls
from kinegen_runtime.mechanism.mechanics import Mechanics
from kinegen_runtime.native.script import can_join
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.simulation.compiled import CompiledStepper
from kinegen_runtime.simulation.functions import Feedback
from kinegen_runtime.simulation.samples import Excitation
from kinegen_runtime.simulation.scripts import CLOCK, Law, closed_loop
from kinegen_runtime.simulation.stepper import FailedSteps, Inputs, State


def native_functions(robot: Mechanics, step: str, given: Excitation) -> dict[str, Feedback]:
    """By input, those that can run on the lanes of the step's kernel. Mocap poses come first."""
    functions = {name: held.function for name, held in given.functions.items()}
    functions |= {"forces": given.controller} if given.controller else {}
    return {
        name: function
        for name in sorted(functions, key="mocap".__ne__)
        if isinstance(function := functions[name], Feedback)
        and can_join(calls.kernel(robot, step), calls.kernel(function.robot, function.kernel_name))
    }


class ClosedLoopStepper:
    """Gives a `CompiledStepper` the script that joins the functions to the step, and its inputs.

    With `records`, each held input's table gets the values that the sensors need.
    """

    def __init__(
        self,
        robot: Mechanics,
        given: Excitation,
        step: str,
        functions: Mapping[str, Feedback],
        failed_steps: FailedSteps | None,
        records: bool,
    ) -> None:
        self.held = {name: given.functions[name] for name in functions if name in given.functions}
        self.laws = tuple(_law(name, f, name in self.held) for name, f in functions.items())
        self.constants = {law.constants: _constants(functions[law.name]) for law in self.laws}
        self.script, self.records = closed_loop(calls.library(robot), step, self.laws), records
        others = {name: held for name, held in given.functions.items() if name not in functions}
        self.stepper = CompiledStepper(robot, given.loads, self.script.kernel, others, failed_steps)
        self.stepper.results = "the result of " + " or ".join(f.title for f in functions.values())

    def roll_out(self, start: State, times: Array, inputs: Inputs, ends: State) -> None:
        start, ends, count = dict(start), dict(ends), len(times)
        inputs = {**inputs, CLOCK: times[:, None]}
        inputs |= {name: _repeated(values, count) for name, values in self.constants.items()}
        steps = self.stepper.steps_taken + np.arange(count)
        for law in self.laws:
            if not (held := self.held.get(law.name)):
                inputs[law.name] = _repeated(np.zeros(law.record.result_size), count)
                continue
            start[law.name], values = held.value, _repeated(np.zeros_like(held.value), count)
            ends[law.name] = np.zeros(values.shape) if self.records else values
            inputs[law.due] = (steps % held.hold == 0).astype(float)[:, None]
        self.stepper.roll_out(start, times, inputs, ends)
        for name, held in self.held.items():
            held.value = ends[name][..., -1, :].copy()
            if self.records:
                held.record(steps[0], ends[name])


def _law(name: str, function: Feedback, is_held: bool) -> Law:
    kernel = calls.kernel(function.robot, function.kernel_name)
    mocap = calls.settings(function.robot).layout.mocap if function.has_mocap else None
    return Law(name, kernel, function.record, tuple(function.bound), is_held, mocap)


def _constants(function: Feedback) -> Array:
    """See `Law.constants`."""
    settings = calls.settings(function.robot)
    parts = (
        [settings.part(x.name) for x in settings.layout] if settings.by_row else [settings.values]
    )
    parts += [function.bound[x.name] for x in function.record.arguments if x.name in function.bound]
    if leads := function.leads.values():
        lead = np.broadcast_shapes(*leads)
        parts = [np.broadcast_to(part, (*lead, part.shape[-1])) for part in parts]
    return np.concatenate(parts, axis=-1)


def _repeated(values: Array, count: int) -> Array:
    """With an axis of time, along which all steps share the memory."""
    shape, strides = values.shape, values.strides
    return as_strided(values, (*shape[:-1], count, shape[-1]), (*strides[:-1], 0, strides[-1]))
