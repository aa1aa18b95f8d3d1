"""Runs a simulation, and records it."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from kinegen_runtime.mechanism import calls
from kinegen_runtime.mechanism.mechanics import Mechanics
from kinegen_runtime.native.arguments import Given
from kinegen_runtime.native.arrays import as_floats, finite_copy
from kinegen_runtime.native.load_buffer import LoadBuffer
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.simulation import progress, sensors, steps
from kinegen_runtime.simulation.history import History, check_room, during
from kinegen_runtime.simulation.run import Run
from kinegen_runtime.simulation.samples import Drive, portions
from kinegen_runtime.simulation.schedule import Schedule
from kinegen_runtime.simulation.stepper import Controller, LoadFunction
from kinegen_runtime.solvers import closed_chains


@dataclass(frozen=True)
class Plan:
    """The arguments of `Robot.simulate` that say how to go on from the start."""

    time: float
    duration: float
    dt: float
    forces: Controller | Given
    controls: Controller | Given
    hold: int
    record_every: int
    on_divergence: str
    method: str
    sensors: Iterable[sensors.Sensor]
    progress: bool | None

    def __post_init__(self) -> None:
        for name in "hold", "record_every":
            count = getattr(self, name)
            if isinstance(count, bool) or not isinstance(count, int | np.integer) or count < 1:
                raise ValueError(f"{name} must be a whole number of steps from 1, not {count!r}")
        if self.on_divergence not in ("raise", "mark"):
            raise ValueError(f'on_divergence is "raise" or "mark", not {self.on_divergence!r}')


def simulate(
    robot: Mechanics, q0: ArrayLike, qd0: ArrayLike, loads: LoadBuffer | LoadFunction, plan: Plan
) -> Run:
    method, start = steps.method_name(robot, plan.method), steps.checked_state(robot, q0, qd0, "0")
    leads = {"q0": start["q"].shape[:-1], "qd0": start["qd"].shape[:-1]}
    known = calls.copy_of_loads(robot, None) if callable(loads) else loads
    leads["loads and settings"] = calls.leading_shape(robot, known)
    per_step = math.prod(_common(leads)) * sum(part.shape[-1] for part in start.values())
    t = _times(plan.duration, plan.dt, per_step / plan.record_every)
    clock = {"dt": np.minimum(plan.dt, plan.duration - t[:-1, None], dtype=float)}
    t += _start(plan.time)
    clock["time"] = t[:-1, None]
    schedules, lead = _schedules(robot, plan, leads, len(t) - 1)
    controller = plan.forces if callable(plan.forces) and "forces" not in schedules else None
    drive = Drive(controller or schedules["forces"], loads, schedules.get("controls"), plan.dt)
    start["q"] = robot.integrate(start["q"], np.zeros(robot.generalized_count))  # Unit quaternions.
    if robot.constraint_names:
        closed_chains.check_consistent(calls.for_call(robot, time=t[0]), start["q"], start["qd"])
    history = History(start, lead, len(t) - 1, plan.record_every)
    failed_steps = np.full(lead, -1, np.intp) if plan.on_divergence == "mark" else None
    named = sensors.by_name(robot, plan.sensors)
    if named and failed_steps is None:  # Refuse a bad one at once.
        sensors.readings(named, portions(robot, drive, t[:1], history))

    stepper = steps.stepper(robot, loads, method, controller, [*schedules.values()], failed_steps)
    for first, last in progress.segments(len(t) - 1, plan.progress, history.longest_segment):
        inputs = {name: schedule.during(first, last) for name, schedule in schedules.items()}
        inputs, ends = inputs | during(clock, slice(first, last)), history.room(first, last)
        stepper.roll_out(history.latest, t[first:last], inputs, ends)
        history.keep(first, last, ends)
    if failed_steps is not None and (failed_steps >= 0).any():
        history.erase_after(failed_steps)
    t, states = t[history.steps], history.states
    readings = sensors.readings(named, portions(robot, drive, t, history, failed_steps))
    return Run(t, states["q"], states["qd"], states["aux"], readings, calls.labels(robot))


def _schedules(
    robot: Mechanics, plan: Plan, leads: dict[str, tuple[int, ...]], step_count: int
) -> tuple[dict[str, Schedule], tuple[int, ...]]:
    """The inputs that are held over steps, by name, and the leading dimensions of the whole run."""
    steps.check_controls(robot, plan.controls)
    has_scene, given = (
        calls.manifest(robot).scene,
        {"forces": (plan.forces, robot.generalized_count)},
    )
    if has_scene:
        given["controls"] = plan.controls, robot.control_count
    elif callable(plan.forces):
        if plan.hold > 1:
            raise ValueError("hold needs a table of forces: a function is asked at every stage")
        return {}, _common(leads)
    # `hold` is for the controls if there are any.
    holds = {"forces": plan.hold if plan.controls is None else 1, "controls": plan.hold}
    schedules = {}
    for name, (value, size) in given.items():
        if not callable(value):
            rows = calls.rows(robot, name, np.zeros(size) if value is None else value, size)
            schedules[name] = Schedule.of(name, rows, _common(leads), step_count, holds[name])
    lead = _common(leads | {name: schedule.lead for name, schedule in schedules.items()})
    for name, (value, size) in given.items():
        if callable(value):
            check_room(math.prod(shape := (*lead, max(1, -(-step_count // holds[name])), size)))
            schedules[name] = Schedule(name, np.zeros(shape), holds[name], value)
    return schedules, lead


def _common(leads: dict[str, tuple[int, ...]]) -> tuple[int, ...]:
    if len(shapes := set(leads.values()) - {()}) < 2:  # NumPy's way takes as long as a step.
        return next(iter(shapes), ())
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        listed = ", ".join(f"{name} {lead}" for name, lead in leads.items() if lead)
        raise ValueError(f"the leading dimensions do not broadcast: {listed}") from None


def _start(time: float) -> float:
    if np.ndim(time):
        raise ValueError(
            "time must be one number of seconds, since rollouts share run.t. "
            "To shift each in time, add a Parameter to the time in the model's expressions"
        )
    return finite_copy(as_floats(time, "time")[None], "time", 1).item()


def _times(duration: float, dt: float, numbers_per_step: float) -> Array:
    """From zero to the duration. The last step is shorter if dt does not divide that."""
    for name, value in ("duration", duration), ("dt", dt):
        if np.ndim(value) or np.asarray(value).dtype.kind not in "fiu":
            raise TypeError(f"{name} must be one number of seconds, not {value!r}")
    duration, dt = float(duration), float(dt)
    if not (0 <= duration < math.inf and 0 < dt < math.inf):
        raise ValueError(f"duration must be 0 or more and dt positive, not {duration} and {dt}")
    check_room(duration / dt * max(numbers_per_step, 1))
    steps = math.ceil(duration / dt * (1 - 1e-12))
    times: Array = np.arange(steps + 1, dtype=float) * dt
    times[-1] = duration
    return times
