"""Efforts or controls over the steps of a run."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.simulation.stepper import Controller, checked_efforts


@dataclass(frozen=True)
class Schedule:
    """A table with time before its last axis. Each row lasts `hold` steps, and the last stays."""

    name: str
    table: Array
    hold: int = 1
    #: What fills the table as the run goes on.
    function: Controller | None = None

    @staticmethod
    def of(name: str, given: Array, lead: tuple[int, ...], steps: int, hold: int) -> Schedule:
        """From a constant, a constant for each rollout, or a table."""
        rows = -(-steps // hold)
        is_table = given.ndim > 1 and given.shape[-2] in (1, rows, rows + 1)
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
                f"each of the {rows} {unit}. For a rollout with each, pass {name}[..., None, :]"
            )
        table = given[..., None, :] if is_constant else given[..., : max(rows, 1), :]
        return Schedule(name, table, hold)

    @property
    def lead(self) -> tuple[int, ...]:
        return self.table.shape[:-2]

    def during(self, first: int, last: int) -> Array:
        """A row for each of some steps."""
        if self.table.shape[-2] == 1:
            return np.broadcast_to(self.table, (*self.lead, last - first, self.table.shape[-1]))
        return self.table[..., first:last, :] if self.hold == 1 else self.at(np.arange(first, last))

    def at(self, steps: NDArray[np.intp]) -> Array:
        return self.table[..., np.minimum(steps // self.hold, self.table.shape[-2] - 1), :]

    def ask(self, step: int, t: float, q: Array, qd: Array) -> Array:
        """The row of a step. The function gives it at the start of each period."""
        row = self.table[..., min(step // self.hold, self.table.shape[-2] - 1), :]
        if self.function and step % self.hold == 0:
            answer = self.function(t, q.copy(), qd.copy())
            row[...] = checked_efforts(t, answer, row.shape, self.name)
        return row
