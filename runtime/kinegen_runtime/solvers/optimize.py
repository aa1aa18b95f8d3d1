"""Trajectory optimisation: the checks of its arguments, and a batch of problems on threads."""

from __future__ import annotations

import math
import operator
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kinegen_runtime import threads
from kinegen_runtime.errors import SolverError, listing, row_label
from kinegen_runtime.mechanism import calls
from kinegen_runtime.mechanism.functions import CompiledFunction
from kinegen_runtime.mechanism.mechanics import Mechanics
from kinegen_runtime.native.arguments import Given, Loads, Parameters
from kinegen_runtime.native.arrays import as_floats, finite_copy, one_per_row
from kinegen_runtime.native.batch import for_each, refuse_misaligned
from kinegen_runtime.native.library import Kernel
from kinegen_runtime.native.load_buffer import loads_of_row
from kinegen_runtime.native.optimize import Solver
from kinegen_runtime.package import catalog
from kinegen_runtime.package import optimize as package
from kinegen_runtime.package.abi import Status
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.package.integrators import WITH_CONTACTS
from kinegen_runtime.package.optimize import CONTROLS, FED, FORCES, Formulation
from kinegen_runtime.package.own_step import own_method

Row = tuple[int, ...]


class Trajectory(NamedTuple):
    """What `optimize` returns, for N steps. A batch's dimensions come first."""

    #: The state before each step and after the last: N + 1 rows.
    q: Array
    qd: Array
    aux: Array
    #: What acts in each step. The one that was not optimised is zero.
    forces: Array
    controls: Array
    #: (N, inputs, 2 G + aux_count). Near step k's state, the best inputs are the plan's plus
    #: `gains[k] @ [robot.difference(plan.q[k], q), qd - plan.qd[k], aux - plan.aux[k]]`.
    gains: Array
    #: (N, contacts, 6): the mean wrench of each rigid contact over each step.
    wrenches: Array
    cost: Any
    iterations: Any
    #: Whether no further iteration would lower the cost by more than `tolerance` of it.
    converged: Any


def optimize(
    robot: Mechanics,
    q0: ArrayLike,
    qd0: Given,
    guess: ArrayLike | Trajectory,
    dt: ArrayLike,
    *,
    running: CompiledFunction | None = None,
    final: CompiledFunction | None = None,
    method: str = package.DEFAULT_METHOD,
    bounds: tuple[ArrayLike, ArrayLike] | None = None,
    active: Given = None,
    max_iterations: int = package.MAX_ITERATIONS,
    tolerance: float = package.TOLERANCE,
    by: str | None = None,
    shift: int = 0,
    loads: Loads = None,
    aux: Given = None,
    time: ArrayLike = 0,
    parameters: Parameters = None,
) -> Trajectory:
    """The inputs that minimise ½ dt Σ |running|² + ½ |final|², by Gauss-Newton DDP.

    `running` and `final` are the model's functions, with their own arguments bound. `guess` has a
    row of inputs for each step, or is an earlier result, of which `shift` steps are past. `bounds`
    is (lower, upper), and `active` has a boolean for each rigid contact. Those, and the arguments
    of `running`, may have a row for each step. Dimensions before the steps make a batch.

    `by` says what the inputs are: "forces", or "controls", which is the default if `running` takes
    those and no forces. A floating base is driven only if `bounds` gives its entries a range.
    """
    robot = calls.for_call(robot, aux, time, parameters)
    model = calls.manifest(robot)
    costs = _index(robot, "running", running), _index(robot, "final", final)
    if by is None:
        by = CONTROLS if package.default_inputs(model, costs[0]) == CONTROLS else FORCES
    _check_options(by, max_iterations, tolerance, shift)
    if method == "auto":
        method = own_method(model) if active is None else WITH_CONTACTS
    size = robot.control_count if by == CONTROLS else robot.generalized_count
    lower, upper = _bounds(robot, bounds, by, size)
    driven = CONTROLS if by == CONTROLS else _efforts(robot, lower, upper)
    formulation = Formulation(*costs, method, driven, active is not None)
    library = calls.library(robot)
    prepared = library.optimizers.get(formulation)
    specs = [] if prepared else catalog.optimizer_kernels(model, formulation)

    warm = guess if isinstance(guess, Trajectory) else None
    inputs = finite_copy(getattr(warm, by) if warm else guess, "guess", size)
    if inputs.ndim < 2 or not (steps := inputs.shape[-2]):
        raise ValueError(
            f"guess must have a row for each step, (steps, {size}), not {inputs.shape}"
        )
    given = _start(robot, q0, qd0, dt, time)
    zeros = np.zeros(size)
    by_step = {"the lower bound": lower + zeros, "the upper bound": upper + zeros}
    if active is not None:
        by_step["active"] = _flags(active, len(model.contacts))
    by_step |= _own_arguments("running", running)
    series = {name: _with_steps(name, rows, steps) for name, rows in by_step.items()}
    at_end = _own_arguments("final", final)
    series |= {name: rows[..., None, :] for name, rows in at_end.items()}

    with calls.holding(robot, loads) as held:
        refuse_misaligned(calls.settings(robot), held, (given["q0"], given["qd0"]))
        leads = {name: x.shape[:-1] for name, x in given.items()} | {"guess": inputs.shape[:-2]}
        leads |= {name: x.shape[:-2] for name, x in series.items()}
        lead = _batch_shape(leads | {"loads and parameters": calls.leading_shape(robot, held)})
        plan = _first_plan(robot, lead, inputs, warm)
        if not prepared:
            library.load([spec.name for spec in specs])
            kernels = [library.kernel(spec.name) for spec in specs]
            sizes = package.sizes(model, formulation, [kernel.description for kernel in kernels])
            prepared = library.optimizers[formulation] = kernels, sizes
        kernels, sizes = prepared
        solver = Solver(kernels, sizes, steps, bool(warm), shift, max_iterations, tolerance)
        outcomes: dict[Row, tuple[Any, ...]] = {}

        def solve(row: Row) -> None:
            outcomes[row] = solver.solve(
                [_of_row(x, lead, row, 1) for x in given.values()],
                [_of_row(x, lead, row, 2) for x in series.values()],
                len(at_end),
                loads_of_row(held, lead, row) if held else None,
                [part[row] for part in plan],
            )

        rows = list(np.ndindex(lead)) if lead else [()]
        for_each(solve, rows, min(len(rows), threads.limit()) if len(rows) > 1 else 1, solver.stop)

    for row in rows:
        if status := outcomes[row][0]:
            raise _failure(kernels[0], status, row, steps, *outcomes[row][4:])

    def collected(place: int, kind: type) -> Any:
        values = [outcomes[row][place] for row in rows]
        return np.array(values, kind).reshape(lead) if lead else values[0]

    cost, iterations, converged = collected(1, float), collected(2, int), collected(3, bool)
    q, qd, first_order, inputs, gains, wrenches = plan
    others = np.zeros((*lead, steps, robot.generalized_count + robot.control_count - size))
    forces, controls = (others, inputs) if by == CONTROLS else (inputs, others)
    return Trajectory(
        q, qd, first_order, forces, controls, gains, wrenches, cost, iterations, converged
    )


def _check_options(by: str, max_iterations: int, tolerance: float, shift: int) -> None:
    if by not in (FORCES, CONTROLS):
        raise ValueError(f"by must be 'forces' or 'controls', not {by!r}")
    for name, count in ("max_iterations", max_iterations), ("shift", shift):
        if not 0 <= operator.index(count) < 2**31:
            raise ValueError(f"{name} must be 0 or more, and below 2³¹, not {count}")
    if not 0 <= tolerance < 1:
        raise ValueError(f"tolerance is a fraction of the cost, from 0 to below 1, not {tolerance}")


def _index(robot: Mechanics, name: str, cost: CompiledFunction | None) -> int | None:
    if cost is None:
        return None
    if not isinstance(cost, CompiledFunction):
        raise TypeError(
            f"{name} must come from robot.function(name), after model.add(kinegen.Function(...)), "
            f"and is a {type(cost).__name__}"
        )
    if calls.manifest(cost.robot).fingerprint != calls.manifest(robot).fingerprint:
        raise ValueError(f"{name} is a function of another model's robot")
    return cost.index


def _own_arguments(name: str, cost: CompiledFunction | None) -> dict[str, Array]:
    """The bound values, in the function's order."""
    if cost is None:
        return {}
    if fed := [key for key in cost.bound if key in FED]:
        raise ValueError(f"{name} has {listing(fed)} bound, which the solver gives at each step")
    own = [argument.name for argument in cost.record.arguments if argument.name not in FED]
    if missing := [key for key in own if key not in cost.bound]:
        raise ValueError(f"{name} needs a value of {listing(missing)}: use .bind({missing[0]}=...)")
    return {f"{name}'s {key}": cost.bound[key] for key in own}


def _bounds(robot: Mechanics, bounds: Any, by: str, size: int) -> tuple[Array, Array]:
    """Each has one entry or `size` along its last axis. Controls also keep to their limits."""
    if bounds is None:
        if by == FORCES:
            return np.array([-math.inf]), np.array([math.inf])
        bounds = -math.inf, math.inf
    if not isinstance(bounds, tuple | list) or len(bounds) != 2:
        raise TypeError("bounds must be a pair (lower, upper)")
    lower, upper = (np.array(as_floats(x, "bounds"), ndmin=1) for x in bounds)
    if {lower.shape[-1], upper.shape[-1]} - {1, size}:
        raise ValueError(
            f"each bound must be a number or have {size} entries, not the shapes {lower.shape} and "
            f"{upper.shape}"
        )
    if by == CONTROLS:
        least, most = robot.control_limits.T
        lower, upper = np.maximum(lower, least), np.minimum(upper, most)
    if not (is_valid := (lower <= upper) & (lower < math.inf) & (upper > -math.inf)).all():
        place = tuple(map(int, np.argwhere(~is_valid)[0]))
        low, high = (np.broadcast_to(x, is_valid.shape)[place] for x in (lower, upper))
        raise ValueError(
            f"the bounds cross or leave no finite value at index {list(place)}: the lower is {low} "
            f"and the upper is {high}" + ", within control_limits" * (by == CONTROLS)
        )
    return lower, upper


def _efforts(robot: Mechanics, lower: Array, upper: Array) -> str:
    """A floating base is driven only if the bounds give its entries a range of their own."""
    usual = package.undriven_base(calls.manifest(robot))
    if usual == FORCES or lower.shape[-1] == upper.shape[-1] == 1:
        return usual
    lower, upper = lower[..., :6], upper[..., :6]
    is_unlimited = np.isinf(lower).all() and np.isinf(upper).all()
    return usual if is_unlimited or not (lower.any() or upper.any()) else FORCES


def _flags(active: ArrayLike, count: int) -> Array:
    flags = finite_copy(active, "active", count)
    if ((flags != 0) & (flags != 1)).any():
        raise Status.BAD_FLAG.error("active")
    return flags


def _start(
    robot: Mechanics, q0: ArrayLike, qd0: Given, dt: ArrayLike, time: ArrayLike
) -> dict[str, Array]:
    """What `Solver.solve` is `given`."""
    duration, settings = finite_copy(one_per_row(dt, "dt"), "dt", 1), calls.settings(robot)
    if not (duration > 0).all():
        raise ValueError("dt must be positive and finite")
    q = finite_copy(q0, "q0", robot.position_count)
    for start in calls.library(robot).coordinates.quaternion_starts:
        if (
            not ((squares := (q[..., start : start + 4] ** 2).sum(-1)) > 1e-100).all()
            or (squares > 1e100).any()
        ):
            raise Status.ZERO_QUATERNION.error("q0")
    values = settings.values
    if settings.by_row:
        values = np.tile(values, (*np.broadcast_shapes(*settings.leading_shapes), 1))
        for name, rows in settings.by_row.items():
            values[..., settings.layout[name].span] = rows
    return {
        "dt": duration,
        "time": finite_copy(one_per_row(time, "time"), "time", 1),
        "settings": values,
        "q0": q,
        "qd0": finite_copy(calls.or_zeros(robot, qd0), "qd0", robot.generalized_count),
        "aux": settings.part("aux"),
    }


def _with_steps(name: str, rows: Array, steps: int) -> Array:
    """With an axis for the steps, of their length or of one."""
    if rows.ndim > 1 and rows.shape[-2] not in (1, steps):
        raise ValueError(
            f"{name} has {rows.shape[-2]} rows, and the guess {steps} steps. Give one row or a row "
            f"for each step. A batch with one row each has the shape (batch, 1, {rows.shape[-1]})"
        )
    return rows if rows.ndim > 1 else rows[None]


def _batch_shape(leads: Mapping[str, Row]) -> Row:
    batched = {name: lead for name, lead in leads.items() if lead}
    try:
        return np.broadcast_shapes(*batched.values()) if batched else ()
    except ValueError:
        shapes = ", ".join(f"{name} {lead}" for name, lead in batched.items())
        raise ValueError(f"the batch's dimensions do not broadcast: {shapes}") from None


def _of_row(array: Array, lead: Row, row: Row, own_dimensions: int) -> Array:
    if array.ndim > own_dimensions:
        array = np.broadcast_to(array, lead + array.shape[-own_dimensions:])[row]
    return np.ascontiguousarray(array)


def _first_plan(robot: Mechanics, lead: Row, inputs: Array, warm: Trajectory | None) -> list[Array]:
    """The arrays of a `kinegen_ddp_plan`, with the guess in them."""
    steps, size = inputs.shape[-2:]
    nv, aux = robot.generalized_count, robot.aux_count
    shapes = {
        "q": (steps + 1, robot.position_count),
        "qd": (steps + 1, nv),
        "aux": (steps + 1, aux),
        "inputs": (steps, size),
        "gains": (steps, size, 2 * nv + aux),
    }
    plan = {name: np.empty(lead + shape) for name, shape in shapes.items()}
    plan["inputs"][...] = inputs
    for name in ("q", "qd", "aux", "gains") if warm else ():
        part = as_floats(getattr(warm, name), f"guess.{name}")
        if part.shape != (shape := inputs.shape[:-2] + shapes[name]):
            raise ValueError(f"guess.{name} must have the shape {shape}, not {part.shape}")
        if not np.isfinite(part).all():
            raise Status.NOT_FINITE.error(f"guess.{name}")
        plan[name][...] = part
    contacts = len(calls.manifest(robot).contacts)
    return [*plan.values(), np.zeros((*lead, steps, contacts, 6))]


def _failure(
    kernel: Kernel, status: int, row: Row, steps: int, step: int, is_backward: bool
) -> Exception:
    place = "the final state" if step == steps else f"step {step}"
    if status != Status.OVERFLOW:
        near = "near" if is_backward else "the guess fails at"
        return kernel.error(status, "optimize", f"{row_label(row)}{near} {place}: ")
    if is_backward:
        message = (
            f"the derivatives of the cost or of the step are not finite, at or just after {place}"
        )
    else:
        message = (
            f"the cost of the guess is not finite at {place}: a residual is undefined there, or "
            "the motion has diverged. Try a calmer guess or a shorter dt"
        )
    error = SolverError(row_label(row) + message)
    error.status = status
    return error
