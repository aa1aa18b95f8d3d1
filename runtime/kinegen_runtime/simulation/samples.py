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
from kinegen_runtime.simulation.history import History
from kinegen_runtime.simulation.schedule import Schedule
from kinegen_runtime.simulation.stepper import (
    Controller,
    LoadFunction,
    Marks,
    checked_efforts,
    checked_loads,
)

#: States read at a time, which bounds the memory for the Jacobians that come with them.
_PORTION = 4096


@dataclass(frozen=True)
class Drive:
    """What acts during a run. Only a model with soft constraints has controls, and needs dt."""

    forces: Controller | Schedule
    loads: LoadFunction | LoadBuffer
    controls: Schedule | None
    dt: float


class Samples:
    """Some successive times. Time is the first axis, so what differs by rollout broadcasts."""

    def __init__(
        self,
        robot: Mechanics,
        drive: Drive,
        t: Array,
        history: History,
        part: slice,
        failed_steps: Marks | None,
    ) -> None:
        states = (np.moveaxis(history.states[x], -2, 0)[part] for x in ("q", "qd", "aux"))
        self.q, self.qd, aux = states
        self._drive, self._steps, self._t = drive, history.steps[part], t[part]
        by_time = -1, *[1] * (self.q.ndim - 2)
        #: Where a rollout has failed, if any has. It is read at rest in their place.
        self.is_lost = None
        if failed_steps is not None and (failed_steps >= 0).any():
            self.is_lost = (failed_steps >= 0) & (self._steps.reshape(by_time) >= failed_steps)
            lost = self.is_lost[..., None]
            self.q = np.where(lost, robot.neutral(), self.q)
            self.qd, aux = np.where(lost, 0, self.qd), np.where(lost, 0, aux)
        self.robot = calls.for_call(robot, aux, self._t.reshape(by_time))

    @cached_property
    def qdd(self) -> Array:
        if self._drive.controls:
            return self.soft_dynamics[0]
        return self.robot.forward_dynamics(self.q, self.qd, self._forces, self._loads)

    @cached_property
    def soft_dynamics(self) -> tuple[Array, Array]:
        """The accelerations, and the wrench that contacts apply to each link."""
        if not self._drive.controls:
            raise ValueError("this robot has no shapes that could touch anything")
        inputs = self.q, self.qd, self._forces, self._rows(self._drive.controls), [self._drive.dt]
        qdd, wrenches = calls.call(self.robot, "soft_dynamics", *inputs, loads=self._loads)
        return qdd, wrenches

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
        return self._rows(given)

    def _rows(self, schedule: Schedule) -> Array:
        rows = schedule.at(self._steps)
        return np.moveaxis(np.broadcast_to(rows, (*self.q.shape[1:-1], *rows.shape[-2:])), -2, 0)

    @cached_property
    def _loads(self) -> LoadBuffer:
        if not callable(given := self._drive.loads):
            return given
        t, (q,), (qd,) = self._t.item(), self.q, self.qd
        return checked_loads(t, given(t, q.copy(), qd.copy()), self.robot, qd.shape[:-1])


def portions(
    robot: Mechanics, drive: Drive, t: Array, history: History, failed_steps: Marks | None = None
) -> Iterator[Samples]:
    """One time in each if the loads come from a function, since a call takes one set of them."""
    rollouts = max(1, history.states["q"][..., 0, :1].size)
    length = 1 if callable(drive.loads) else max(1, _PORTION // rollouts)
    for start in range(0, len(t), length):
        yield Samples(
            robot, drive, t, history, slice(start, min(start + length, len(t))), failed_steps
        )
