"""MJCF's sensors, from the Jacobians of the links and the forces of the constraints' rows."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property, reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kinegen.model.records import GROUND, Ground, Matrix
from kinegen.model.soft import sensors
from kinegen.model.soft.lengths import length
from kinegen.model.soft.sensor_layout import limits_of, sensor_layout, subtree
from kinegen.reference import rotation
from kinegen.reference.frames import MovingFrame
from kinegen.reference.kinematics import joint_coordinates
from kinegen.reference.mechanics import Loads
from kinegen.reference.motion import MotionReference
from kinegen.reference.rotation import cross
from kinegen.reference.soft import rays
from kinegen.reference.soft.contact_sensors import contact_slots, touch
from kinegen.reference.soft.drives import Actuation
from kinegen.reference.soft.points import Placed
from kinegen.reference.soft.rows import distances, measure
from kinegen.reference.soft.steps import SoftDynamics, accelerations, step
from kinegen_runtime.package.abi import LoadKind

#: A link, a point, and the torque about that point and the force.
Wrench = tuple[str | Ground, Matrix, Matrix, Matrix]


def sensed_step(
    reference: MotionReference, method: str, *inputs: Matrix, loads: Loads = ()
) -> tuple[Matrix, ...]:
    """As `step`, and then `sensordata`."""
    return *step(reference, method, *inputs, loads=loads), sensordata(
        reference, *inputs, loads=loads
    )


def sensordata(reference: MotionReference, *inputs: Matrix, loads: Loads = ()) -> Matrix:
    """From the inputs of `step`."""
    readings, parts = _Readings(reference, inputs, loads), []
    for sensor, _, unsupported in sensor_layout(reference.model._assembly, reference.scope):
        value = np.zeros(sensor.size) if unsupported else readings.of(sensor)
        parts.append(np.clip(value, *sensor.bounds))
    return np.hstack(parts)


class _Readings:
    def __init__(
        self, reference: MotionReference, inputs: tuple[Matrix, ...], loads: Loads
    ) -> None:
        q, qd, forces, controls, dt = inputs
        self.reference, self.q, self.qd, self.state = reference, q, qd, reference.scene(q, qd)
        self.dynamics = SoftDynamics(reference, q, qd, forces, controls, dt.item(), loads)
        self._inputs = inputs

    @cached_property
    def qdd(self) -> Matrix:
        if self.dynamics.rows.soft.has_soft_constraints:
            return self.dynamics.solution[0]
        return accelerations(self.reference, *self._inputs, loads=self.dynamics.loads)

    @cached_property
    def actuation(self) -> Actuation:
        return Actuation(self.reference, self.q, self.qd, self.dynamics.controls, self.dynamics.dt)

    def of(self, sensor: sensors.Sensor) -> ArrayLike:
        links = self.state.links
        match sensor:
            case sensors.FrameSensor():
                return self._frame(sensor)
            case sensors.Magnetometer():
                return np.array(sensor.flux) @ self.frame(sensor.frame).R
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
            case sensors.WrenchSensor():
                return self._wrench(sensor)
            case sensors.InsideSensor():
                return float(
                    rays.contains(Placed.of(sensor.zone, links), self.frame(sensor.frame).p)
                )
            case sensors.TouchSensor():
                return touch(sensor, self.dynamics.contacts, self.state)
            case sensors.ContactSensor():
                return contact_slots(sensor, self.dynamics.contacts, self.state)
        assert isinstance(sensor, sensors.Rangefinder)
        at, items = (
            self.frame(sensor.frame),
            self.reference.model._assembly.of_type(sensors.Visible),
        )
        seen = (Placed.of(x.geom, links) for x in items if x.geom.link != sensor.frame.link)
        distance = min((rays.cast(shape, at.p, at.R[:, 2]) for shape in seen), default=np.inf)
        return distance if distance < np.inf else -1.0

    def frame(self, frame: sensors.Frame) -> MovingFrame:
        return self.state.links[frame.link].carrying(frame.xyz, frame.placement.rotation)

    def acceleration(self, frame: MovingFrame) -> list[Matrix]:
        """The angular one, and that of the origin less gravity."""
        return np.split(
            frame.J @ self.qdd + frame.J_dot @ self.qd - np.r_[0, 0, 0, self.reference.g], 2
        )

    def _frame(self, sensor: sensors.FrameSensor) -> Matrix:
        quantity, own = sensor.quantity, self.frame(sensor.frame)
        if quantity == "quat":
            turn = self._quaternion(sensor.frame)
            if sensor.reference:
                turn = rotation.product(self._quaternion(sensor.reference) * (-1, -1, -1, 1), turn)
            return np.roll(turn, 1)
        other = self.frame(sensor.reference) if sensor.reference else self.state.links[GROUND]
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
        def factor(given: Any) -> Matrix:
            if not isinstance(given, str):
                return np.array(given)
            joint = self.reference.scope.joints[given]
            position = joint_coordinates(self.reference.layout, joint, self.q)[0]
            if joint.has_quaternion:
                return joint.xyzw(position)
            half = (position[0] - joint.neutral[0]) / 2
            return np.append(np.sin(half) * np.array(joint.axis), np.cos(half))

        own = rotation.quaternion_of(self.frame(frame).R)
        return -own if own @ reduce(rotation.product, map(factor, frame.factors)) < 0 else own

    def _joint(self, sensor: sensors.JointSensor) -> ArrayLike:
        scope = self.reference.scope
        if sensor.size > 1:
            position, J = joint_coordinates(scope.layout, scope.joints[str(sensor.joint)], self.q)
            return position / np.linalg.norm(position) if sensor.quantity == "pos" else J @ self.qd
        own, offset = length(scope, sensor.joint)
        value, J = measure(own, self.state)
        if sensor.quantity == "actfrc":
            return float(self.actuation.efforts[J != 0].sum())
        return value + offset if sensor.quantity == "pos" else J @ self.qd

    def _limit(self, sensor: sensors.LimitSensor) -> ArrayLike:
        for limit in limits_of(sensor, self.dynamics.rows.soft):
            for distance, J in distances(limit, self.state):
                if distance < limit.margin and sensor.quantity == "frc":
                    return next(f for block, f in self.dynamics.row_forces if block.item is limit)
                if distance < limit.margin:
                    return distance - limit.margin if sensor.quantity == "pos" else J @ self.qd
        return 0.0

    def _centres(self, root: str | Ground) -> Iterator[tuple[float, Matrix, MovingFrame]]:
        """Each link of a subtree: its mass, its inertia in world axes, and its centre."""
        inside = subtree(self.reference.scope, root)
        for link in (link for name, link in self.reference.links.items() if name in inside):
            centre = self.state.links[link.name].carrying(link.com)
            yield link.mass, centre.R @ link.inertia @ centre.R.T, centre

    def _subtree(self, sensor: sensors.SubtreeSensor) -> Matrix:
        parts, zero = [*self._centres(sensor.link)], np.zeros(3)
        if not (mass := sum(m for m, _, _ in parts)):
            return self.state.links[sensor.link].p if sensor.quantity == "com" else zero
        com = sum((m * c.p for m, _, c in parts), zero) / mass
        if sensor.quantity == "angmom":
            return sum((I @ c.w + m * cross(c.p - com, c.v) for m, I, c in parts), zero)
        return com if sensor.quantity == "com" else sum((m * c.v for m, _, c in parts), zero) / mass

    def _wrench(self, sensor: sensors.WrenchSensor) -> Matrix:
        at, inside = self.frame(sensor.frame), subtree(self.reference.scope, sensor.frame.link)
        terms = [(p, -torque, -f) for link, p, torque, f in self._external if link in inside]
        for m, I, c in self._centres(sensor.frame.link):
            alpha, a = self.acceleration(c)
            terms.append((c.p, I @ alpha + cross(c.w, I @ c.w), m * a))
        if sensor.quantity == "force":
            return np.asarray(sum(force for _, _, force in terms) @ at.R)
        return np.asarray(sum(torque + cross(p - at.p, force) for p, torque, force in terms) @ at.R)

    @cached_property
    def _external(self) -> list[Wrench]:
        found = [*self._loads(), *self._welds()]
        for pair, x, wrench in self.dynamics.contacts:
            for geom, sign in (pair.first, -1), (pair.second, 1):
                found.append((geom.link, x.point, sign * wrench[:3], sign * wrench[3:]))
        return found

    def _loads(self) -> Iterator[Wrench]:
        reference = self.reference
        for target, _, kind, *vectors in (load._record() for load in self.dynamics.loads):
            marker = reference.model._assembly.markers.get(target)
            link: Any = marker.anchor(reference.scope) if marker else target
            torque, force, point = map(np.array, vectors)
            if kind == LoadKind.MASS:
                own = reference.links[link]
                yield link, self.state.links[link].carrying(own.com).p, 0 * force, own.mass * force
            elif kind != LoadKind.COORDINATE:
                at = self.state[target]
                R = {LoadKind.BODY_FIXED: at.R, LoadKind.RESISTING: -at.R}.get(kind, np.eye(3))
                yield link, at.p + at.R @ point, R @ torque, R @ force

    def _welds(self) -> Iterator[Wrench]:
        """The torque is the transpose of ∂(scale · vec e)/∂ω, times the forces of those rows."""
        for weld in self.dynamics.rows.soft.welds:
            f = next(f for block, f in self.dynamics.row_forces if block.item is weld)
            ends = zip(weld.links, weld.placements, strict=True)
            a, b = (self.state.links[link].carrying(at.xyz, at.rotation) for link, at in ends)
            e, torque = rotation.quaternion_of(b.R.T @ a.R), np.zeros(3)
            if weld.torque_scale is not None:
                torque = weld.torque_scale / 2 * b.R @ (e[3] * f[3:] + cross(e[:3], f[3:]))
            yield weld.links[0], a.p, torque, f[:3]
            yield weld.links[1], b.p, -torque, -f[:3]
