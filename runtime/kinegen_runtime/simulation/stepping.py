"""The equations of motion in first-order form, for the integrators of other libraries."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from kinegen_runtime.errors import SolverError, stopped
from kinegen_runtime.package.coordinates import Array

if TYPE_CHECKING:
    from kinegen_runtime import Robot

Controller: TypeAlias = Callable[[float, Array, Array], ArrayLike]
#: q, qd and aux, or their rates.
State: TypeAlias = tuple[Array, ...]


def _rates(robot: Robot, t: float, state: State, forces: Controller, loads: Any) -> State:
    q, qd, aux = state
    robot._refuse_diverged(t, state)
    given = forces(t, robot.integrate(q, np.zeros_like(qd)), qd.copy())
    efforts = robot._checked_efforts(t, given, qd)
    try:
        qdd = robot.forward_dynamics(q, qd, efforts, loads, aux=aux if robot.aux_count else None)
        aux_rates = robot.aux_rates(q, qd, loads, aux=aux) if robot.aux_count else aux
    except SolverError as error:
        raise stopped(t, error) from None
    return robot._call("position_rates", q, qd), qdd, aux_rates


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
        return np.concatenate(_rates(robot, t, state, controller, loads), axis=-1).T

    return slope
