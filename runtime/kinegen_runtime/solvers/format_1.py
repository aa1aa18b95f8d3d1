"""The search in NumPy, for packages of format 1, which lack its kernel.

It does what they were released with, `assemble` and `inverse_kinematics`, and does that slowly.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from kinegen_runtime.mechanism import calls
from kinegen_runtime.mechanism.mechanics import Mechanics
from kinegen_runtime.native.arguments import Target, Tool
from kinegen_runtime.native.poses import Pose
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.package.search import Goal
from kinegen_runtime.solvers.options import IkOptions
from kinegen_runtime.solvers.rank import GRADIENT, Rank, Scales
from kinegen_runtime.solvers.sense import Senses

#: The residual at which assembly ends, if round-off lets it get there.
_EXACT = 1e-14
#: The residual from which a constraint counts as open.
_OPEN = 1e-6
#: Levenberg and Marquardt's damping: the least, and the one at which the search is stuck.
_LEAST_DAMPING, _MOST_DAMPING = 1e-10, 1e6
_ASSEMBLING = IkOptions(max_iterations=1000, damping=1e-3)


class _Linearized(NamedTuple):
    residual: Array
    gradient: Array
    is_met: bool


def closed(
    robot: Mechanics, senses: Senses, q: Array, free: Array, sense: Array
) -> tuple[Array, float]:
    """A q nearer to the constraints, and the largest scaled residual of an independent one."""

    def equations(q: Array) -> _Linearized:
        residual, gradient = _constraints(robot, q)
        if sense.any():
            misalignment, rates = senses.misalignment(q, sense)
            residual, gradient = np.append(residual, misalignment), np.vstack([gradient, rates])
        return _Linearized(residual, gradient * free, np.abs(residual).max() < _EXACT)

    q, reached = _descend(robot, q, equations, _ASSEMBLING, -math.inf, math.inf)
    scales = Scales(robot)
    gap = scales.of_equations(robot.constraints(q).residual)
    return q, gap if gap > scales.redundancy.negligible else np.abs(reached.residual).max()


def inverse_kinematics(
    robot: Mechanics, q0: Array, target: Target, tool: Tool, goals: Array, options: IkOptions
) -> tuple[Array, Any]:
    """For each row, a q and whether that meets its goal. As released, it ignores constraints."""
    shapes = q0.shape[:-1], goals.shape[:-1], *calls.settings(robot).leading_shapes
    lead = np.broadcast_shapes(*shapes)
    q, goals = (np.broadcast_to(x, (*lead, x.shape[-1])).copy() for x in (q0, goals))
    solved = np.zeros(lead, dtype=bool)
    for row in np.ndindex(lead):
        one = calls.of_row(robot, lead, row)
        q[row], solved[row] = _reach(one, q[row], target, tool, goals[row], options)
        if not solved[row]:
            return q, solved
    scales = Scales(robot)
    if scales.owners and scales.of_equations(robot.constraints(q).residual) > _OPEN:
        warnings.warn(
            "inverse kinematics leaves a constraint open: an earlier kinegen made this package. "
            "Generate it again",
            RuntimeWarning,
            stacklevel=4,
        )
    return q, solved


def goal_error(pose: Pose, goal: Array) -> Array:
    """What takes a pose to a row of `Goal`, on the axes that have a weight."""
    desired = np.vstack([goal[Goal.DESIRED :][:12].reshape(3, 4), (0, 0, 0, 1)])
    if goal[Goal.WEIGHTS]:
        return pose.error(desired)
    return np.append(np.zeros(3), desired[:3, 3] - pose.translation)


def _reach(
    robot: Mechanics, q0: Array, target: Target, tool: Tool, goal: Array, options: IkOptions
) -> tuple[Array, bool]:
    coordinates, weights = calls.library(robot).coordinates, goal[Goal.WEIGHTS :][:6, None]
    lower, upper, count = coordinates.lower, coordinates.upper, robot.generalized_count
    free = np.arange(count) < count - coordinates.flexible_count

    def equations(q: Array) -> _Linearized:
        error = goal_error(robot.forward_kinematics(q, target, tool=tool), goal)
        J = robot.jacobian(q, target, tool=tool) * weights
        is_met = math.hypot(*error[:3]) <= options.rotation_tolerance
        is_met &= math.hypot(*error[3:]) <= options.translation_tolerance
        return _Linearized(-error, J * free, is_met)

    rng, start, found = np.random.default_rng(0), np.clip(q0, lower, upper), None
    for _ in range(options.restarts + 1):
        q, reached = _descend(robot, start, equations, options, lower, upper)
        if reached.is_met:
            return q, True
        if found is None or _size(reached) < found[1]:
            found = q, _size(reached)
        moving = coordinates.position_of[robot.jacobian(q, target, tool=tool).any(axis=0)]
        start = q.copy()
        start[moving[moving >= 0]] = coordinates.random(rng)[moving[moving >= 0]]
    return (q0 if found is None else found[0]), False


def _constraints(robot: Mechanics, q: Array) -> tuple[Array, Array]:
    """Their residuals and gradient. Near them, the redundant directions are left out."""
    state, scales = robot.constraints(q), Scales(robot)
    if np.abs(state.residual).max() > scales.redundancy.farthest_start:
        return state.residual, state.gradient
    U = Rank(scales, state, GRADIENT).span
    return U @ (U.T @ state.residual), U @ (U.T @ state.gradient)


def _descend(
    robot: Mechanics,
    q: Array,
    equations: Callable[[Array], _Linearized],
    options: IkOptions,
    lower: Array | float,
    upper: Array | float,
) -> tuple[Array, _Linearized]:
    """Levenberg and Marquardt's method. A joint that it pushes into a limit stays there."""
    entries = calls.library(robot).coordinates.position_of
    here, damping = equations(q), options.damping
    for _ in range(options.max_iterations):
        if here.is_met or damping > _MOST_DAMPING or not here.gradient.any():
            break
        J, side = here.gradient.copy(), ((q >= upper) * 1.0 - (q <= lower))[entries]
        while True:
            U, weights, V = np.linalg.svd(J, full_matrices=False)
            ridge = damping * np.abs(here.gradient).max()
            step = -(here.residual @ U * weights / (weights**2 + ridge**2)) @ V * J.any(axis=0)
            if not (is_blocked := (entries >= 0) & (step * side > 0)).any():
                break
            J[:, is_blocked] = 0
        if not math.isfinite(length := math.hypot(*step)):
            break
        step /= max(1.0, length / options.max_step_norm)
        trial = np.clip(robot.integrate(q, step), lower, upper)
        if _size(there := equations(trial)) < _size(here):
            q, here, damping = trial, there, max(damping / 4, _LEAST_DAMPING)
        else:
            damping *= 8
    return q, here


def _size(equations: _Linearized) -> float:
    return math.hypot(*equations.residual)
