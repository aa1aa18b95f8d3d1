"""The times of a run's steps, and the states that it records."""

from __future__ import annotations

import math
from itertools import accumulate

import numpy as np

from kinegen_runtime.native.arrays import as_floats, finite_copy
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.simulation.stepper import FailedSteps, Inputs, State

#: The limit on a run's steps, and on the numbers that it records.
_MOST = 2**31
#: When not every step is recorded, a segment's states pass through a buffer of at most this many
#: numbers and steps.
_BUFFER_NUMBERS, _BUFFER_STEPS = 2**21, 2**15


class TimeGrid:
    """Steps of dt over the duration. The last is shorter if dt does not divide that."""

    def __init__(self, time: float, duration: float, dt: float) -> None:
        for name, value in ("duration", duration), ("dt", dt):
            if type(value) is float:
                continue
            if np.ndim(value) or np.asarray(value).dtype.kind not in "fiu":
                raise TypeError(f"{name} must be one number of seconds, not {value!r}")
        duration, dt = float(duration), float(dt)
        if not (0 <= duration < math.inf and 0 < dt < math.inf):
            raise ValueError(f"duration must be 0 or more and dt positive, not {duration} and {dt}")
        if duration / dt > _MOST:
            raise ValueError(f"the run would take over {_MOST} steps; simulate it in parts")
        self.start = time if type(time) is float and math.isfinite(time) else _checked_time(time)
        self.duration, self.dt = duration, dt
        self.step_count = math.ceil(duration / dt * (1 - 1e-12))

    def inputs(self, first: int, last: int) -> Inputs:
        """The start time and the length of the steps in range(first, last)."""
        elapsed = np.arange(first, last, dtype=float)[:, None] * self.dt
        return {"time": elapsed + self.start, "dt": np.minimum(self.dt, self.duration - elapsed)}


def _checked_time(time: float) -> float:
    if np.ndim(time):
        raise ValueError(
            "time must be one number of seconds, since rollouts share run.t. "
            "To shift each in time, add a Parameter to the time in the model's expressions"
        )
    return float(finite_copy(as_floats(time, "time")[None], "time", 1)[0])


class History:
    """The state at the start, after every n-th step, and at the end."""

    def __init__(self, start: State, lead: tuple[int, ...], grid: TimeGrid, every: int) -> None:
        count = grid.step_count
        self.lead, self.every = lead, int(min(every, max(count, 1)))
        per_step = math.prod(lead) * sum(part.shape[-1] for part in start.values())
        if per_step * (count // self.every + 1) > _MOST:
            raise ValueError(f"the run would record over {_MOST} numbers; simulate it in parts")
        #: The number of steps before each recorded state, and its time.
        self.steps = np.minimum(np.arange(0, count + self.every, self.every), count)
        self.t = self.steps * grid.dt + grid.start
        self.t[-1] = grid.duration + grid.start
        self.states = _allocate(start, (*lead, len(self.steps)))
        for name, part in start.items():
            self.states[name][..., 0, :] = part
        self.latest: State = _at(self.states, 0)
        buffered = min(_BUFFER_STEPS, _BUFFER_NUMBERS // max(per_step, 1))
        self.longest_segment = max(1, count if self.every == 1 else min(count, buffered))
        if self.every > 1:
            self._buffer = _allocate(start, (*lead, self.longest_segment))

    def buffer(self, first: int, last: int) -> State:
        """Arrays for the states after the steps in range(first, last). Pass them to `record`."""
        if self.every == 1:
            return _at(self.states, slice(first + 1, last + 1))
        return _at(self._buffer, slice(last - first))

    def record(self, first: int, last: int, ends: State) -> None:
        self.latest = {name: part[..., -1, :].copy() for name, part in ends.items()}
        if self.every > 1:
            due = slice(*self.steps.searchsorted((first, last), side="right"))
            for name, states in self.states.items():
                states[..., due, :] = ends[name][..., self.steps[due] - first - 1, :]

    def erase_after(self, failed_steps: FailedSteps) -> None:
        """Put NaN for the states that rollouts did not reach."""
        is_lost = (failed_steps[..., None] >= 0) & (self.steps > failed_steps[..., None])
        for states in self.states.values():
            states[is_lost] = np.nan


def _at(arrays: State, steps: int | slice) -> dict[str, Array]:
    return {name: array[..., steps, :] for name, array in arrays.items()}


def _allocate(like: State, lead: tuple[int, ...]) -> dict[str, Array]:
    """Views of one allocation. Page faults can cost as much as the steps do, and one large block
    gets huge pages from NumPy, or is reused by malloc for the next run.
    """
    sizes, count = [part.shape[-1] for part in like.values()], math.prod(lead)
    whole = np.empty(count * sum(sizes), like["q"].dtype)
    return {
        name: whole[count * (end - size) : count * end].reshape(*lead, size)
        for name, size, end in zip(like, sizes, accumulate(sizes), strict=True)
    }
