"""Several steps in one call, as a learning environment takes them."""

from __future__ import annotations

from contextlib import suppress
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from kinegen_runtime.errors import SolverError
from kinegen_runtime.mechanism import calls, mocap_poses
from kinegen_runtime.mechanism.mechanics import Mechanics
from kinegen_runtime.native.arguments import Given, Loads, Outs, Parameters
from kinegen_runtime.native.arrays import as_floats, delivered, one_per_row
from kinegen_runtime.native.batch import advanced
from kinegen_runtime.native.load_buffer import LoadBuffer
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.package.own_step import DIVERGED, advance_kernels, own_timestep
from kinegen_runtime.simulation.steps import (
    check_controls,
    held_inputs,
    implicit_steps,
    method_name,
)
from kinegen_runtime.solvers.equations import check_count

A = TypeVar("A")


class Advanced(NamedTuple, Generic[A]):
    """What `advance` returns. A row that failed has NaN in each of the first four."""

    q: A
    qd: A
    #: The first-order states, which start with the actuators' activations.
    aux: A
    #: The file's sensors at the start of the last step, as in MuJoCo. `sensor_slices` names them.
    sensordata: A
    #: A boolean for each row: whether it failed.
    diverged: A


def advance(
    robot: Mechanics,
    q: ArrayLike,
    qd: ArrayLike,
    controls: Given = None,
    steps: int = 1,
    aux: Given = None,
    mocap: Given = None,
    *,
    forces: Given = None,
    loads: Loads = None,
    time: ArrayLike = 0,
    parameters: Parameters = None,
    out: Outs = None,
) -> Advanced[Any]:
    """The state after `steps` of the model's own step and method, and its sensors' readings.

    `controls`, `forces`, `loads` and `mocap` are held over all of them. `mocap` has each mocap
    body's position and quaternion, with the scalar last: (..., bodies, 7). A row that diverges,
    that a solver fails on, or whose inputs are not finite raises nothing: `diverged` marks it, and
    the other rows are as they would have been. `out` may be an earlier result.
    """
    check_count("steps", steps)
    if q is None:
        raise TypeError("q must be an array of numbers, not None")
    model = calls.manifest(robot)
    if parameters is not None:
        robot = calls.for_call(robot, parameters=parameters)
    dt = own_timestep(model)
    inputs = {"q": q, "qd": qd, "forces": forces, "dt": one_per_row(dt, "dt"), "aux": aux}
    if model.scene:
        inputs["controls"] = controls
    elif controls is not None and np.shape(controls)[-1:] != (0,):
        check_controls(robot, controls)
    if mocap is not None:
        inputs["mocap"] = mocap_poses.flat(model, as_floats(mocap, "mocap", True))
    if model.has_time:
        inputs["time"] = as_floats(time, "time")[..., None, None] + dt * np.arange(steps)[:, None]

    with calls.holding(robot, loads) as held:
        if method_name(robot, "auto") == "implicit":
            results, diverged = _implicit(robot, inputs, held, steps)
        else:
            earlier, last = advance_kernels(model)
            kernels = calls.kernel(robot, earlier), calls.kernel(robot, last)
            settings = calls.settings(robot)
            results, diverged = advanced(*kernels, settings, inputs, held, steps, DIVERGED)
    if len(results) < 4:  # There are no sensors.
        results.append(np.empty((*diverged.shape, 0), results[0].dtype))
    return Advanced._make((*results, diverged)) if out is None else _written(results, diverged, out)


def _implicit(
    robot: Mechanics, inputs: dict[str, Any], loads: LoadBuffer, steps: int
) -> tuple[list[Array], Any]:
    """Flexible bodies take implicit steps, which run one row at a time."""
    sizes = {"q": robot.position_count, "qd": robot.generalized_count, "aux": robot.aux_count}
    given = {name: as_floats(x, name) for name, x in inputs.items() if x is not None}
    if "time" in given:
        given["time"] = given["time"][..., 0, :]
    lead = calls.leading_shape(robot, loads, *given.values())
    given = {name: np.broadcast_to(x, lead + x.shape[-1:]) for name, x in given.items()}
    ends, diverged = [np.full((*lead, n), np.nan) for n in sizes.values()], np.ones(lead, bool)
    for row in np.ndindex(lead):
        own = {name: x[row] for name, x in given.items()}
        if not all(np.isfinite(x).all() for x in own.values()):
            continue
        single, acting = calls.one_row(robot, loads, lead, row)
        for setting in "aux", "time":
            single = calls.with_setting(single, setting, own.get(setting))
        qd = calls.or_zeros(single, own.get("qd"))
        held = held_inputs(single, own.get("forces"), own.get("controls"))
        with suppress(SolverError):
            state = implicit_steps(single, own["q"], qd, held, own["dt"], acting, steps)
            ends[0][row], ends[1][row], ends[2][row] = state
            diverged[row] = False
    return ends, diverged


def _written(results: list[Array], diverged: Any, out: Any) -> Advanced[Any]:
    if not isinstance(out, tuple | list) or len(out) != len(Advanced._fields):
        raise TypeError(f"out must be a tuple of {len(Advanced._fields)} arrays")
    flags = out[-1]
    if not (isinstance(flags, np.ndarray) and flags.dtype == bool and flags.flags.writeable):
        raise TypeError("the last array of out is for diverged, and must be writeable booleans")
    if flags.shape != diverged.shape:
        raise ValueError(f"out must have shape {diverged.shape}, not {flags.shape}")
    arrays = delivered(tuple(results), out[:-1])
    flags[...] = diverged
    return Advanced._make((*arrays, flags))
