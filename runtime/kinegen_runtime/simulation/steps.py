"""A single step, and the checks of its arguments."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kinegen_runtime.errors import listing
from kinegen_runtime.mechanism import calls
from kinegen_runtime.mechanism.mechanics import Mechanics
from kinegen_runtime.native.arguments import Given, Loads
from kinegen_runtime.native.arrays import delivered, one_per_row
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.package.integrators import EXPLICIT, WITH_CONTACT
from kinegen_runtime.simulation.implicit import ImplicitStepper
from kinegen_runtime.solvers import closed_chains


def method_name(robot: Mechanics, method: str) -> str:
    scene = calls.manifest(robot).scene
    if method == "auto":
        return scene.method if scene else "implicit" if calls.manifest(robot).flexible else "rk4"
    methods = ("auto", *WITH_CONTACT) if scene else ("auto", *EXPLICIT, "implicit")
    if method not in methods:
        where = " for a model with soft constraints or actuators" if scene else ""
        raise ValueError(f'there is no method "{method}"{where}; use {listing(methods)}')
    return method


def check_controls(robot: Mechanics, controls: object) -> None:
    if controls is not None and not calls.manifest(robot).scene:
        raise ValueError("this robot has no actuators to take controls: give efforts as forces")


def held_inputs(robot: Mechanics, forces: Given, controls: Given) -> tuple[ArrayLike, ...]:
    """What a step's kernel takes between the state and dt. None stands for zeros."""
    if forces is None:
        forces = np.zeros(robot.generalized_count)
    if controls is not None:
        check_controls(robot, controls)
        return forces, controls
    return (forces, np.zeros(robot.control_count)) if calls.manifest(robot).scene else (forces,)


def checked_state(
    robot: Mechanics, q: ArrayLike, qd: ArrayLike, suffix: str = ""
) -> dict[str, Array]:
    """aux comes from the robot's settings."""
    return {
        "q": calls.positions(robot, f"q{suffix}", q),
        "qd": calls.tangents(robot, f"qd{suffix}", qd),
        "aux": calls.settings(robot).part("aux"),
    }


def step(robot: Mechanics, *given: Any) -> tuple[Array, ...]:
    """`Robot.step`. An explicit step is one call of the kernel that rollouts repeat."""
    q, qd, forces, dt, loads, controls, method, aux, time, parameters, out = given
    robot, dt = calls.for_call(robot, aux, time, parameters), one_per_row(dt, "dt")
    held, method = held_inputs(robot, forces, controls), method_name(robot, method)
    if method == "implicit":
        state = _implicit_step(robot, q, qd, held[0], dt, loads)
    else:
        state = tuple(calls.call(robot, f"step_{method}", q, qd, *held, dt, loads=loads))
    return delivered(state if robot.aux_count else state[:2], out)


def _implicit_step(
    robot: Mechanics, q: ArrayLike, qd: ArrayLike, forces: ArrayLike, dt: Array, loads: Loads
) -> tuple[Array, ...]:
    if not np.all((dt > 0) & np.isfinite(dt)):
        raise ValueError("dt must be positive and finite")
    start = checked_state(robot, q, qd)
    if robot.constraint_names:
        closed_chains.check_near(robot, start["q"])
    inputs = {"forces": calls.tangents(robot, "forces", forces), "dt": dt}
    inputs["time"] = calls.settings(robot).part("time").sum(axis=-1, keepdims=True)  # Zero if none.
    with calls.holding(robot, loads) as copy:
        leads = (x.shape[:-1] for x in (*start.values(), *inputs.values()))
        lead = np.broadcast_shapes(*leads, calls.leading_shape(robot, copy))
        start = {name: np.broadcast_to(x, (*lead, x.shape[-1])) for name, x in start.items()}
        ends = {name: np.empty((*lead, 1, x.shape[-1])) for name, x in start.items()}
        timed = {name: x[..., None, :] for name, x in inputs.items()}
        ImplicitStepper(robot, copy, None).roll_out(start, np.zeros(1), timed, ends)
    return tuple(end[..., 0, :] for end in ends.values())
