"""The state of a marker, or of a link."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np
from numpy.typing import ArrayLike

from kinegen_runtime.errors import listing
from kinegen_runtime.mechanism import calls
from kinegen_runtime.mechanism.description import Description
from kinegen_runtime.native.arrays import as_floats, delivered
from kinegen_runtime.package.coordinates import Array


class MarkerState:
    """The quantities that a marker's type promises, in world axes unless named local.

    Asking for one that it does not promise raises `AttributeError`.
    """

    position: Array
    velocity: Array
    position_jacobian: Array
    rotation: Array
    angular_velocity: Array
    angular_velocity_local: Array
    rotation_jacobian: Array
    coordinates: Array
    coordinate_rates: Array
    coordinate_jacobian: Array
    mass_jacobian: Array

    def __init__(self, **quantities: Array) -> None:
        vars(self).update(quantities)

    def __getattr__(self, name: str) -> Array:
        raise AttributeError(f'this marker has no "{name}"; it provides {listing(vars(self))}')

    def __repr__(self) -> str:
        return f"<MarkerState: {', '.join(vars(self))}>"


def marker_state(
    robot: Description, target: int, q: ArrayLike, qd: ArrayLike, out: MarkerState | None
) -> MarkerState:
    if target < robot.link_count:
        return _link_state(robot, target, q, qd, out)
    kernel = f"marker_{target}"
    names = [output.name for output in calls.kernel(robot, kernel).description.outputs]
    if out is not None:
        given = _arrays_of(out, names)
        calls.call(robot, kernel, q, qd, out=given if len(names) > 1 else given[0])
        return out
    results = calls.call(robot, kernel, q, qd)
    return MarkerState(**dict(zip(names, results if len(names) > 1 else [results], strict=True)))


def _link_state(
    robot: Description, link: int, q: ArrayLike, qd: ArrayLike, out: MarkerState | None
) -> MarkerState:
    twist = calls.call(robot, "forward_velocity_kinematics", q, qd, target=link)
    q = np.broadcast_to(as_floats(q, "q"), (*twist.shape[:-1], robot.position_count))
    pose, J = robot.forward_kinematics(q, link), robot.jacobian(q, link)
    state = MarkerState(
        position=pose.translation,
        velocity=twist[..., 3:],
        position_jacobian=J[..., 3:, :],
        rotation=pose.rotation,
        angular_velocity=twist[..., :3],
        angular_velocity_local=np.einsum("...ji,...j->...i", pose.rotation, twist[..., :3]),
        rotation_jacobian=J[..., :3, :],
    )
    if out is None:
        return state
    delivered(tuple(vars(state).values()), _arrays_of(out, vars(state)))
    return out


def _arrays_of(out: object, names: Collection[str]) -> tuple[Array, ...]:
    if not isinstance(out, MarkerState) or vars(out).keys() != set(names):
        found = repr(out) if isinstance(out, MarkerState) else type(out).__name__
        raise TypeError(f"out must be an earlier state of this marker, not {found}")
    return tuple(getattr(out, name) for name in names)
