"""The equations of motion in first-order form, for efforts that a Python function gives."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from kinegen_runtime.coordinates import Array
from kinegen_runtime.errors import SolverError, row_label, stopped

if TYPE_CHECKING:
    from kinegen_runtime import Robot

Controller: TypeAlias = Callable[[float, Array, Array], ArrayLike]
#: q, qd and aux, or their rates.
State: TypeAlias = tuple[Array, ...]

_DIVERGED = 1e10


def rates(robot: Robot, t: float, state: State, forces: Controller, loads: Any) -> State:
    q, qd, aux = state
    _check_bounded(state)
    efforts = forces(t, robot.integrate(q, np.zeros_like(qd)), qd.copy())
    try:
        efforts = robot._rows("forces", efforts)
        if efforts.ndim > 1 and np.broadcast_shapes(efforts.shape, qd.shape) != qd.shape:
            raise ValueError(f"forces have shape {efforts.shape}, but qd has {qd.shape}")
    except (TypeError, ValueError) as error:
        raise type(error)(f"at t = {t:g} s, in what the function returned: {error}") from None
    try:
        qdd = robot.forward_dynamics(q, qd, efforts, loads, aux=aux if robot.aux_count else None)
        aux_rates = robot.aux_rates(q, qd, loads, aux=aux) if robot.aux_count else aux
    except SolverError as error:
        raise _Stop(error) from None
    return robot._call("position_rates", q, qd), qdd, aux_rates


class _Stop(Exception):
    """A cause and a row for `stopped`, on their way to where the time is known."""


def _check_bounded(state: State) -> None:
    for part in state:
        if not np.abs(part).max(initial=0) < _DIVERGED:
            raise _Stop(None, row_label(np.argwhere(~(np.abs(part) < _DIVERGED))[0][:-1]))


def right_hand_side(robot: Robot, forces: Any, loads: Any) -> Callable[[float, ArrayLike], Array]:
    Q, G = robot.position_count, robot.generalized_count
    if isinstance(loads, Iterator):
        loads = list(loads)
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
        try:
            return np.concatenate(rates(robot, t, state, controller, loads), axis=-1).T
        except _Stop as stop:
            raise stopped(t, *stop.args) from None

    return slope


def roll_out(
    robot: Robot, method: str, state: State, forces: Controller, t: Array, loads: Any, ends: State
) -> None:
    """As the step kernels, but asking for the efforts at every stage."""
    step = _runge_kutta if method == "rk4" else _semi_implicit_euler
    has_constraints = bool(robot.constraint_names)
    for k, (now, dt) in enumerate(zip(t.tolist(), np.diff(t).tolist(), strict=False)):
        try:
            state = step(robot, now, dt, state, forces, loads)
            _check_bounded(state)
            state = _projected(robot, state) if has_constraints else state
        except _Stop as stop:
            raise stopped(now, *stop.args) from None
        for record, part in zip(ends, state, strict=True):
            record[..., k, :] = part


def _projected(robot: Robot, state: State) -> State:
    try:
        return *robot._call("project_state", *state[:2]), state[2]
    except SolverError as error:
        raise _Stop(error) from None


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
