"""Recorded states of a run, with what acted in them, for sensors to read."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kinegen_runtime.mechanism import calls
from kinegen_runtime.mechanism.constraints import ConstraintForces
from kinegen_runtime.mechanism.mechanics import Mechanics
from kinegen_runtime.native.load_buffer import LoadBuffer
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.simulation.stepper import (
    Controller,
    LoadFunction,
    State,
    checked_efforts,
    checked_loads,
)

#: States read at a time, which bounds the memory for the Jacobians that come with them.
_PORTION = 4096


@dataclass(frozen=True)
class Drive:
    """What acts during a run. A table of forces has the steps before its last axis."""

    forces: Controller | Array
    loads: LoadFunction | LoadBuffer


class Samples:
    """Some successive times. Time is the first axis, so what differs by rollout broadcasts."""

    def __init__(
        self, robot: Mechanics, drive: Drive, t: Array, history: State, part: slice
    ) -> None:
        self.q, self.qd, aux = (np.moveaxis(history[x], -2, 0)[part] for x in ("q", "qd", "aux"))
        self._drive, self._steps, self._t = drive, np.arange(len(t))[part], t[part]
        self.robot = calls.for_call(robot, aux, self._t.reshape(-1, *[1] * (self.q.ndim - 2)))

    @cached_property
    def qdd(self) -> Array:
        return self.robot.forward_dynamics(self.q, self.qd, self._forces, self._loads)

    @cached_property
    def constraint_forces(self) -> ConstraintForces:
        return self.robot.constraint_forces(self.q, self.qd, self._forces, self._loads)

    @cached_property
    def connector_forces(self) -> Array:
        return np.asarray(calls.call(self.robot, "connector_forces", self.q, self.qd))

    @cached_property
    def _forces(self) -> Array:
        """Those of the step that starts at each time, or at the end those of the last."""
        given, shape = self._drive.forces, self.qd.shape[1:]
        if callable(given):
            states = zip(self._t.tolist(), self.q, self.qd, strict=True)
            rows = [checked_efforts(t, given(t, q.copy(), qd.copy()), shape) for t, q, qd in states]
            return np.array([np.broadcast_to(row, shape) for row in rows])
        table = np.broadcast_to(given, (*shape[:-1], *given.shape[-2:]))
        return np.moveaxis(table[..., np.minimum(self._steps, table.shape[-2] - 1), :], -2, 0)

    @cached_property
    def _loads(self) -> LoadBuffer:
        if not callable(given := self._drive.loads):
            return given
        t, (q,), (qd,) = self._t.item(), self.q, self.qd
        return checked_loads(t, given(t, q.copy(), qd.copy()), self.robot, qd.shape[:-1])


def portions(robot: Mechanics, drive: Drive, t: Array, history: State) -> Iterator[Samples]:
    """One time in each if the loads come from a function, since a call takes one set of them."""
    rollouts = max(1, history["q"][..., 0, :1].size)
    length = 1 if callable(drive.loads) else max(1, _PORTION // rollouts)
    for start in range(0, len(t), length):
        yield Samples(robot, drive, t, history, slice(start, min(start + length, len(t))))
