"""MJCF's sensors, from the Jacobians of the links and the forces of the constraints' rows."""

from __future__ import annotations

from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kinegen.model.records import GROUND, Matrix
from kinegen.model.soft import sensors
from kinegen.model.soft.lengths import length
from kinegen.model.soft.sensor_layout import limits_of, sensor_layout
from kinegen.reference import rotation
from kinegen.reference.kinematics import joint_coordinates
from kinegen.reference.mechanics import Loads
from kinegen.reference.motion import MotionReference
from kinegen.reference.rotation import cross
from kinegen.reference.soft import rays
from kinegen.reference.soft.contact_sensors import contact_slots, touch
from kinegen.reference.soft.points import Placed
from kinegen.reference.soft.rows import distances, measure
from kinegen.reference.soft.sensed_state import SensedState
from kinegen.reference.soft.steps import step
from kinegen.reference.soft.wrench_sensors import wrench_reading


def sensed_step(
    reference: MotionReference, method: str, *inputs: Matrix, loads: Loads = ()
) -> tuple[Matrix, ...]:
    """As `step`, and then `sensordata`."""
    state = step(reference, method, *inputs, loads=loads)
    return *state, sensordata(reference, *inputs, loads=loads)


def sensordata(reference: MotionReference, *inputs: Matrix, loads: Loads = ()) -> Matrix:
    """From the inputs of `step`."""
    readings, parts = _Readings(reference, inputs, loads), []
    for sensor, _, unsupported in sensor_layout(reference.model._assembly, reference.scope):
        value = np.zeros(sensor.size) if unsupported else readings.of(sensor)
        parts.append(np.clip(value, *sensor.bounds))
    return np.hstack(parts)


class _Readings(SensedState):
    def of(self, sensor: sensors.Sensor) -> Any:
        links = self.scene.links
        match sensor:
            case sensors.FrameSensor():
                return self._frame(sensor)
            case sensors.Magnetometer():
                return self.frame(sensor.frame).R.T @ np.array(sensor.flux, float)
            case sensors.JointSensor():
                return self._joint(sensor)
            case sensors.LimitSensor():
                return self._limit(sensor)
            case sensors.ActuatorSensor():
                own = self.actuation
                values = {"pos": own.lengths, "vel": own.rates, "frc": own.forces}[sensor.quantity]
                return sum(values[n] for n in sensor.actuators)
            case sensors.SubtreeSensor():
                return self._subtree(sensor)
            case sensors.EnergySensor(quantity="kinetic"):
                return self.reference.kinetic_energy(self.q, self.qd)
            case sensors.EnergySensor():
                return self.reference.potential_energy(self.q)
            case sensors.Clock():
                return self.reference.time
            case sensors.WrenchSensor():
                return wrench_reading(self, sensor)
            case sensors.InsideSensor():
                zone = Placed.of(sensor.zone, links)
                return float(rays.contains(zone, self.frame(sensor.frame).p))
            case sensors.TouchSensor():
                return touch(sensor, self.dynamics.contacts, self.scene)
            case sensors.ContactSensor():
                return contact_slots(sensor, self.dynamics.contacts, self.scene)
        assert isinstance(sensor, sensors.Rangefinder)
        return self._range(sensor)

    def _range(self, sensor: sensors.Rangefinder) -> float:
        geoms = (x.geom for x in self.reference.model._assembly.of_type(sensors.Visible))
        seen = (Placed.of(x, self.scene.links) for x in geoms if x.link != sensor.frame.link)
        at = self.frame(sensor.frame)
        distance = min((rays.cast(shape, at.p, at.R[:, 2]) for shape in seen), default=np.inf)
        return distance if distance < np.inf else -1.0

    def _frame(self, sensor: sensors.FrameSensor) -> Matrix:
        quantity, own = sensor.quantity, self.frame(sensor.frame)
        if quantity == "quat":
            turn = self._quaternion(sensor.frame)
            if sensor.reference:
                turn = rotation.product(self._quaternion(sensor.reference) * (-1, -1, -1, 1), turn)
            return np.roll(turn, 1)
        other = self.frame(sensor.reference) if sensor.reference else self.scene.links[GROUND]
        if quantity.endswith("acc"):
            vector = self.acceleration(own)[quantity == "linacc"]
        else:
            vector = {
                "pos": own.p - other.p,
                "angvel": own.w - other.w,
                "linvel": own.v - other.v - cross(other.w, own.p - other.p),
                **dict(zip(("xaxis", "yaxis", "zaxis"), own.R.T, strict=True)),
            }[quantity]
        return vector @ (own if sensor.is_local else other).R

    def _quaternion(self, frame: sensors.Frame) -> Matrix:
        def factor(given: sensors.Factor) -> Matrix:
            if isinstance(given, tuple):
                return np.array(given)
            if isinstance(given, sensors.MocapRotation):
                number = list(self.reference.layout.mocap).index(given.link)
                return np.asarray(self.reference.mocap.reshape(-1, 7)[number, 3:])
            joint = self.reference.scope.joints[given]
            position = joint_coordinates(self.reference.layout, joint, self.q)[0]
            if joint.has_quaternion:
                return np.asarray(joint.xyzw(position))
            half = (position[0] - joint.neutral[0]) / 2
            return np.append(np.sin(half) * np.array(joint.axis), np.cos(half))

        own = rotation.quaternion_of(self.frame(frame).R)
        product = reduce(rotation.product, map(factor, (*frame.factors, frame.quat_xyzw)))
        return own * (-1.0 if own @ product < 0 else 1.0)

    def _joint(self, sensor: sensors.JointSensor) -> ArrayLike:
        scope = self.reference.scope
        if sensor.size > 1:
            position, J = joint_coordinates(scope.layout, scope.joints[str(sensor.joint)], self.q)
            return position / np.linalg.norm(position) if sensor.quantity == "pos" else J @ self.qd
        own, offset = length(scope, sensor.joint)
        value, J = measure(own, self.scene)
        if sensor.quantity == "actfrc":
            return float(self.actuation.efforts[J != 0].sum())
        return value + offset if sensor.quantity == "pos" else J @ self.qd

    def _limit(self, sensor: sensors.LimitSensor) -> ArrayLike:
        for limit in limits_of(sensor, self.dynamics.rows.soft):
            for distance, J in distances(limit, self.scene):
                if distance < limit.margin and sensor.quantity == "frc":
                    return next(f for block, f in self.dynamics.row_forces if block.item is limit)
                if distance < limit.margin:
                    return distance - limit.margin if sensor.quantity == "pos" else J @ self.qd
        return 0.0

    def _subtree(self, sensor: sensors.SubtreeSensor) -> Matrix:
        parts, zero = [*self.centres(sensor.link)], np.zeros(3)
        if not (mass := sum(m for m, _, _ in parts)):
            return self.scene.links[sensor.link].p if sensor.quantity == "com" else zero
        com = sum((m * c.p for m, _, c in parts), zero) / mass
        if sensor.quantity == "angmom":
            return sum((I @ c.w + m * cross(c.p - com, c.v) for m, I, c in parts), zero)
        return com if sensor.quantity == "com" else sum((m * c.v for m, _, c in parts), zero) / mass
