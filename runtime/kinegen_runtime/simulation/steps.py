"""Chooses how to step, and takes a single step."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from kinegen_runtime.errors import listing
from kinegen_runtime.mechanism import calls
from kinegen_runtime.mechanism.mechanics import Mechanics
from kinegen_runtime.native.arguments import Given, Loads
from kinegen_runtime.native.load_buffer import LoadBuffer
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.package.integrators import EXPLICIT, WITH_CONTACT
from kinegen_runtime.simulation.compiled import CompiledStepper
from kinegen_runtime.simulation.controlled import ControlledStepper
from kinegen_runtime.simulation.implicit import ImplicitStepper
from kinegen_runtime.simulation.schedule import ZeroOrderHold
from kinegen_runtime.simulation.stepper import Controller, FailedSteps, LoadFunction, Stepper
from kinegen_runtime.solvers import closed_chains


def method_name(robot: Mechanics, method: str) -> str:
    scene = calls.manifest(robot).scene
    if method == "auto":
        return scene.method if scene else "implicit" if calls.manifest(robot).flexible else "rk4"
    if method not in (
        methods := ("auto", *WITH_CONTACT) if scene else ("auto", *EXPLICIT, "implicit")
    ):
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


def stepper(
    robot: Mechanics,
    loads: LoadBuffer | LoadFunction,
    method: str,
    controller: Controller | None,
    functions: Mapping[str, ZeroOrderHold],
    failed_steps: FailedSteps | None,
) -> Stepper:
    has_functions = controller or functions or callable(loads)
    if failed_steps is not None and (has_functions or method == "implicit"):
        raise ValueError(
            'on_divergence="mark" needs an explicit method, and tables in place of functions'
        )
    if method == "implicit":
        calls.require_float64(robot, 'method="implicit"')
        return ImplicitStepper(robot, loads, controller)
    if has_functions and not calls.manifest(robot).scene:
        return ControlledStepper(robot, loads, method, controller)
    return CompiledStepper(robot, loads, method, functions, failed_steps)


def checked_state(
    robot: Mechanics, q: ArrayLike, qd: ArrayLike, suffix: str = ""
) -> dict[str, Array]:
    """aux comes from the robot's settings."""
    return {
        "q": calls.positions(robot, f"q{suffix}", q),
        "qd": calls.tangents(robot, f"qd{suffix}", qd),
        "aux": calls.settings(robot).part("aux"),
    }


def step(
    robot: Mechanics,
    q: ArrayLike,
    qd: ArrayLike,
    held: tuple[ArrayLike, ...],
    dt: Array,
    loads: Loads,
    method: str,
) -> tuple[Array, ...]:
    """The next q, qd and aux. An explicit step is one call of the kernel that rollouts repeat."""
    if method != "implicit":
        return tuple(calls.call(robot, f"step_{method}", q, qd, *held, dt, loads=loads))
    if not np.all((dt > 0) & np.isfinite(dt)):
        raise ValueError("dt must be positive and finite")
    start = checked_state(robot, q, qd)
    if robot.constraint_names:
        closed_chains.check_near(robot, start["q"])
    inputs = {"forces": calls.tangents(robot, "forces", held[0]), "dt": dt}
    inputs["time"] = calls.settings(robot).part("time").sum(axis=-1, keepdims=True)  # Zero if none.
    with calls.holding(robot, loads) as copy:
        leads = (x.shape[:-1] for x in (*start.values(), *inputs.values()))
        lead = np.broadcast_shapes(*leads, calls.leading_shape(robot, copy))
        start = {name: np.broadcast_to(x, (*lead, x.shape[-1])) for name, x in start.items()}
        ends = {name: np.empty((*lead, 1, x.shape[-1])) for name, x in start.items()}
        timed = {name: x[..., None, :] for name, x in inputs.items()}
        stepper(robot, copy, method, None, {}, None).roll_out(start, np.zeros(1), timed, ends)
    return tuple(end[..., 0, :] for end in ends.values())
