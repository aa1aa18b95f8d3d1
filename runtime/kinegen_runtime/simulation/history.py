"""The states that a run records."""

from __future__ import annotations

import math
from itertools import accumulate

import numpy as np

from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.simulation.stepper import Marks, State

_MOST_NUMBERS = 2**31
#: When not every step is recorded, a segment's steps pass through a buffer of this many numbers.
_BUFFER = 2**21


class History:
    """The state at the start, after every n-th step, and at the end."""

    def __init__(self, start: State, lead: tuple[int, ...], step_count: int, every: int) -> None:
        self._lead, self._every = lead, every
        per_step = math.prod(lead) * sum(part.shape[-1] for part in start.values())
        #: How many steps lie before each state.
        self.steps = np.minimum(np.arange(0, step_count + every, every), step_count)
        check_room(per_step * len(self.steps))
        self.states = _room(start, (*lead, len(self.steps)))
        for name, part in start.items():
            self.states[name][..., 0, :] = part
        self.latest: State = during(self.states, 0)
        self.longest_segment = max(1, step_count if every == 1 else _BUFFER // max(per_step, 1))

    def room(self, first: int, last: int) -> State:
        """For the states after each of some steps. Then give it to `keep`."""
        if self._every == 1:
            return during(self.states, slice(first + 1, last + 1))
        return _room(self.latest, (*self._lead, last - first))

    def keep(self, first: int, last: int, ends: State) -> None:
        self.latest = during(ends, -1)
        if self._every > 1:
            places = np.flatnonzero((self.steps > first) & (self.steps <= last))
            for name, states in self.states.items():
                states[..., places, :] = ends[name][..., self.steps[places] - first - 1, :]

    def erase_after(self, failed_steps: Marks) -> None:
        """Put NaN for the states that rollouts did not reach."""
        is_lost = (failed_steps[..., None] >= 0) & (self.steps > failed_steps[..., None])
        for states in self.states.values():
            states[is_lost] = np.nan


def during(arrays: State, steps: int | slice) -> dict[str, Array]:
    return {name: array[..., steps, :] for name, array in arrays.items()}


def check_room(count: float) -> None:
    if count > _MOST_NUMBERS:
        raise ValueError(f"the run would record over {_MOST_NUMBERS} numbers; simulate it in parts")


def _room(like: State, lead: tuple[int, ...]) -> dict[str, Array]:
    """They are parts of one allocation. Page faults can cost as much as the steps do, and one large
    block gets huge pages from NumPy, or is reused by malloc for the next run.
    """
    sizes, count = [part.shape[-1] for part in like.values()], math.prod(lead)
    whole = np.empty(count * sum(sizes), like["q"].dtype)
    return {
        name: whole[count * (end - size) : count * end].reshape(*lead, size)
        for name, size, end in zip(like, sizes, accumulate(sizes), strict=True)
    }
