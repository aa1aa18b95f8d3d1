"""What markers and sensors read."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from kinegen_runtime.errors import listing
from kinegen_runtime.package.coordinates import Array

if TYPE_CHECKING:
    from kinegen_runtime import Robot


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
    robot: Robot, target: int, q: ArrayLike, qd: ArrayLike, out: MarkerState | None
) -> MarkerState:
    if target < robot.link_count:
        return _link_state(robot, target, q, qd, out)
    kernel = f"marker_{target}"
    names = robot._output_names(kernel)
    if out is not None:
        given = _arrays_of(out, names)
        robot._call(kernel, q, qd, out=given if len(names) > 1 else given[0])
        return out
    results = robot._call(kernel, q, qd)
    return MarkerState(**dict(zip(names, results if len(names) > 1 else [results], strict=True)))


def _link_state(
    robot: Robot, link: int, q: ArrayLike, qd: ArrayLike, out: MarkerState | None
) -> MarkerState:
    twist = robot.forward_velocity_kinematics(q, qd, link)
    q = np.broadcast_to(np.asarray(q, dtype=float), (*twist.shape[:-1], robot.position_count))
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
    robot._deliver(tuple(vars(state).values()), _arrays_of(out, vars(state)))
    return out


def _arrays_of(out: object, names: Collection[str]) -> tuple[Array, ...]:
    if not isinstance(out, MarkerState) or vars(out).keys() != set(names):
        found = repr(out) if isinstance(out, MarkerState) else type(out).__name__
        raise TypeError(f"out must be an earlier state of this marker, not {found}")
    return tuple(getattr(out, name) for name in names)


#: Each quantity, and the part of a marker's state that it comes from.
_QUANTITIES = {
    "Position": "position",
    "Displacement": "position",
    "Velocity": "velocity",
    "RotationMatrix": "rotation",
    "Rotation": "rotation",
    "AngularVelocity": "angular_velocity",
    "AngularVelocityLocal": "angular_velocity_local",
    "Coordinates": "coordinates",
    "Coordinates_t": "coordinate_rates",
}
_SPELLINGS = {name.replace("_", "").lower(): name for name in _QUANTITIES} | {
    "coordinaterates": "Coordinates_t"
}
#: States read at a time, which bounds the memory for the Jacobians that come with them.
_PORTION = 4096


@dataclass(frozen=True)
class SensorMarker:
    """Records a quantity of a marker or link in `simulate`.

    The quantities are Position, Displacement (from `neutral()`), Velocity, RotationMatrix, Rotation
    (the angles of Rx Ry Rz), AngularVelocity, AngularVelocityLocal, Coordinates and Coordinates_t,
    which may also be written in snake_case. `name` is by default "<target>.<quantity>".
    """

    target: str | SupportsIndex
    quantity: str
    name: str | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.quantity, str) and isinstance(self.name, str | None)):
            raise TypeError("a sensor's quantity and name are strings")
        if self.quantity.replace("_", "").lower() not in _SPELLINGS:
            raise ValueError(f'there is no quantity "{self.quantity}"; use {listing(_QUANTITIES)}')

    def _read(self, robot: Robot, q: Array, qd: Array, aux: Array) -> Array:
        """For states with time before their last axis."""
        quantity = _SPELLINGS[self.quantity.replace("_", "").lower()]
        length, parts = max(1, _PORTION // max(1, q[..., 0, :1].size)), []
        for start in range(0, q.shape[-2], length):
            now = np.s_[..., start : start + length, :]
            state = robot.marker(self.target, q[now], qd[now], aux=aux[now])
            try:
                parts.append(np.array(getattr(state, _QUANTITIES[quantity])))
            except AttributeError as error:
                raise ValueError(f'the sensor of {quantity} on "{self.target}": {error}') from None
        values: Array = np.concatenate(parts, axis=q.ndim - 2)
        if quantity == "Displacement":
            return values - robot.marker(self.target, robot.neutral()).position
        return _xyz_angles(values) if quantity == "Rotation" else values


def _xyz_angles(R: Array) -> Array:
    sines = -R[..., 1, 2], R[..., 0, 2], -R[..., 0, 1]
    cosines = R[..., 2, 2], np.hypot(R[..., 1, 2], R[..., 2, 2]), R[..., 0, 0]
    return np.moveaxis(np.arctan2(sines, cosines), 0, -1)
