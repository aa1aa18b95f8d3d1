"""A robot's values of the settings."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kinegen_runtime.native.arrays import as_floats, finite_copy
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.package.settings import SettingsLayout


class Settings(NamedTuple):
    """They never change, so robots and running calls can share them."""

    layout: SettingsLayout
    values: Array
    #: The parts that differ by row, which take the place of their `values`.
    by_row: Mapping[str, Array]

    @staticmethod
    def of(layout: SettingsLayout, values: ArrayLike) -> Settings:
        checked = finite_copy(values, "the settings", layout.size)
        return Settings(layout, checked.reshape(layout.size), {})

    def part(self, name: str) -> Array:
        return self.by_row.get(name, self.values[self.layout[name].span])

    def replaced(self, name: str, given: ArrayLike) -> Settings:
        """With another value of one part. Leading dimensions give each row its own."""
        setting, values, by_row = self.layout[name], self.values, dict(self.by_row)
        rows = finite_copy(given, name, setting.size)
        if rows.ndim > 1:
            by_row[name] = rows
        else:
            by_row.pop(name, None)
            values = values.copy()
            values[setting.span] = rows
        return Settings(self.layout, values, by_row)

    def for_call(self, aux: ArrayLike | None, time: ArrayLike) -> Settings:
        """With what a method was given for `aux` and `time`.

        Their defaults, None and the integer 0, change nothing: a solver's fork keeps its own time.
        """
        own = self if aux is None else self.replaced("aux", aux)
        if type(time) is int and time == 0:
            return own
        times = finite_copy(as_floats(time, "time")[..., None], "time", 1)
        return own.replaced("time", times[..., : self.layout.time.size])

    @property
    def leading_shapes(self) -> list[tuple[int, ...]]:
        return [rows.shape[:-1] for rows in self.by_row.values()]

    def of_row(self, lead: tuple[int, ...], row: tuple[int, ...]) -> Settings:
        own = self
        for name, rows in self.by_row.items():
            own = own.replaced(name, np.broadcast_to(rows, (*lead, rows.shape[-1]))[row])
        return own
