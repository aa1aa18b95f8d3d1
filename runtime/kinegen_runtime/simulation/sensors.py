"""What a simulation records besides the state."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import SupportsIndex

import numpy as np

from kinegen_runtime.errors import listing
from kinegen_runtime.mechanism import calls
from kinegen_runtime.mechanism.mechanics import Mechanics
from kinegen_runtime.package.coordinates import Array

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

    def _read(self, robot: Mechanics, q: Array, qd: Array, aux: Array) -> Array:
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


def by_name(robot: Mechanics, sensors: Iterable[SensorMarker]) -> dict[str, SensorMarker]:
    named: dict[str, SensorMarker] = {}
    for sensor in [sensors] if isinstance(sensors, SensorMarker) else sensors:
        if not isinstance(sensor, SensorMarker):
            raise TypeError(f"sensors must be SensorMarkers, not {type(sensor).__name__}")
        name = sensor.name or f"{calls.target(robot, sensor.target).name}.{sensor.quantity}"
        if name in named:
            raise ValueError(f'two sensors are named "{name}"')
        named[name] = sensor
    return named


def readings(
    robot: Mechanics, sensors: dict[str, SensorMarker], history: dict[str, Array]
) -> dict[str, Array]:
    return {name: s._read(calls.over_time(robot), **history) for name, s in sensors.items()}
