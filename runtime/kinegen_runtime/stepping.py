"""The equations of motion in first-order form, for efforts that a Python function gives."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from kinegen_runtime.coordinates import Array
from kinegen_runtime.errors import SolverError, stopped

if TYPE_CHECKING:
    from kinegen_runtime import Robot

Controller: TypeAlias = Callable[[float, Array, Array], ArrayLike]
#: q, qd and aux, or their rates.
State: TypeAlias = tuple[Array, ...]

_DIVERGED = 1e10


def rates(robot: Robot, t: float, state: State, forces: Controller, loads: Any) -> State:
    q, qd, aux = state
    if not all(np.abs(part).max(initial=0) < _DIVERGED for part in state):
        raise stopped(t)
    efforts = forces(t, robot.integrate(q, np.zeros_like(qd)), qd.copy())
    try:
        qdd = robot.forward_dynamics(q, qd, efforts, loads, aux=aux if robot.aux_count else None)
        aux_rates = robot.aux_rates(q, qd, loads, aux=aux) if robot.aux_count else aux
    except SolverError as error:
        raise stopped(t, error) from None
    return robot._call("position_rates", q, qd), qdd, aux_rates


def right_hand_side(robot: Robot, forces: Any, loads: Any) -> Callable[[float, ArrayLike], Array]:
    Q, G = robot.position_count, robot.generalized_count
    constant = (
        None
        if callable(forces)
        else robot._rows("forces", np.zeros(G) if forces is None else forces)
    )
    controller = forces if constant is None else lambda t, q, qd: constant

    def slope(t: float, y: ArrayLike) -> Array:
        y = np.asarray(y, dtype=float).T
        if y.shape[-1:] != (Q + G + robot.aux_count,):
            raise ValueError(
                f"y must be q, qd and aux joined: {Q} + {G} + {robot.aux_count} entries"
            )
        state = y[..., :Q], y[..., Q : Q + G], y[..., Q + G :]
        return np.concatenate(rates(robot, t, state, controller, loads), axis=-1).T

    return slope


def roll_out(
    robot: Robot, method: str, state: State, forces: Controller, t: Array, loads: Any, ends: State
) -> None:
    """As the step kernels, but asking for the efforts at every stage."""
    step = _runge_kutta if method == "rk4" else _semi_implicit_euler
    for k, (now, dt) in enumerate(zip(t.tolist(), np.diff(t).tolist(), strict=False)):
        q, qd, aux = step(robot, now, dt, state, forces, loads)
        if not all(np.abs(part).max(initial=0) < _DIVERGED for part in (q, qd, aux)):
            raise stopped(now)
        try:
            state = (
                (*robot._call("project_state", q, qd), aux)
                if robot.constraint_names
                else (q, qd, aux)
            )
        except SolverError as error:
            raise stopped(now, error) from None
        for record, part in zip(ends, state, strict=True):
            record[..., k, :] = part


def _runge_kutta(
    robot: Robot, t: float, dt: float, state: State, forces: Controller, loads: Any
) -> State:
    stage = end = state
    for weight, now, reach in (1 / 6, 0, 0.5), (1 / 3, 0.5, 0.5), (1 / 3, 0.5, 1), (1 / 6, 1, 0):
        slope = rates(robot, t + now * dt, stage, forces, loads)
        stage, end = _advanced(state, reach * dt, slope), _advanced(end, weight * dt, slope)
    return robot.integrate(end[0], np.zeros_like(end[1])), *end[1:]


def _semi_implicit_euler(
    robot: Robot, t: float, dt: float, state: State, forces: Controller, loads: Any
) -> State:
    _, qd, aux = _advanced(state, dt, rates(robot, t, state, forces, loads))
    return robot.integrate(state[0], dt * qd), qd, aux


def _advanced(state: State, dt: float, slope: State) -> State:
    return tuple(x + dt * rate for x, rate in zip(state, slope, strict=True))
