"""Runs a simulation, and records it."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from kinegen_runtime.mechanism import calls, mocap_poses
from kinegen_runtime.mechanism.mechanics import Mechanics
from kinegen_runtime.native.arguments import Given, Loads
from kinegen_runtime.native.arrays import as_floats
from kinegen_runtime.native.batch import refuse_misaligned
from kinegen_runtime.native.short_runs import short_run
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.package.own_step import own_timestep
from kinegen_runtime.simulation import steps
from kinegen_runtime.simulation.closed_loop import ClosedLoopStepper, native_functions
from kinegen_runtime.simulation.compiled import CompiledStepper
from kinegen_runtime.simulation.controlled import ControlledStepper
from kinegen_runtime.simulation.functions import Feedback, RunFunction, as_input
from kinegen_runtime.simulation.history import History, TimeGrid
from kinegen_runtime.simulation.implicit import ImplicitStepper
from kinegen_runtime.simulation.progress import segments
from kinegen_runtime.simulation.run import Provenance, Run
from kinegen_runtime.simulation.samples import Excitation
from kinegen_runtime.simulation.schedule import HoldingStepper, Schedule, ZeroOrderHold
from kinegen_runtime.simulation.sensors import FunctionSensor, Sensor, SensorLog, by_name
from kinegen_runtime.simulation.stepper import Controller, FailedSteps, LoadFunction, State, Stepper
from kinegen_runtime.solvers import closed_chains
from kinegen_runtime.solvers.equations import check_count


def simulate(
    robot: Mechanics,
    q0: ArrayLike,
    qd0: Given,
    duration: float,
    dt: float | None = None,
    loads: LoadFunction | Loads = None,
    *,
    forces: Controller | Given = None,
    controls: Controller | Given = None,
    mocap: Controller | Given = None,
    active: Controller | Given = None,
    hold: int = 1,
    record_every: int = 1,
    on_divergence: str = "raise",
    sensors: Iterable[Sensor] = (),
    method: str = "auto",
    aux: Given = None,
    time: float = 0.0,
    progress: bool | None = None,
) -> Run:
    """Integrate the motion in steps of dt from `time`, and return the `Run`. A batch gives
    rollouts. Unless it is given, dt is the model's `timestep`, or else a millisecond.

    `forces` are efforts: constant (G,), a table (steps, G) held over each step, or a function
    of (t, q, qd) that is asked at every stage. `loads` may be such a function too.
    `controls` drive the actuators, in the same forms. Each of their rows lasts `hold` steps, or
    each row of `forces` if there are none. A function for `controls` is asked only where a row
    would start, and with `hold` or soft constraints so is one for `forces`.
    `mocap` gives the mocap bodies' poses in those forms too, with (bodies, 7) for a row.
    `active` tells which rigid contacts hold, with a row of booleans for each step.
    A function from `robot.function` may be any of those but `loads`, or a sensor. It is given
    the q, qd, aux and time that it takes, and runs with no Python in the loop.
    The run has every `record_every`-th state, and the last. A name among the `sensors`
    is that of a sensor in the model's file.
    `method` is "rk4", "semi_implicit_euler" or, for stiff models, "implicit"; "auto" is the
    last with flexible bodies and else the first. Actuators add "implicitfast". With soft
    constraints that takes the place of "implicit", and "auto" is the model's own.
    Constraints are restored after each step, and must hold at the start: see `assemble`.
    Progress shows on a terminal unless `progress` says otherwise. A run that diverges raises
    `SolverError`, with the `time` it reached. With `on_divergence="mark"`, that rollout has NaN
    from there on, `run.diverged` tells which, and the others go on.
    """
    check_count("hold", hold)
    check_count("record_every", record_every)
    if on_divergence not in ("raise", "mark"):
        raise ValueError(f'on_divergence is "raise" or "mark", not {on_divergence!r}')
    robot = calls.with_setting(robot.fork(), "aux", aux)  # It keeps the settings of its start.
    method = steps.method_name(robot, method, active is not None)
    dt = own_timestep(calls.manifest(robot)) if dt is None else dt
    grid = TimeGrid(time, duration, dt)
    steps.check_controls(robot, controls)
    is_plain = loads is mocap is active is None and hold == record_every == 1
    is_plain = is_plain and not progress and isinstance(sensors, tuple) and not sensors
    if is_plain and (arrays := short_run(robot, q0, qd0, grid, method, forces, controls)):
        return Run(*arrays, {}, calls.labels(robot), Provenance.of(robot))

    start = steps.checked_state(robot, q0, calls.or_zeros(robot, qd0), "0")
    forces, controls = as_input(robot, "forces", forces), as_input(robot, "controls", controls)
    mocap, active = as_input(robot, "mocap", mocap), as_input(robot, "active", active)
    loads = as_input(robot, "loads", loads)
    readings = by_name(robot, sensors)
    compiled: list[RunFunction] = [
        x for x in (forces, controls, mocap, active) if isinstance(x, Feedback)
    ]
    compiled += [x.function for x in readings.values() if isinstance(x, FunctionSensor)]
    held = _held_inputs(robot, method, forces, controls, hold, active is not None)
    if active is not None:
        held["active"] = active, len(robot.contact_names), 1
    if mocap is not None:
        held["mocap"] = _flat_poses(robot, mocap), calls.settings(robot).layout.mocap.size, hold

    with calls.holding(robot, None if callable(loads) else loads) as constant_loads:
        refuse_misaligned(calls.settings(robot), constant_loads, (start["q"], start["qd"]))
        # Tables and the initial state decide the batch's shape, and functions must fit it.
        leads = {"q0": start["q"].shape[:-1], "qd0": start["qd"].shape[:-1]}
        leads["loads and settings"] = calls.leading_shape(robot, constant_loads)
        leads |= {name: lead for function in compiled for name, lead in function.leads.items()}
        tables = {}
        for name, (value, size, period) in held.items():
            if not callable(value):
                rows = calls.rows(robot, name, np.zeros(size) if value is None else value, size)
                tables[name] = Schedule.of(name, rows, _common(leads), grid.step_count, period)
        lead = _common(leads | {name: table.lead for name, table in tables.items()})
        if poses := tables.get("mocap"):  # The first are a setting, for the check of the start.
            robot = calls.with_setting(robot, "mocap", poses.table[..., 0, :])
            if poses.table.shape[-2] == 1:
                del tables["mocap"]
        for function in compiled:
            function.follow(robot)

        start = _consistent(calls.with_rank(robot, len(lead)), start, grid.start)
        history = History(start, lead, grid, record_every)
        functions = {
            name: ZeroOrderHold(name, value, size, period, history)
            for name, (value, size, period) in held.items()
            if callable(value)
        }
        controller = forces if callable(forces) and "forces" not in held else None
        acting = loads if callable(loads) else constant_loads
        excitation = Excitation(controller, tables, functions, acting, dt)
        log = SensorLog(robot, readings, excitation, history)
        failed_steps = np.full(lead, -1, np.intp) if on_divergence == "mark" else None

        stepper = _stepper(robot, excitation, method, failed_steps, bool(readings))
        for first, last in segments(grid.step_count, progress, history.longest_segment):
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


def _holds_functions(robot: Mechanics, method: str) -> bool:
    """Whether it samples the inputs only at the start of a step, as MuJoCo's methods do."""
    if calls.manifest(robot).activations:
        return True
    scene = calls.manifest(robot).scene
    return method == "implicitfast" or bool(scene and scene.follows_mujoco and method != "implicit")


def _held_inputs(
    robot: Mechanics,
    method: str,
    forces: Controller | Given,
    controls: Controller | Given,
    hold: int,
    has_contacts: bool,
) -> dict[str, tuple[Controller | Given, int, int]]:
    """The inputs that are constant within a step: by name, what was given, its size, and the steps
    that each value lasts. `forces` is not among them if it is evaluated at every stage.
    """
    scene, period = calls.manifest(robot).scene, hold if controls is None else 1
    held = {}
    if not callable(forces) or period > 1 or has_contacts or _holds_functions(robot, method):
        held["forces"] = forces, robot.generalized_count, period
    if scene:
        held["controls"] = controls, robot.control_count, hold
    return held


def _flat_poses(robot: Mechanics, mocap: Controller | ArrayLike) -> Controller | Array:
    if isinstance(mocap, Feedback):
        return mocap
    if callable(function := mocap):
        return lambda *state: _flat_poses(robot, function(*state))  # type: ignore[return-value]
    poses: Array = mocap_poses.flat(calls.manifest(robot), as_floats(mocap, "mocap"))
    return poses


def _consistent(robot: Mechanics, start: State, time: float) -> dict[str, Array]:
    """With unit quaternions. Raises unless it satisfies the constraints."""
    q = robot.integrate(start["q"], np.zeros(robot.generalized_count))
    if robot.constraint_names:
        closed_chains.check_consistent(calls.for_call(robot, time=time), q, start["qd"])
    return {**start, "q": q}


def _stepper(
    robot: Mechanics,
    given: Excitation,
    method: str,
    failed_steps: FailedSteps | None,
    has_sensors: bool,
) -> Stepper:
    has_contacts = "active" in given.tables or "active" in given.functions
    step = "contact_step" if has_contacts else f"step_{method}"
    has_stage_loads = callable(given.loads) and not (
        has_contacts or _holds_functions(robot, method)
    )
    native = {} if method == "implicit" or has_stage_loads else native_functions(robot, step, given)
    in_python = {*given.functions, *(["forces"] if given.controller else [])} - native.keys()
    if failed_steps is not None and (in_python or callable(given.loads) or method == "implicit"):
        raise ValueError(
            'on_divergence="mark" needs an explicit method, and tables in place of functions, '
            "unless those are compiled"
        )
    stepper: Stepper
    if method == "implicit":
        stepper = ImplicitStepper(robot, given.loads, given.controller)
    elif has_stage_loads or (given.controller and "forces" in in_python):
        stepper = ControlledStepper(robot, given.loads, method, given.controller)
    elif native:
        return ClosedLoopStepper(robot, given, step, native, failed_steps, has_sensors)
    else:
        kernel = calls.kernel(robot, step)
        return CompiledStepper(robot, given.loads, kernel, given.functions, failed_steps)
    if "mocap" in given.tables | given.functions:
        raise ValueError(
            'mocap poses that vary in time need an explicit method, not "implicit", and in a model '
            "without soft constraints tables in place of functions for forces and loads"
        )
    return HoldingStepper(stepper, given.functions) if given.functions else stepper


def _common(leads: dict[str, tuple[int, ...]]) -> tuple[int, ...]:
    if len(shapes := set(leads.values()) - {()}) < 2:  # broadcast_shapes is as slow as a step.
        return next(iter(shapes), ())
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        listed = ", ".join(f"{name} {lead}" for name, lead in leads.items() if lead)
        raise ValueError(f"the leading dimensions do not broadcast: {listed}") from None
