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
from kinegen_runtime.simulation.run import Run
from kinegen_runtime.simulation.samples import Drive, portions
from kinegen_runtime.simulation.stepper import Controller, LoadFunction, State
from kinegen_runtime.solvers import closed_chains

_MOST_NUMBERS = 2**31


@dataclass(frozen=True)
class Plan:
    """The arguments of `Robot.simulate` that say how to go on from the start."""

    time: float
    duration: float
    dt: float
    forces: Controller | Given
    method: str
    sensors: Iterable[sensors.Sensor]
    progress: bool | None


def simulate(
    robot: Mechanics, q0: ArrayLike, qd0: ArrayLike, loads: LoadBuffer | LoadFunction, plan: Plan
) -> Run:
    method, start = steps.method_name(robot, plan.method), steps.checked_state(robot, q0, qd0, "0")
    leads = {"q0": start["q"].shape[:-1], "qd0": start["qd"].shape[:-1]}
    known = calls.copy_of_loads(robot, None) if callable(loads) else loads
    leads["loads and settings"] = calls.leading_shape(robot, known)
    lead, row_size = _common(leads), sum(part.shape[-1] for part in start.values())
    t = _times(plan.duration, plan.dt, math.prod(lead) * row_size)
    inputs = {"dt": np.minimum(plan.dt, plan.duration - t[:-1, None], dtype=float)}
    t += _start(plan.time)
    inputs["time"] = t[:-1, None]
    controller = None
    if callable(plan.forces):
        controller, drive = plan.forces, Drive(plan.forces, loads)
    else:
        forces = calls.tangents(robot, "forces", calls.or_zeros(robot, plan.forces))
        drive = Drive(table := _force_table(forces, lead, len(t) - 1), loads)
        inputs["forces"] = np.broadcast_to(table, (*table.shape[:-2], len(t) - 1, table.shape[-1]))
        lead = _common(leads | {"forces": inputs["forces"].shape[:-2]})
        _check_room(math.prod(lead) * row_size * len(t))
    start["q"] = robot.integrate(start["q"], np.zeros(robot.generalized_count))  # Unit quaternions.
    if robot.constraint_names:
        closed_chains.check_consistent(calls.for_call(robot, time=t[0]), start["q"], start["qd"])
    history = _history(start, (*lead, len(t)))
    named = sensors.by_name(robot, plan.sensors)
    sensors.readings(named, portions(robot, drive, t[:1], history))  # Refuse a bad one at once.

    stepper = steps.stepper(robot, loads, method, controller)
    for first, last in progress.segments(len(t) - 1, plan.progress):
        segment, ends = slice(first, last), _during(history, slice(first + 1, last + 1))
        stepper.roll_out(_during(history, first), t[segment], _during(inputs, segment), ends)
    readings = sensors.readings(named, portions(robot, drive, t, history))
    return Run(t, history["q"], history["qd"], history["aux"], readings, calls.labels(robot))


def _during(arrays: State, steps: int | slice) -> dict[str, Array]:
    return {name: array[..., steps, :] for name, array in arrays.items()}


def _common(leads: dict[str, tuple[int, ...]]) -> tuple[int, ...]:
    try:
        return np.broadcast_shapes(*leads.values())
    except ValueError:
        shapes = ", ".join(f"{name} {lead}" for name, lead in leads.items() if lead)
        raise ValueError(f"the leading dimensions do not broadcast: {shapes}") from None


def _check_room(count: float) -> None:
    if count > _MOST_NUMBERS:
        raise ValueError(f"the run would record over {_MOST_NUMBERS} numbers; simulate it in parts")


def _history(start: State, lead: tuple[int, ...]) -> dict[str, Array]:
    """Room for the states, with the first in it.

    They are parts of one allocation. Page faults can cost as much as the steps do, and one large
    block gets huge pages from NumPy, or is reused by malloc for the next run.
    """
    ends = math.prod(lead) * np.cumsum([part.shape[-1] for part in start.values()])
    history, whole = {}, np.empty(ends[-1], start["q"].dtype)
    for name, memory in zip(start, np.split(whole, ends[:-1]), strict=True):
        history[name] = memory.reshape(*lead, start[name].shape[-1])
        history[name][..., 0, :] = start[name]
    return history


def _start(time: float) -> float:
    if np.ndim(time):
        raise ValueError(
            "time must be one number of seconds, since rollouts share run.t. "
            "To shift each in time, add a Parameter to the time in the model's expressions"
        )
    return finite_copy(as_floats(time, "time")[None], "time", 1).item()


def _times(duration: float, dt: float, numbers_per_step: int) -> Array:
    """From zero to the duration. The last step is shorter if dt does not divide that."""
    for name, value in ("duration", duration), ("dt", dt):
        if np.ndim(value) or np.asarray(value).dtype.kind not in "fiu":
            raise TypeError(f"{name} must be one number of seconds, not {value!r}")
    duration, dt = float(duration), float(dt)
    if not (0 <= duration < math.inf and 0 < dt < math.inf):
        raise ValueError(f"duration must be 0 or more and dt positive, not {duration} and {dt}")
    _check_room(duration / dt * max(numbers_per_step, 1))
    steps = math.ceil(duration / dt * (1 - 1e-12))
    return np.append(np.arange(steps) * dt, duration)


def _force_table(forces: Array, lead: tuple[int, ...], steps: int) -> Array:
    """Efforts with time before their last axis, of length one if they are constant."""
    is_table = forces.ndim > 1 and forces.shape[-2] in (1, steps, steps + 1)
    is_constant = forces.shape[:-1] in ((), lead)
    if is_table and is_constant and forces.shape[-2] > 1:
        raise ValueError(
            f"forces of shape {forces.shape} could be by step or by rollout: "
            "pass forces[None] for the first, or forces[..., None, :] for the second"
        )
    if not (is_table or is_constant):
        raise ValueError(
            f"forces of shape {forces.shape} are neither constant nor a table with a row for each "
            f"of the {steps} steps. For a rollout with each, pass forces[..., None, :]"
        )
    return forces[..., None, :] if is_constant else forces[..., : max(steps, 1), :]
