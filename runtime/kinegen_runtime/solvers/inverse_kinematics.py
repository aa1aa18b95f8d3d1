"""Inverse kinematics for a batch of starts and goals."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from kinegen_runtime.mechanism import calls
from kinegen_runtime.mechanism.mechanics import Mechanics
from kinegen_runtime.native.arguments import Target, Tool
from kinegen_runtime.native.arrays import as_floats, finite_copy
from kinegen_runtime.native.pose_search import search_rows
from kinegen_runtime.native.poses import Pose, rigid_matrices
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.solvers.options import IkOptions

DEFAULT_OPTIONS = IkOptions()


def inverse_kinematics(
    robot: Mechanics,
    q0: ArrayLike,
    target: Target,
    tool: Tool,
    desired: Pose | ArrayLike,
    options: IkOptions,
) -> Array:
    if not isinstance(options, IkOptions):
        raise TypeError(f"options must be an IkOptions, not {type(options).__name__}")
    calls.require_float64(robot, "inverse_kinematics")
    # This normalises quaternions, and gives q the leading dimensions of the settings.
    q = robot.integrate(calls.positions(robot, "q0", q0), np.zeros(robot.generalized_count))
    goals = _goals(desired)
    if q.ndim > 1 or goals.ndim > 1:
        lead = np.broadcast_shapes(q.shape[:-1], goals.shape[:-1])
        q, goals = (np.broadcast_to(x, (*lead, x.shape[-1])).copy() for x in (q, goals))
    search_rows(calls.library(robot), target, tool, q, goals, calls.settings(robot), options)
    return q


def _goals(desired: Pose | ArrayLike) -> Array:
    """Positions, or homogeneous matrices with their rows joined."""
    goals = as_floats(desired, "desired")
    if goals.shape[-1:] == (3,):
        return finite_copy(goals, "desired", 3)
    if goals.ndim < 2:
        raise ValueError("desired must be a Pose, a 4x4 matrix, or a position of 3 entries")
    return rigid_matrices(goals, "desired").reshape(*goals.shape[:-2], 16)
