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
from kinegen_runtime.package.catalog import CAN_STEP, CONTACT_STEP, absent_kernel
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.package.integrators import COMPILED, EXPLICIT, WITH_CONTACTS
from kinegen_runtime.package.own_step import own_method
from kinegen_runtime.simulation.implicit import ImplicitStepper
from kinegen_runtime.solvers import closed_chains

#: What `step_kernel` gives for the step that has no kernel.
IMPLICIT = "step_implicit"


def method_name(robot: Mechanics, method: str, has_contacts: bool = False) -> str:
    model = calls.manifest(robot)
    if has_contacts:
        if not CONTACT_STEP.is_met(model):
            raise absent_kernel(model, "contact_step")
        if method not in ("auto", WITH_CONTACTS):
            raise ValueError(f'with contacts, the method is "{WITH_CONTACTS}", not "{method}"')
        return WITH_CONTACTS
    if (scene := model.scene) and not CAN_STEP.is_met(model):
        raise absent_kernel(model, "step")
    method = own_method(model) if method == "auto" else method
    if method in (compiled := COMPILED if scene else EXPLICIT):
        return method
    if scene and scene.has_soft_constraints:
        raise ValueError(
            f'there is no method "{method}" for a model with soft constraints (shapes, joint '
            f"limits, dry friction or equalities); use {listing(('auto', *compiled))}"
        )
    if model.activations:
        raise ValueError(
            f'there is no method "{method}" for a model whose actuators have activations '
            f"({listing(model.activations)}); use {listing(compiled)}"
        )
    if method != "implicit":
        methods = listing(("auto", *compiled, "implicit"))
        raise ValueError(f'there is no method "{method}"; use {methods}')
    return method


def step_kernel(robot: Mechanics, method: str, has_contacts: bool) -> str:
    method = method_name(robot, method, has_contacts)
    return "contact_step" if has_contacts else f"step_{method}"


def step_call(
    robot: Mechanics, method: str, forces: Given, controls: Given, active: Given
) -> tuple[str, tuple[ArrayLike, ...]]:
    """A step's kernel, and what that takes between the state and dt."""
    held = held_inputs(robot, forces, controls)
    if active is not None:
        held = held[0], held[1] if len(held) > 1 else np.zeros(0), active
    return step_kernel(robot, method, active is not None), held


def duration(dt: ArrayLike, active: Given) -> Array:
    rows = one_per_row(dt, "dt")
    if active is not None and not (dt > 0 if isinstance(dt, float) else np.all(rows > 0)):
        raise ValueError("with active contacts, dt must be positive")
    return rows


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


def accelerations(robot: Mechanics, *given: Any) -> Any:
    """`Robot.accelerations`, which is forward dynamics for a model without drives."""
    q, qd, forces, controls, loads, dt, aux, time, parameters, out = given
    model, inputs = calls.manifest(robot), held_inputs(robot, forces, controls)
    if model.scene:
        inputs = *inputs, robot._per_row(model.scene.timestep if dt is None else dt, "dt")
    kernel = "accelerations" if model.has_drives else "forward_dynamics"
    return robot._call(kernel, (q, qd, *inputs), parameters, out, loads, aux, time)


def step(robot: Mechanics, *given: Any) -> tuple[Array, ...]:
    """`Robot.step`. An explicit step is one call of the kernel that rollouts repeat."""
    q, qd, (forces, controls, active), dt, loads, method, aux, time, parameters, out = given
    robot, dt = calls.for_call(robot, aux, time, parameters), duration(dt, active)
    kernel, held = step_call(robot, method, forces, controls, active)
    if kernel == IMPLICIT:
        state = implicit_steps(robot, q, qd, held, dt, loads)
    else:
        state = tuple(calls.call(robot, kernel, q, qd, *held, dt, loads=loads))
    return delivered(state if robot.aux_count else state[:2], out)


def implicit_steps(
    robot: Mechanics,
    q: ArrayLike,
    qd: ArrayLike,
    held: tuple[ArrayLike, ...],
    dt: Array,
    loads: Loads,
    count: int = 1,
) -> tuple[Array, ...]:
    """The state after `count` steps."""
    if not np.all((dt > 0) & np.isfinite(dt)):
        raise ValueError("dt must be positive and finite")
    start = checked_state(robot, q, qd)
    if robot.constraint_names:
        closed_chains.check_near(robot, start["q"])
    inputs = {"forces": calls.tangents(robot, "forces", held[0]), "dt": dt}
    if len(held) > 1:
        inputs["controls"] = calls.rows(robot, "controls", held[1], robot.control_count)
    inputs["time"] = calls.settings(robot).part("time").sum(axis=-1, keepdims=True)  # Zero if none.
    with calls.holding(robot, loads) as copy:
        lead = calls.leading_shape(robot, copy, *start.values(), *inputs.values())
        start = {name: np.broadcast_to(x, (*lead, x.shape[-1])) for name, x in start.items()}
        ends = {name: np.empty((*lead, count, x.shape[-1])) for name, x in start.items()}
        timed = {name: x[..., None, :] for name, x in inputs.items()}
        timed["time"] = timed["time"] + timed["dt"] * np.arange(count)[:, None]
        ImplicitStepper(robot, copy, None).roll_out(start, np.zeros(count), timed, ends)
    return tuple(end[..., -1, :] for end in ends.values())
