"""Efforts or controls over the steps of a run."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.simulation.history import History
from kinegen_runtime.simulation.stepper import Controller, Inputs, State, Stepper, checked_efforts


@dataclass(frozen=True)
class Schedule:
    """A table (..., periods, n). Each period lasts `hold` steps, and the last until the end."""

    table: Array
    hold: int

    @staticmethod
    def of(name: str, given: Array, lead: tuple[int, ...], steps: int, hold: int) -> Schedule:
        """From a constant (n,), a constant for each rollout (*lead, n), or a table."""
        periods = -(-steps // hold)
        is_table = given.ndim > 1 and given.shape[-2] in (1, periods, periods + 1)
        is_constant = given.shape[:-1] in ((), lead)
        if is_table and is_constant and given.shape[-2] > 1:
            raise ValueError(
                f"{name} of shape {given.shape} could be by step or by rollout: "
                f"pass {name}[None] for the first, or {name}[..., None, :] for the second"
            )
        if not (is_table or is_constant):
            unit = "steps" if hold == 1 else f"periods of {hold} steps"
            raise ValueError(
                f"{name} of shape {given.shape} are neither constant nor a table with a row for "
                f"each of the {periods} {unit}. For a rollout with each, pass {name}[..., None, :]"
            )
        table = given[..., None, :] if is_constant else given[..., : max(periods, 1), :]
        return Schedule(table, hold)

    @property
    def lead(self) -> tuple[int, ...]:
        return self.table.shape[:-2]

    def during(self, first: int, last: int) -> Array:
        """The values for the steps in range(first, last)."""
        if self.table.shape[-2] == 1:
            return np.broadcast_to(self.table, (*self.lead, last - first, self.table.shape[-1]))
        if self.hold == 1:
            return self.table[..., first:last, :]
        return self.table[..., self.index(np.arange(first, last)), :]

    def index(self, steps: Any) -> Any:
        return np.minimum(steps // self.hold, self.table.shape[-2] - 1)


class ZeroOrderHold:
    """A function that is evaluated every `hold` steps, and whose value is held in between."""

    def __init__(
        self, name: str, function: Controller, size: int, hold: int, history: History
    ) -> None:
        self._name, self.function, self.hold, self._every = name, function, hold, history.every
        self.value = np.zeros((*history.lead, size))
        #: The value at each recorded state, for the sensors.
        self.table = np.zeros((*history.lead, len(history.t), size))

    def update(self, step: int, t: float, q: Array, qd: Array) -> None:
        """Call it at the start of each step."""
        if step % self.hold == 0:
            answer = self.function(t, q.copy(), qd.copy())
            self.value[...] = checked_efforts(t, answer, self.value.shape, self._name)
        # The next row too: the final state starts no step, and keeps the last step's value.
        row = self.index(step)
        self.table[..., row : row + 2, :] = self.value[..., None, :]

    def record(self, first: int, values: Array) -> None:
        """In place of `update`: take the values (..., steps, n) of the steps from `first` on."""
        due = values[..., -first % self._every :: self._every, :]
        row = self.index(first)
        self.table[..., row : row + due.shape[-2], :] = due
        self.table[..., -1, :] = values[..., -1, :]

    def index(self, steps: Any) -> Any:
        """The first recorded state from each step on."""
        return -(-steps // self._every)


class HoldingStepper:
    """Gives another stepper the held values of some functions, one step at a time."""

    def __init__(self, stepper: Stepper, functions: Mapping[str, ZeroOrderHold]) -> None:
        self._stepper, self._functions, self._steps_taken = stepper, functions, 0

    def roll_out(self, start: State, times: Array, inputs: Inputs, ends: State) -> None:
        for k, t in enumerate(times.tolist()):
            given = {name: table[..., k : k + 1, :] for name, table in inputs.items()}
            for name, held in self._functions.items():
                held.update(self._steps_taken + k, t, start["q"], start["qd"])
                given[name] = held.value[..., None, :]
            end = {name: part[..., k : k + 1, :] for name, part in ends.items()}
            self._stepper.roll_out(start, times[k : k + 1], given, end)
            start = {name: part[..., 0, :] for name, part in end.items()}
        self._steps_taken += len(times)
