"""Inverse kinematics: checks what is asked for, and hands it to the compiled solver."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, NoReturn, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from kinegen_runtime.errors import SolverError, listing, row_label
from kinegen_runtime.mechanism import calls, mocap_poses
from kinegen_runtime.mechanism.description import Description
from kinegen_runtime.mechanism.mechanics import Mechanics
from kinegen_runtime.mechanism.spheres import Spheres, checked_spheres
from kinegen_runtime.native.arguments import Given, Out, Outs, Target, Tool
from kinegen_runtime.native.arrays import as_floats, delivered, one_per_row
from kinegen_runtime.native.goals import packed_goals
from kinegen_runtime.native.inverse_kinematics import minimize
from kinegen_runtime.native.poses import Pose
from kinegen_runtime.package.catalog import PAIRS
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.package.inverse_kinematics import KERNEL, Goal, Progress
from kinegen_runtime.package.limits import passed_limits, random_within_limits
from kinegen_runtime.solvers.options import IkOptions, checked
from kinegen_runtime.solvers.rank import Scales

T = TypeVar("T")
_SOLVED, _RESIDUAL = int(Progress.SOLVED), int(Progress.RESIDUAL)
#: How many random starts `random_configuration` tries, for loops or spatial tendons.
_DRAWS = 200
_NO_SPHERES = Spheres(())


class IkResult(NamedTuple):
    """What `Robot.solve_ik` found, for each batch entry."""

    #: Within the limits. Where it is not `solved`, it is the nearest to the goals that was found.
    q: Array
    #: Whether every goal is met within the tolerances, and the constraints and clearance hold.
    solved: Any
    #: The norm of what remains, in radians and metres, on the axes whose weight is not zero.
    residual: Any


def solve_ik(
    robot: Mechanics,
    q0: ArrayLike,
    goals: Mapping[Any, Pose | ArrayLike],
    options: IkOptions | None = None,
    posture: Given = None,
    *,
    weights: Mapping[Any, ArrayLike] | None = None,
    axes: str = "world",
    hold: Iterable[str] = (),
    limits: tuple[ArrayLike, ArrayLike] | None = None,
    tool: Mapping[Any, Tool] | None = None,
    clearance: Given = None,
    spheres: Spheres | None = None,
    mocap: Given = None,
    time: ArrayLike = 0,
    out: Out | Outs = None,
) -> IkResult:
    """A q within the limits and the constraints that meets all the goals, searched from q0.

    `goals` gives some targets a Pose or 4x4 matrix in the world, or a position alone. The
    result has `q`, `solved` and `residual`. A failed row has its best q, and raises nothing.

    What freedom is left stays nearest to `posture`, and the joints in `hold` do not move.
    `limits` is a pair (lower, upper) like q, which narrows the model's limits for this call.
    `weights` gives some of the targets one number or six, angular first, along the `axes` of
    the "world" or of the "goal". A zero leaves an axis free. `tool` is by target too.

    With a `clearance`, a row is solved only if its `distance` is at least that, also from any
    `spheres`. Without either, shapes play no part. `mocap` is as in `advance`.
    """
    # A third of a usual call is spent in Python, hence the shortcuts.
    robot = robot if type(time) is int and not time else calls.for_call(robot, None, time)
    if mocap is not None:
        poses = mocap_poses.flat(calls.manifest(robot), as_floats(mocap, "mocap"))
        robot = calls.with_setting(robot, "mocap", poses)
    if type(goals) is not dict and not isinstance(goals, Mapping):
        raise TypeError(f"give the goals as a dict by target, not {type(goals).__name__}")
    if axes != "world" and axes != "goal":
        raise ValueError(f'axes must be "world" or "goal", not {axes!r}')
    library = calls.library(robot)
    if weights is not None:
        weights = _by_id(robot, "weights", weights, goals)
    if tool is not None:
        tool = _by_id(robot, "tool", tool, goals)
    packed = packed_goals(library, goals, weights, tool, axes == "goal", "a goal")
    free = None if type(hold) is tuple and not hold else library.coordinates.free(hold)
    settings, options = calls.settings(robot), checked(options)
    rows = None
    if clearance is not None or spheres is not None:
        rows, spheres = _obstacles(robot, clearance, spheres)
    q, progress = minimize(
        library, settings, options, packed, q0, posture, free, None, rows, spheres, limits
    )
    if q.ndim == 1:
        found = tuple.__new__(IkResult, (q, progress.item(_SOLVED) > 0, progress.item(_RESIDUAL)))
    else:
        found = IkResult(q, progress[..., _SOLVED] > 0, progress[..., _RESIDUAL].copy())
    return found if out is None else _deliver(found, out)


def inverse_kinematics(
    robot: Mechanics,
    q0: ArrayLike,
    target: Target,
    desired: Pose | ArrayLike,
    options: IkOptions | None = None,
    *,
    tool: Tool = None,
    limits: tuple[ArrayLike, ArrayLike] | None = None,
    clearance: Given = None,
    spheres: Spheres | None = None,
    time: ArrayLike = 0,
    out: Out = None,
) -> Array:
    """The q of `solve_ik` for one goal, which puts the target at `desired`.

    `desired` is a Pose or 4x4 matrix in the world, or a position alone. `options` is an
    `IkOptions`. Raises `SolverError`, with the residual, if none is found.
    """
    robot = calls.for_call(robot, None, time)
    library, settings, options = calls.library(robot), calls.settings(robot), checked(options)
    index = library.targets.index(target)
    packed = packed_goals(library, {index: desired}, None, {index: tool}, False, "desired")
    is_plain = clearance is None and spheres is None
    rows, spheres = (None, None) if is_plain else _obstacles(robot, clearance, spheres)
    q, progress = minimize(
        library, settings, options, packed, q0, None, None, None, rows, spheres, limits
    )
    solved = progress.item(_SOLVED) > 0 if q.ndim == 1 else progress[..., _SOLVED]
    if not (solved is True or np.all(solved)):
        _refuse(robot, q, solved, target, tool, packed[1], is_plain=is_plain)
    return q if out is None else delivered((q,), out)[0]


def random_configuration(robot: Mechanics, rng: np.random.Generator | int | None = None) -> Array:
    """Uniform within the limits; without any, within a turn or a metre either way. Closed loops are
    then closed from there, within the limits. If no draw of many keeps the range of a spatial
    tendon, one is moved on to that range.

    `rng` is a NumPy Generator or a seed.
    """
    library = calls.library(robot)
    tendons, loops = library.manifest.limited_spatial_tendons, robot.constraint_names
    if not (loops or tendons) or KERNEL not in library:
        return Description.random_configuration(robot, rng)
    rng, local = np.random.default_rng(rng), IkOptions(restarts=0)
    q, slack = None, math.sqrt(np.finfo(robot.dtype).eps)
    for _ in range(_DRAWS):
        start = random_within_limits(library.manifest, library.coordinates, rng).astype(robot.dtype)
        found = solve_ik(robot, start, {}, local)
        if np.all(found.solved):
            rows = found.q.reshape(-1, robot.position_count)  # Parameters may differ by row.
            q = np.asarray(rows[0] if (rows == rows[0]).all() else found.q)
            if loops or np.allclose(q, start, rtol=slack, atol=slack):  # Else a tendon moved it.
                break
    if q is None:
        kept = [f"constraints {listing(loops)}"] if loops else []
        kept += [f"range of {listing(tendons)}"] if tendons else []
        raise SolverError(
            f"none of {_DRAWS} random starts leads to a position that keeps both the limits and "
            f"the {' and the '.join(kept)}"
        )
    return q


def _obstacles(robot: Mechanics, clearance: Given, spheres: object) -> tuple[Array, Spheres]:
    """The clearance and the spheres, as `minimize` takes them."""
    if isinstance(clearance, bool):
        raise TypeError(f"clearance is a distance in metres, not {clearance}")
    if spheres is None and not PAIRS.is_met(manifest := calls.manifest(robot)):
        raise PAIRS.refusal(manifest)
    rows = one_per_row(0 if clearance is None else clearance, "clearance")
    rows = calls.rows(robot, "clearance", rows, 1).astype(float)
    return rows, _NO_SPHERES if spheres is None else checked_spheres(spheres)


def _deliver(found: IkResult, out: Any) -> IkResult:
    """`out` is an array for q, or an earlier result. Without a batch, only its q is filled."""
    if not isinstance(out, tuple | list):
        return found._replace(q=delivered((found.q,), out)[0])
    if len(out) != len(found):
        raise TypeError(f"out must be an array for q, or a tuple of {len(found)} arrays")
    if found.q.ndim == 1:
        return _deliver(found, out[0])
    flags = out[1]
    if not (isinstance(flags, np.ndarray) and flags.dtype == bool):
        raise TypeError("the second array of out must have dtype bool")
    if flags.shape != found.solved.shape or not flags.flags.writeable:
        raise ValueError(f"the second array of out must be writable, of shape {found.solved.shape}")
    q, residual = delivered((found.q, found.residual), (out[0], out[2]))
    flags[...] = found.solved
    return IkResult(q, flags, residual)


def _by_id(
    robot: Mechanics, name: str, given: Mapping[Any, T], goals: Iterable[Target]
) -> dict[int, T]:
    if not isinstance(given, Mapping):
        raise TypeError(f"give {name} as a dict by target, not {type(given).__name__}")
    targets = calls.library(robot).targets
    by_id = {targets.index(target): value for target, value in given.items()}
    if strays := by_id.keys() - map(targets.index, goals):
        raise ValueError(f'{name} names "{targets.names[min(strays)]}", which has no goal')
    return by_id


def _refuse(
    robot: Mechanics,
    q: Array,
    solved: Any,
    target: Target,
    tool: Tool,
    packed: Array,
    *,
    is_plain: bool,
) -> NoReturn:
    lead = q.shape[:-1]
    row = tuple(map(int, np.unravel_index(np.argmin(solved), lead)))
    one, goal = calls.of_row(robot, lead, row), np.broadcast_to(packed, (*lead, Goal.SIZE))[row]
    pose, desired = one.forward_kinematics(q[row], target, tool=tool), np.eye(4)
    desired[:3] = goal[Goal.DESIRED :][:12].reshape(3, 4)
    distance = math.dist(pose.translation, desired[:3, 3])
    angle = math.hypot(*pose.error(desired)[:3]) if goal[Goal.WEIGHTS] else 0.0
    cause = "The goal may be out of reach within the joint limits"
    cause += "" if is_plain else " and the clearance"
    library = calls.library(robot)
    if tendons := library.manifest.limited_spatial_tendons:
        cause += f" and the range of {listing(tendons)}"
    if robot.constraint_names:
        scales, gaps = Scales(one), one.constraints(q[row]).residual
        cause += " and the constraints"
        if scales.of_equations(gaps) > scales.redundancy.negligible:
            cause = f'The constraint "{scales.owner(gaps)}" stays open by {np.abs(gaps).max():.3g}'
    slack = math.sqrt(np.finfo(robot.dtype).eps)
    if passed := passed_limits(library.manifest, library.coordinates, q[row], slack):
        cause = f"The range of {min(passed)} cannot be kept together with the others"
    raise SolverError(
        f"{row_label(row)}inverse kinematics did not converge: "
        f"the residual is {distance:.3g} m and {angle:.3g} rad. {cause}",
        math.hypot(distance, angle),
    )
