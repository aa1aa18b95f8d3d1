"""Runs a simulation, and records it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from kinegen_runtime.mechanism import calls
from kinegen_runtime.mechanism.mechanics import Mechanics
from kinegen_runtime.native.arguments import Given
from kinegen_runtime.native.load_buffer import LoadBuffer
from kinegen_runtime.simulation import progress, steps
from kinegen_runtime.simulation.history import History, TimeGrid
from kinegen_runtime.simulation.provenance import Provenance
from kinegen_runtime.simulation.run import Run
from kinegen_runtime.simulation.samples import Excitation
from kinegen_runtime.simulation.schedule import Schedule, ZeroOrderHold
from kinegen_runtime.simulation.sensors import Sensor, SensorLog
from kinegen_runtime.simulation.stepper import Controller, LoadFunction
from kinegen_runtime.solvers import closed_chains
from kinegen_runtime.solvers.equations import check_count

#: In seconds, for a model without a `timestep`.
_DEFAULT_DT = 1e-3


@dataclass(frozen=True)
class RunOptions:
    """The arguments of `Robot.simulate`, apart from the initial state and the loads."""

    time: float
    duration: float
    dt: float | None
    forces: Controller | Given
    controls: Controller | Given
    hold: int
    record_every: int
    on_divergence: str
    method: str
    sensors: Iterable[Sensor]
    progress: bool | None

    def __post_init__(self) -> None:
        check_count("hold", self.hold)
        check_count("record_every", self.record_every)
        if self.on_divergence not in ("raise", "mark"):
            raise ValueError(f'on_divergence is "raise" or "mark", not {self.on_divergence!r}')


def simulate(
    robot: Mechanics,
    q0: ArrayLike,
    qd0: ArrayLike,
    loads: LoadBuffer | LoadFunction,
    options: RunOptions,
) -> Run:
    method = steps.method_name(robot, options.method)
    start = steps.checked_state(robot, q0, qd0, "0")
    dt = (robot.timestep or _DEFAULT_DT) if options.dt is None else options.dt
    grid = TimeGrid(options.time, options.duration, dt)

    # Tables and the initial state decide the batch's shape, and functions must fit it.
    leads = {"q0": start["q"].shape[:-1], "qd0": start["qd"].shape[:-1]}
    known = calls.copy_of_loads(robot, None) if callable(loads) else loads
    leads["loads and settings"] = calls.leading_shape(robot, known)
    controller, held = _held_inputs(robot, options)
    tables = {}
    for name, (value, size, hold) in held.items():
        if not callable(value):
            rows = calls.rows(robot, name, np.zeros(size) if value is None else value, size)
            tables[name] = Schedule.of(name, rows, _common(leads), grid.step_count, hold)
    lead = _common(leads | {name: table.lead for name, table in tables.items()})

    start["q"] = robot.integrate(start["q"], np.zeros(robot.generalized_count))  # Unit quaternions.
    if robot.constraint_names:
        initial = calls.for_call(robot, time=grid.start)
        closed_chains.check_consistent(initial, start["q"], start["qd"])
    history = History(start, lead, grid, options.record_every)
    functions = {
        name: ZeroOrderHold(name, value, size, hold, history)
        for name, (value, size, hold) in held.items()
        if callable(value)
    }
    sources = tables | functions
    excitation = Excitation(controller or sources["forces"], sources.get("controls"), loads, dt)
    log = SensorLog(robot, options.sensors, excitation, history)
    failed_steps = np.full(lead, -1, np.intp) if options.on_divergence == "mark" else None

    stepper = steps.stepper(robot, loads, method, controller, functions, failed_steps)
    for first, last in progress.segments(
        grid.step_count, options.progress, history.longest_segment
    ):
        inputs = {name: table.during(first, last) for name, table in tables.items()}
        inputs |= grid.inputs(first, last)
        ends = history.buffer(first, last)
        stepper.roll_out(history.latest, inputs["time"][:, 0], inputs, ends)
        history.record(first, last, ends)
    if failed_steps is not None and (failed_steps >= 0).any():
        history.erase_after(failed_steps)
    log.fill(failed_steps)
    q, qd, aux = history.states.values()
    return Run(history.t, q, qd, aux, log.values, calls.labels(robot), Provenance.of(robot))


def _held_inputs(
    robot: Mechanics, options: RunOptions
) -> tuple[Controller | None, dict[str, tuple[Controller | Given, int, int]]]:
    """The controller that is evaluated at every stage, if there is one, and the inputs that are
    constant within a step: by name, what was given, its size, and the steps that each value lasts.
    """
    steps.check_controls(robot, options.controls)
    hold = options.hold if options.controls is None else 1
    held = {"forces": (options.forces, robot.generalized_count, hold)}
    if calls.manifest(robot).scene:
        held["controls"] = options.controls, robot.control_count, options.hold
    elif callable(options.forces):
        if hold > 1:
            raise ValueError("hold needs a table of forces: a function is called at every stage")
        return options.forces, {}
    return None, held


def _common(leads: dict[str, tuple[int, ...]]) -> tuple[int, ...]:
    if len(shapes := set(leads.values()) - {()}) < 2:  # broadcast_shapes is as slow as a step.
        return next(iter(shapes), ())
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        listed = ", ".join(f"{name} {lead}" for name, lead in leads.items() if lead)
        raise ValueError(f"the leading dimensions do not broadcast: {listed}") from None
