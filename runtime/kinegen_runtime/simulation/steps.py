"""Chooses how to step, and takes a single step."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from kinegen_runtime.errors import listing
from kinegen_runtime.mechanism import calls
from kinegen_runtime.mechanism.mechanics import Mechanics
from kinegen_runtime.native.arguments import Loads
from kinegen_runtime.native.load_buffer import LoadBuffer
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.package.integrators import EXPLICIT
from kinegen_runtime.simulation.compiled import CompiledStepper
from kinegen_runtime.simulation.controlled import ControlledStepper
from kinegen_runtime.simulation.implicit import ImplicitStepper
from kinegen_runtime.simulation.stepper import Controller, LoadFunction, Stepper
from kinegen_runtime.solvers import closed_chains

METHODS = ("auto", *EXPLICIT, "implicit")


def method_name(robot: Mechanics, method: str) -> str:
    if method not in METHODS:
        raise ValueError(f'there is no method "{method}"; use {listing(METHODS)}')
    if method != "auto":
        return method
    return "implicit" if calls.manifest(robot).flexible else "rk4"


def stepper(
    robot: Mechanics, loads: LoadBuffer | LoadFunction, method: str, controller: Controller | None
) -> Stepper:
    if method not in EXPLICIT:
        calls.require_float64(robot, 'method="implicit"')
        return ImplicitStepper(robot, loads, controller)
    if controller is None and not callable(loads):
        return CompiledStepper(robot, loads, method)
    return ControlledStepper(robot, loads, method, controller)


def checked_state(
    robot: Mechanics, q: ArrayLike, qd: ArrayLike, suffix: str = ""
) -> dict[str, Array]:
    """The first-order states are among the robot's settings."""
    return {
        "q": calls.positions(robot, f"q{suffix}", q),
        "qd": calls.tangents(robot, f"qd{suffix}", qd),
        "aux": calls.settings(robot).part("aux"),
    }


def step(
    robot: Mechanics,
    q: ArrayLike,
    qd: ArrayLike,
    forces: ArrayLike,
    dt: Array,
    loads: Loads,
    method: str,
) -> tuple[Array, ...]:
    """Each part of the next state. An explicit step is one call of the kernel of rollouts."""
    if method in EXPLICIT:
        return tuple(calls.call(robot, f"step_{method}", q, qd, forces, dt, loads=loads))
    if not np.all((dt > 0) & np.isfinite(dt)):
        raise ValueError("dt must be positive and finite")
    start = checked_state(robot, q, qd)
    if robot.constraint_names:
        closed_chains.check_near(robot, start["q"])
    inputs = {"forces": calls.tangents(robot, "forces", forces), "dt": dt}
    inputs["time"] = calls.settings(robot).part("time").sum(axis=-1, keepdims=True)  # Zero if none.
    with calls.holding(robot, loads) as held:
        leads = (x.shape[:-1] for x in (*start.values(), *inputs.values()))
        lead = np.broadcast_shapes(*leads, calls.leading_shape(robot, held))
        start = {name: np.broadcast_to(x, (*lead, x.shape[-1])) for name, x in start.items()}
        ends = {name: np.empty((*lead, 1, x.shape[-1])) for name, x in start.items()}
        timed = {name: x[..., None, :] for name, x in inputs.items()}
        stepper(robot, held, method, None).roll_out(start, np.zeros(1), timed, ends)
    return tuple(end[..., 0, :] for end in ends.values())
