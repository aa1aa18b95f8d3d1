"""Runs a simulation in segments, between which it shows progress and notices Ctrl-C."""

from __future__ import annotations

import importlib.util
import math
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from kinegen_runtime.errors import listing
from kinegen_runtime.markers import SensorMarker
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.simulation.run import Run
from kinegen_runtime.solvers import closed_chains

if TYPE_CHECKING:
    from kinegen_runtime import Robot

Forces: TypeAlias = ArrayLike | Callable[[float, Array, Array], ArrayLike] | None

METHODS = ("rk4", "semi_implicit_euler", "implicit")
_SEGMENT_SECONDS = 0.1
#: A shorter run shows no progress unless asked to.
_QUIET_SECONDS = 1.0
_MOST_NUMBERS = 2**31


def method_name(robot: Robot, method: str) -> str:
    if method not in ("auto", *METHODS):
        raise ValueError(f'there is no method "{method}"; use {listing(("auto", *METHODS))}')
    if method != "auto":
        return method
    return "implicit" if "flexible" in robot._manifest else "rk4"


def simulate(
    robot: Robot,
    start: tuple[ArrayLike, ArrayLike, ArrayLike],
    duration: float,
    dt: float,
    forces: Forces,
    loads: Any,
    sensors: Iterable[SensorMarker],
    method: str,
    progress: bool | None,
) -> Run:
    method, G = method_name(robot, method), robot.generalized_count
    if isinstance(loads, Iterator):
        loads = list(loads)
    robot = robot.fork()  # The run keeps the settings that it starts with.
    state = [robot._rows(name, x) for name, x in zip(("q0", "qd0", "aux"), start, strict=True)]
    shapes = {name: x.shape[:-1] for name, x in zip(("q0", "qd0", "aux"), state, strict=True)}
    shapes["loads and settings"] = robot._lead_shape(loads)
    lead = _common(shapes)
    t = _times(duration, dt, math.prod(lead) * (robot.position_count + G))
    if not callable(forces):
        forces = _force_table(
            robot._rows("forces", np.zeros(G) if forces is None else forces), lead, len(t) - 1
        )
        lead = _common(shapes | {"forces": forces.shape[:-2]})
        _check_room(math.prod(lead) * (robot.position_count + G) * len(t))
    state[0] = robot.integrate(state[0], np.zeros(G))  # Normalises quaternions.
    if robot.constraint_names:
        closed_chains.check_consistent(robot, state[0], state[1])
    history = _records((*lead, len(t)), [x.shape[-1] for x in state])
    for record, x in zip(history, state, strict=True):
        record[..., 0, :] = x
    named = _named(robot, sensors)
    _read(robot, named, [record[..., :1, :] for record in history])  # Refuse a bad one at once.
    if method == "implicit":
        from kinegen_runtime.solvers.implicit import Integrator

        integrator = Integrator(robot, loads, tuple(record[..., 0, :] for record in history))

    for first, last in _segments(len(t) - 1, progress):
        begin = tuple(record[..., first, :] for record in history)
        ends = tuple(record[..., first + 1 : last + 1, :] for record in history)
        steps = np.minimum(dt, duration - t[first:last])
        if method == "implicit":
            efforts = forces if callable(forces) else forces[..., first:last, :]
            integrator.roll_out(efforts, t[first:last], steps, ends)
        elif callable(forces):
            robot._roll_out_controlled(method, begin, forces, t[first : last + 1], loads, ends)
        else:
            robot._roll_out(
                f"step_{method}", begin, forces[..., first:last, :], t[first:], steps, loads, ends
            )
    q, qd, aux = history
    return Run(t, q, qd, aux, _read(robot, named, history), robot._labels)


def _common(leads: dict[str, tuple[int, ...]]) -> tuple[int, ...]:
    try:
        return np.broadcast_shapes(*leads.values())
    except ValueError:
        shapes = ", ".join(f"{name} {lead}" for name, lead in leads.items() if lead)
        raise ValueError(f"the leading dimensions do not broadcast: {shapes}") from None


def _check_room(count: float) -> None:
    if count > _MOST_NUMBERS:
        raise ValueError(f"the run would record over {_MOST_NUMBERS} numbers; simulate it in parts")


def _records(lead: tuple[int, ...], sizes: list[int]) -> list[Array]:
    """Parts of one allocation. Page faults can cost as much as the steps do, and one large block
    gets huge pages from NumPy, or is reused by malloc for the next run.
    """
    starts = math.prod(lead) * np.cumsum(sizes)
    parts = np.split(np.empty(starts[-1]), starts[:-1])
    return [part.reshape(*lead, size) for part, size in zip(parts, sizes, strict=True)]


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
    """Efforts with time before their last axis, from constant or tabulated ones."""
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
    table = forces[..., None, :] if is_constant else forces[..., :steps, :]
    return np.broadcast_to(table, (*table.shape[:-2], steps, table.shape[-1]))


def _named(robot: Robot, sensors: Iterable[SensorMarker]) -> dict[str, SensorMarker]:
    named: dict[str, SensorMarker] = {}
    for sensor in [sensors] if isinstance(sensors, SensorMarker) else sensors:
        if not isinstance(sensor, SensorMarker):
            raise TypeError(f"sensors must be SensorMarkers, not {type(sensor).__name__}")
        name = sensor.name or f"{robot._target_name(sensor.target)}.{sensor.quantity}"
        if name in named:
            raise ValueError(f'two sensors are named "{name}"')
        named[name] = sensor
    return named


def _read(robot: Robot, sensors: dict[str, SensorMarker], states: list[Array]) -> dict[str, Array]:
    return {name: sensor._read(robot._over_time(), *states) for name, sensor in sensors.items()}


def _can_show_progress() -> bool:
    """A generated package must run with NumPy alone."""
    return bool(sys.stderr and sys.stderr.isatty() and importlib.util.find_spec("tqdm"))


def _segments(steps: int, progress: bool | None) -> Iterator[tuple[int, int]]:
    """Ranges of steps, each sized by how long the one before took."""
    shows = _can_show_progress() if progress is None else progress
    first, length, began, bar = 0, 64, time.perf_counter(), None
    try:
        while first < steps:
            last, before = min(first + length, steps), time.perf_counter()
            yield first, last
            now = time.perf_counter()
            length = max(
                1, min(64 * length, int(length * _SEGMENT_SECONDS / (now - before + 1e-9)))
            )
            if shows and bar is None and (progress or now - began > _QUIET_SECONDS):
                from tqdm import tqdm

                bar = tqdm(total=steps, initial=first, desc="simulating", unit="step", leave=False)
            if bar is not None:
                bar.update(last - first)
            first = last
    finally:
        if bar is not None:
            bar.close()
