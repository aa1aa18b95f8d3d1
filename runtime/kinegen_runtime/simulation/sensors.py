"""What a simulation records besides the state."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kinegen_runtime.errors import SolverError, listing, row_label, suggestion
from kinegen_runtime.mechanism import calls
from kinegen_runtime.mechanism.functions import CompiledFunction
from kinegen_runtime.mechanism.mechanics import Mechanics
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.simulation.functions import RunFunction, as_sensor
from kinegen_runtime.simulation.history import History
from kinegen_runtime.simulation.samples import Excitation, Samples
from kinegen_runtime.simulation.stepper import FailedSteps, stopped

#: States read at a time, which bounds the memory for the Jacobians that come with them.
_CHUNK = 4096
#: Each quantity of a marker, and the field of `MarkerState` that it is computed from.
_OF_MARKERS = {
    "Position": "position",
    "Displacement": "position",
    "Velocity": "velocity",
    "Acceleration": "velocity",
    "AccelerationLocal": "rotation",
    "RotationMatrix": "rotation",
    "Rotation": "rotation",
    "AngularVelocity": "angular_velocity",
    "AngularVelocityLocal": "angular_velocity_local",
    "AngularAcceleration": "angular_velocity",
    "AngularAccelerationLocal": "rotation",
    "Accelerometer": "rotation",
    "Gyroscope": "angular_velocity_local",
    "ContactForce": "position",
    "ContactTorque": "position",
    "Coordinates": "coordinates",
    "Coordinates_t": "coordinate_rates",
    "Coordinates_tt": "coordinate_jacobian",
}
_OF_CONNECTORS, _OF_CONSTRAINTS = ("Force", "Torque"), ("Reaction", "Multipliers")
_ALIASES = {"coordinaterates": "Coordinates_t", "coordinateaccelerations": "Coordinates_tt"}
_ANGULAR, _LINEAR = np.s_[..., :3], np.s_[..., 3:]


@dataclass(frozen=True)
class SensorMarker:
    """Records a quantity of a marker or link in `simulate`.

    The quantities are Position, Displacement (from `neutral()`), Velocity, Acceleration,
    AccelerationLocal, RotationMatrix, Rotation (the angles of Rx Ry Rz), AngularVelocity,
    AngularVelocityLocal, AngularAcceleration, AngularAccelerationLocal, Coordinates, Coordinates_t
    and Coordinates_tt, which may also be written in snake_case. An IMU has Accelerometer, which
    is AccelerationLocal less gravity, and Gyroscope. A link has ContactForce and ContactTorque,
    about its origin: the sum of what touches its shapes, in world axes. `name` is by default
    "<target>.<quantity>".
    """

    target: str | SupportsIndex
    quantity: str
    name: str | None = None

    def __post_init__(self) -> None:
        _quantity(self, _OF_MARKERS)

    def _subject(self, robot: Mechanics) -> str:
        return calls.target(robot, self.target).name

    def _read(self, at: Samples) -> Array:
        robot, quantity = at.robot, _quantity(self, _OF_MARKERS)
        if quantity.startswith("Contact"):
            wrench = at.soft_dynamics[1][..., self._link(robot), :]
            return wrench[_LINEAR if quantity == "ContactForce" else _ANGULAR]
        state = robot.marker(self.target, at.q, at.qd)
        try:
            values: Array = getattr(state, _OF_MARKERS[quantity])
        except AttributeError as error:
            raise ValueError(f'the sensor of {quantity} on "{self.target}": {error}') from None
        if "Acceler" in quantity:
            both = robot.forward_acceleration_kinematics(at.q, at.qd, at.qdd, self.target)
            world = both[_ANGULAR if "Angular" in quantity else _LINEAR]
            if quantity == "Accelerometer":
                world = world - calls.settings(robot).part("gravity")
            is_local = _OF_MARKERS[quantity] == "rotation"
            return np.einsum("...ji,...j->...i", values, world) if is_local else world
        if quantity == "Coordinates_tt":
            return np.asarray(np.einsum("...ij,...j->...i", values, at.qdd) + self._drift(at))
        if quantity == "Displacement":
            return values - robot.marker(self.target, robot.neutral()).position
        return _xyz_angles(values) if quantity == "Rotation" else values

    def _link(self, robot: Mechanics) -> int:
        target = calls.target(robot, self.target)
        if target.name not in robot.link_names:
            hint = f' Use the link that it is on, "{target.parent}"' if target.parent else ""
            raise ValueError(f'contacts act on links, and "{target.name}" is a marker.{hint}')
        return robot.link_names.index(target.name)

    def _drift(self, at: Samples) -> Array:
        """J̇ q̇ of a coordinate marker. The kernel gives those of all, one after another."""
        robot = at.robot
        counts = {
            target.name: calls.kernel(robot, f"marker_{i}").description.outputs[0].size
            for i, target in enumerate(calls.manifest(robot).targets)
            if "rate" in target.provides
        }
        drifts: Array = calls.call(robot, "coordinate_drifts", at.q, at.qd)
        return drifts[..., _slice_of(counts, self._subject(robot))]


@dataclass(frozen=True)
class SensorObject:
    """Records a quantity of a connector, constraint or rigid contact in `simulate`, given its name.

    A connector has Force and Torque: its tension, which is what acts on its marker 0, in world
    axes. Between coordinates, Force is one number. A constraint has its parts of
    `constraint_forces`: Multipliers, and Reaction, the torque and force on its marker 1. A rigid
    contact has the Force and Torque that the ground applies, and both as Reaction: the mean over
    the step that starts there. `name` is by default "<item>.<quantity>".
    """

    item: str
    quantity: str
    name: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.item, str):
            raise TypeError(f"item must be the name that model.add returned, not {self.item!r}")
        _quantity(self, _OF_CONNECTORS + _OF_CONSTRAINTS)

    def _subject(self, robot: Mechanics) -> str:
        names = [*(item.name for item in calls.manifest(robot).items), *robot.contact_names]
        if self.item not in names:
            hint = suggestion(self.item, names)
            raise ValueError(f'there is no connector or constraint "{self.item}".{hint}')
        return self.item

    def _read(self, at: Samples) -> Array:
        manifest = calls.manifest(at.robot)
        quantity = _quantity(self, _OF_CONNECTORS + _OF_CONSTRAINTS)
        if self.item in manifest.contacts:
            return self._of_contact(at, quantity)
        (item,) = (item for item in manifest.items if item.name == self.item)
        if any(x.is_soft and x.name == item.name for x in manifest.constraints):
            raise ValueError(f'"{item.name}" is a soft equality in a step, and has no sensor')
        has_position = "position" in calls.target(at.robot, item.ends[0]).provides
        offered: tuple[str, ...] = _OF_CONSTRAINTS if item.is_constraint else _OF_CONNECTORS
        if not has_position:  # An item between coordinate markers has no wrench.
            offered = ("Multipliers",) if item.is_constraint else ("Force",)
        if quantity not in offered:
            raise ValueError(f'{item.type} "{item.name}" has no {quantity}; use {listing(offered)}')
        if quantity == "Multipliers":
            rows = {constraint.name: constraint.rows for constraint in manifest.constraints}
            return at.constraint_forces.multipliers[..., _slice_of(rows, item.name)]
        index = [x for x in manifest.items if x.is_constraint == item.is_constraint].index(item)
        if quantity == "Reaction":
            return at.constraint_forces.reactions[..., index, :]
        vector = at.connector_forces[..., index, :][_LINEAR if quantity == "Force" else _ANGULAR]
        return vector if has_position else vector[..., :1]

    def _of_contact(self, at: Samples, quantity: str) -> Array:
        parts = {"Force": _LINEAR, "Torque": _ANGULAR, "Reaction": np.s_[..., :]}
        if quantity not in parts:
            raise ValueError(f'RigidContact "{self.item}" has no {quantity}; use {listing(parts)}')
        return at.contact_step[1][..., at.robot.contact_names.index(self.item), :][parts[quantity]]


class _FileSensor(NamedTuple):
    """One of the sensors of the model's file."""

    entries: slice

    def _read(self, at: Samples) -> Array:
        return at.sensordata[..., self.entries]


class FunctionSensor(NamedTuple):
    """One of the results of a user's function."""

    function: RunFunction
    result: int

    def _read(self, at: Samples) -> Array:
        return at.results(self.function)[self.result]


#: A string names a sensor of the model's file.
Sensor: TypeAlias = SensorMarker | SensorObject | CompiledFunction | str
_Readable: TypeAlias = SensorMarker | SensorObject | _FileSensor | FunctionSensor


def _quantity(sensor: SensorMarker | SensorObject, known: Collection[str]) -> str:
    """The sensor's quantity, spelled as in `known`."""
    if not (isinstance(sensor.quantity, str) and isinstance(sensor.name, str | None)):
        raise TypeError("a sensor's quantity and name are strings")
    spellings = {name.replace("_", "").lower(): name for name in known} | _ALIASES
    if (quantity := spellings.get(sensor.quantity.replace("_", "").lower(), "")) not in known:
        raise ValueError(f'there is no quantity "{sensor.quantity}"; use {listing(known)}')
    return quantity


def _slice_of(counts: dict[str, int], name: str) -> slice:
    start = sum(list(counts.values())[: list(counts).index(name)])
    return slice(start, start + counts[name])


def _xyz_angles(R: Array) -> Array:
    """The angles for which R = Rx Ry Rz."""
    sines = -R[..., 1, 2], R[..., 0, 2], -R[..., 0, 1]
    cosines = R[..., 2, 2], np.hypot(R[..., 1, 2], R[..., 2, 2]), R[..., 0, 0]
    return np.moveaxis(np.arctan2(sines, cosines), 0, -1)


class SensorLog:
    """The readings of a run's sensors. Making it refuses a bad sensor, before any step is taken."""

    def __init__(
        self,
        robot: Mechanics,
        sensors: dict[str, _Readable],
        excitation: Excitation,
        history: History,
    ) -> None:
        self._sensors, self._history = sensors, history
        self._samples = partial(Samples, robot, excitation, history)
        self._shape = (*history.lead, len(history.t))
        # A function's loads may change in number, so each time is a call of its own.
        self._stride = 1 if callable(excitation.loads) else _CHUNK // (math.prod(history.lead) or 1)
        empty = self._read(np.empty((0, len(self._shape)), np.intp)) if self._sensors else {}
        self.values = {
            name: np.full(self._shape + x.shape[1:], np.nan, x.dtype) for name, x in empty.items()
        }

    def fill(self, failed_steps: FailedSteps | None) -> None:
        """Read the recorded states, up to the step at which each rollout failed."""
        if not self._sensors:
            return
        steps, stride = self._history.steps, max(1, self._stride)
        failed = np.full(self._history.lead, -1) if failed_steps is None else failed_steps
        for first in range(0, len(steps), stride):
            is_before = steps[first : first + stride] < failed[..., None]
            index = np.argwhere(is_before | (failed[..., None] < 0))
            index[:, -1] += first
            self._fill(index, raises=failed_steps is None)

    def _fill(self, index: NDArray[np.intp], *, raises: bool) -> None:
        """A batch fails as a whole, so bisect it to find the states that cannot be read."""
        try:
            for name, values in self._read(index).items():
                self.values[name][tuple(index.T)] = values
        except SolverError as error:
            if len(index) > 1:
                for half in np.array_split(index, 2):
                    self._fill(half, raises=raises)
            elif raises:
                *rollout, k = index[0]
                error.args = (str(error).removeprefix(row_label([0])),)
                raise stopped(self._history.t[k], error, row_label(rollout)) from None

    def _read(self, index: NDArray[np.intp]) -> dict[str, Array]:
        samples = self._samples(index)
        return {name: sensor._read(samples) for name, sensor in self._sensors.items()}


def by_name(robot: Mechanics, sensors: Iterable[Sensor]) -> dict[str, _Readable]:
    named: dict[str, _Readable] = {}
    for sensor in [sensors] if isinstance(sensors, Sensor) else sensors:
        for name, readable in _readings(robot, sensor).items():
            if name in named:
                raise ValueError(f'two sensors are named "{name}"')
            named[name] = readable
    return named


def _readings(robot: Mechanics, sensor: Sensor) -> Mapping[str, _Readable]:
    if isinstance(sensor, str):
        return {sensor: _FileSensor(robot.sensor_slices[sensor])}
    if isinstance(sensor, SensorMarker | SensorObject):
        subject = sensor._subject(robot)
        return {sensor.name or f"{subject}.{sensor.quantity}": sensor}
    if not isinstance(sensor, CompiledFunction):
        raise TypeError(
            "sensors must be SensorMarkers or SensorObjects, or names of the file's sensors, "
            f"or compiled functions, not {type(sensor).__name__}"
        )
    function, count = as_sensor(robot, sensor), len(sensor.record.results)
    names = (
        [f"{sensor.name}.{n}" for n in range(count)]
        if sensor.record.returns_tuple
        else [sensor.name]
    )
    return {name: FunctionSensor(function, n) for n, name in enumerate(names)}
