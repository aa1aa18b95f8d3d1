"""The equations of motion as ẏ = f(t, y), for the integrators of other libraries."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import ArrayLike

from kinegen_runtime.errors import SolverError
from kinegen_runtime.mechanism import calls
from kinegen_runtime.mechanism.mechanics import Mechanics
from kinegen_runtime.native.arguments import Given, Loads
from kinegen_runtime.native.arrays import as_floats
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.simulation.functions import as_input
from kinegen_runtime.simulation.stepper import (
    Controller,
    LoadFunction,
    checked_efforts,
    checked_loads,
    refuse_diverged,
    stopped,
)
from kinegen_runtime.simulation.steps import check_controls


def right_hand_side(
    robot: Mechanics,
    forces: Controller | Given = None,
    loads: LoadFunction | Loads = None,
    *,
    controls: Controller | Given = None,
) -> Callable[[float, ArrayLike], Array]:
    """f(t, y) for `scipy.integrate.solve_ivp`, where y joins q, qd and aux.

    Everything acts that does in `simulate`. `forces`, `loads` and `controls` are constant or
    functions of (t, q, qd). Nothing corrects a drift from hard constraints.
    """
    Q, G, aux_count = robot.position_count, robot.generalized_count, robot.aux_count
    has_time = calls.manifest(robot).has_time
    forces, loads = as_input(robot, "forces", forces), as_input(robot, "loads", loads)
    if isinstance(loads, Iterator):
        loads = list(loads)
    if not callable(forces):
        forces = calls.tangents(robot, "forces", calls.or_zeros(robot, forces))
    check_controls(robot, controls)
    controls = as_input(robot, "controls", controls)
    if controls is not None and not callable(controls):
        controls = calls.rows(robot, "controls", controls, robot.control_count)

    def derivative(t: float, y: ArrayLike) -> Array:
        y = as_floats(y, "y").T
        if y.shape[-1:] != (Q + G + aux_count,):
            raise ValueError(f"y must be q, qd and aux joined: {Q} + {G} + {aux_count} entries")
        refuse_diverged(t, {"y": y})
        q, qd, aux = y[..., :Q], y[..., Q : Q + G], y[..., Q + G :]
        unit_q = robot.integrate(q, np.zeros_like(qd))
        given = forces(t, unit_q.copy(), qd.copy()) if callable(forces) else forces
        efforts, acting = checked_efforts(t, given, qd.shape), loads
        if callable(acting):
            acting = checked_loads(t, acting(t, unit_q, qd.copy()), robot, qd.shape[:-1])
        inputs = controls
        if callable(inputs):
            shape = (*qd.shape[:-1], robot.control_count)
            inputs = checked_efforts(t, inputs(t, unit_q.copy(), qd.copy()), shape, "controls")
        now = calls.for_call(robot, aux if aux_count else None, t if has_time else 0)
        try:
            qdd = now.accelerations(q, qd, efforts, inputs, acting)
            aux_rates = now.aux_rates(q, qd, acting, controls=inputs) if aux_count else aux
        except SolverError as error:
            raise stopped(t, error) from None
        q_rates = calls.call(robot, "position_rates", q, qd)
        return np.concatenate([q_rates, qdd, aux_rates], axis=-1).T

    return derivative
