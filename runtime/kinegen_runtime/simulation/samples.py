"""Recorded states of a run, with the inputs that acted on them, for sensors to read."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from kinegen_runtime.mechanism import calls
from kinegen_runtime.mechanism.constraints import ConstraintForces
from kinegen_runtime.mechanism.mechanics import Mechanics
from kinegen_runtime.native.load_buffer import LoadBuffer, loads_of_row
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.package.own_step import advance_kernels
from kinegen_runtime.simulation.functions import Feedback, RunFunction
from kinegen_runtime.simulation.history import History
from kinegen_runtime.simulation.schedule import Schedule, ZeroOrderHold
from kinegen_runtime.simulation.stepper import (
    Controller,
    LoadFunction,
    checked_efforts,
    checked_loads,
)


@dataclass(frozen=True)
class Excitation:
    """What acts during a run. Only a model with a scene has controls."""

    #: Gives the efforts at every stage. Without it, "forces" is a table or a function.
    controller: Controller | None
    #: "forces", "controls" and any "mocap", by how they were given. All are held over each step.
    tables: dict[str, Schedule]
    functions: dict[str, ZeroOrderHold]
    loads: LoadFunction | LoadBuffer
    dt: float


class Samples:
    """A flat batch of recorded states. Each row of `index` is a rollout's index and then a time's.

    If the loads come from a function, all must be of one time: a call takes one list of loads.
    """

    def __init__(
        self, robot: Mechanics, excitation: Excitation, history: History, index: NDArray[np.intp]
    ) -> None:
        self._excitation, self._history = excitation, history
        self._held = excitation.tables | excitation.functions
        self._results: dict[RunFunction, list[Array]] = {}
        self._rollouts, self._times = tuple(index.T[:-1]), index[:, -1]
        self.q, self.qd, self._aux = (states[tuple(index.T)] for states in history.states.values())
        robot = calls.of_row(robot, history.lead, self._rollouts)
        self.robot = calls.for_call(robot, self._aux, history.t[self._times])
        if "mocap" in self._held:
            self.robot = calls.with_setting(self.robot, "mocap", self._looked_up("mocap"))

    def results(self, function: RunFunction) -> list[Array]:
        if function not in self._results:
            rows = self._history.lead, self._rollouts
            self._results[function] = function.at_rows(self.robot, self._argument, *rows)
        return self._results[function]

    def _argument(self, name: str) -> Array:
        """What a function gets by this name, with its entries along the last axis."""
        if name == "wrenches":
            return self.contact_step[1].reshape(len(self.q), 6 * len(self.robot.contact_names))
        if name == "active":
            shape = len(self.q), len(self.robot.contact_names)
            return self._looked_up(name) if name in self._held else np.zeros(shape)
        if name == "time":
            return self._history.t[self._times, None]
        values: Array = getattr(self, name if name in ("q", "qd", "qdd") else f"_{name}")
        return values

    @cached_property
    def qdd(self) -> Array:
        if "active" in self._held:
            return self.contact_step[0]
        scene = calls.manifest(self.robot).scene
        if scene and scene.has_soft_constraints:
            return self.soft_dynamics[0]
        controls = self._controls if scene else None
        return self.robot.accelerations(self.q, self.qd, self._forces, controls, self._loads)

    @cached_property
    def contact_step(self) -> tuple[Array, Array]:
        """The means over a step of the accelerations, and of the rigid contacts' wrenches."""
        if "active" not in self._held:
            raise ValueError("rigid contacts have wrenches only in a run that is given active=")
        qdd, wrenches = self._solved("contact_step_accelerations", self._looked_up("active"))
        return qdd, wrenches

    @cached_property
    def soft_dynamics(self) -> tuple[Array, Array]:
        """The accelerations, and the wrench that contacts apply to each link."""
        if "controls" not in self._held:
            raise ValueError("this robot has no shapes that could touch anything")
        qdd, wrenches = self._solved("soft_dynamics")
        return qdd, wrenches

    @cached_property
    def sensordata(self) -> Array:
        """The file's sensors. They belong to the start of a step, and so to these states."""
        if "active" in self._held:
            raise ValueError("the sensors of a model's file cannot be read with active contacts")
        return self._solved(advance_kernels(calls.manifest(self.robot))[-1])[-1]

    @cached_property
    def constraint_forces(self) -> ConstraintForces:
        if "active" in self._held:
            raise ValueError("the forces of constraints cannot be recorded with active contacts")
        robot, forces = self.robot, self._forces
        if (scene := calls.manifest(robot).scene) and scene.has_soft_constraints:
            return ConstraintForces(*self._solved("soft_constraint_forces"))
        if calls.manifest(robot).has_drives:
            forces = forces + calls.call(robot, "drive_efforts", self.q, self.qd, self._controls)
        return robot.constraint_forces(self.q, self.qd, forces, self._loads)

    @cached_property
    def _controls(self) -> Array:
        return self._looked_up("controls") if "controls" in self._held else np.zeros(0)

    @cached_property
    def connector_forces(self) -> Array:
        return np.asarray(calls.call(self.robot, "connector_forces", self.q, self.qd))

    @cached_property
    def _forces(self) -> Array:
        """Those of the step that starts at each time, or at the end those of the last."""
        if (given := self._excitation.controller) is None:
            return self._looked_up("forces")
        if isinstance(given, Feedback):
            return self.results(given)[0].reshape(self.qd.shape)
        times, inverse = np.unique(self._times, return_inverse=True)
        table = np.empty((len(times), *self._history.lead, self.qd.shape[-1]))
        for efforts, (t, q, qd) in zip(table, map(self._arguments, times), strict=True):
            efforts[...] = checked_efforts(t, given(t, q, qd), efforts.shape)
        return np.asarray(table[inverse, *self._rollouts])

    @cached_property
    def _loads(self) -> LoadBuffer:
        if callable(loads := self._excitation.loads):
            t, q, qd = self._arguments(self._times.max(initial=0))
            loads = checked_loads(t, loads(t, q, qd), self.robot, self._history.lead)
        return loads_of_row(loads, self._history.lead, self._rollouts)

    def _solved(self, kernel: str, *active: Array) -> tuple[Array, ...]:
        inputs = self.q, self.qd, self._forces, self._controls, *active, [self._excitation.dt]
        return tuple(calls.call(self.robot, kernel, *inputs, loads=self._loads))

    def _looked_up(self, name: str) -> Array:
        source = self._held[name]
        table = np.broadcast_to(source.table, (*self._history.lead, *source.table.shape[-2:]))
        return np.asarray(table[*self._rollouts, source.index(self._history.steps[self._times])])

    def _arguments(self, k: int) -> tuple[float, Array, Array]:
        """The (t, q, qd) of the whole batch at the k-th recorded time, for a user's function."""
        q, qd = (self._history.states[name][..., k, :].copy() for name in ("q", "qd"))
        return self._history.t[k].item(), q, qd
