"""Consistent states and actuator efforts for robots with constraints."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kinegen_runtime.errors import SolverError, row_label
from kinegen_runtime.mechanism import calls
from kinegen_runtime.mechanism.mechanics import Mechanics
from kinegen_runtime.package.coordinates import Array

#: Singular values this small beside the largest are those of redundant constraints.
_RANK = 1e-9
#: How far a state that the user gives may be from the constraints.
CONSISTENT = 1e-6
#: How far an assembled one may be.
_CLOSED = 1e-10


def assemble(
    robot: Mechanics, q: ArrayLike, qd: ArrayLike, hold: Iterable[str]
) -> tuple[Array, Array]:
    q = robot.integrate(q, np.zeros_like(calls.tangents(robot, "qd", qd)))
    qd = np.broadcast_to(
        calls.tangents(robot, "qd", qd), (*q.shape[:-1], robot.generalized_count)
    ).copy()
    free = ~_selected(robot, hold)
    for row in np.ndindex(q.shape[:-1] if robot.constraint_names else (0,)):
        q[row] = _close_loops(robot, q[row], free)
        state = robot.constraints(q[row], qd[row])
        qd[row] -= _least(state.jacobian * free, state.velocity_residual)
        state = robot.constraints(q[row], qd[row])
        slip = state.velocity_residual / max(1.0, np.abs(qd[row]).max(initial=0))
        for what, error in ("positions", state.residual), ("velocities", slip):
            if (residual := float(np.linalg.norm(error))) > _CLOSED:
                raise SolverError(
                    f"{row_label(row)}the {what} cannot be assembled: a residual of {residual:.3g} "
                    f'remains, most of it in "{_owner(robot, error)}". Start nearer, or hold less',
                    residual,
                )
    return q, qd


def check_consistent(robot: Mechanics, q: ArrayLike, qd: ArrayLike, suffix: str = "0") -> None:
    state = robot.constraints(q, qd)
    for name, error in (f"q{suffix}", state.residual), (f"qd{suffix}", state.velocity_residual):
        if np.abs(error).max(initial=0) > CONSISTENT:
            *row, _ = np.unravel_index(np.abs(error).argmax(), error.shape)
            raise ValueError(
                f'{row_label(row)}{name} misses the constraint "{_owner(robot, error[*row])}" by '
                f"{np.abs(error).max():.3g}. robot.assemble(q, qd) finds a state that holds it"
            )


def actuator_efforts(
    robot: Mechanics,
    needed: Array,
    q: ArrayLike,
    qd: ArrayLike,
    qdd: ArrayLike,
    actuated: Iterable[str],
) -> Array:
    """`needed` is the open tree's inverse dynamics."""
    check_consistent(robot, q, qd, suffix="")
    driven, efforts = _selected(robot, actuated), np.zeros_like(needed)
    q, qd, qdd = (
        np.broadcast_to(x, (*needed.shape[:-1], np.shape(x)[-1]))
        for x in map(np.asarray, (q, qd, qdd))
    )
    for row in np.ndindex(needed.shape[:-1]):
        state = robot.constraints(q[row], qd[row])
        error = state.jacobian @ qdd[row] + state.bias
        if np.abs(error).max() > CONSISTENT * max(1.0, np.abs(qdd[row]).max()):
            raise ValueError(f'{row_label(row)}qdd breaks the constraint "{_owner(robot, error)}"')
        # Constraint forces do no work along the motions that they allow.
        _, sizes, directions = np.linalg.svd(state.jacobian)
        motions = directions[np.count_nonzero(sizes > _RANK * sizes[0]) :]
        efforts[row] = _least(motions * driven, motions @ needed[row])
        residual = float(np.linalg.norm(motions @ (efforts[row] - needed[row])))
        if residual > 1e-8 * max(1.0, np.abs(needed[row]).max()):
            raise SolverError(
                f"{row_label(row)}the actuated joints cannot cause this motion: "
                f"a generalized force of {residual:.3g} is left over",
                residual,
            )
    return efforts


def _close_loops(robot: Mechanics, q: Array, free: Array) -> Array:
    """From a singular start, such as a chain laid out straight, no small step helps: nudge it."""
    found, rng = _descend(robot, q, free), np.random.default_rng(0)
    for nudge in 1e-3, 0.1, 0.5:
        if (error := np.linalg.norm(robot.constraints(found).residual)) <= _CLOSED:
            break
        other = _descend(robot, robot.integrate(q, nudge * free * rng.normal(size=len(free))), free)
        found = other if np.linalg.norm(robot.constraints(other).residual) < error else found
    return found


def _descend(robot: Mechanics, q: Array, free: Array) -> Array:
    """Levenberg and Marquardt's method, which is Newton's near a solution."""
    state, damping = robot.constraints(q), 1e-3
    for _ in range(300):
        if (error := np.linalg.norm(state.residual)) < 1e-14 or damping > 1e6:
            break
        J = state.gradient * free
        ridge = damping * np.abs(J).max(initial=0) * np.eye(len(free))
        step = -_least(np.vstack([J, ridge]), np.append(state.residual, np.zeros(len(free))))
        trial = robot.integrate(q, step / max(1.0, 2 * np.abs(step).max(initial=0)))
        if np.linalg.norm((there := robot.constraints(trial)).residual) < error:
            q, state, damping = trial, there, damping / 4
        else:
            damping *= 8
    return q


def _least(A: Array, b: Array) -> Any:
    """The least x that brings A x nearest to b. A column of zeros gives an exact zero."""
    return np.linalg.lstsq(A, b, rcond=_RANK)[0] * A.any(axis=0)


def _selected(robot: Mechanics, joints: Iterable[str]) -> Any:
    mask = np.zeros(robot.generalized_count, dtype=bool)
    for joint in [joints] if isinstance(joints, str) else joints:
        mask[robot.velocity_slice(joint)] = True
    return mask


def _owner(robot: Mechanics, error: Array) -> str:
    """The constraint with the largest error."""
    owners = [c.name for c in calls.manifest(robot).constraints for _ in range(c.rows)]
    return str(owners[np.abs(error).argmax()])
