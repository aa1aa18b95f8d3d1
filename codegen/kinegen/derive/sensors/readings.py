"""Writes `sensordata`. Here too are the sensors of frames, joints and actuators."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import cycle
from typing import Any

import sympy as sp

from kinegen.derive.algebra.quaternions import Quaternion
from kinegen.derive.algebra.vectors import Vector, dot
from kinegen.derive.dynamics.energy import kinetic_energy, potential_energy
from kinegen.derive.joints.base import Values
from kinegen.derive.sensors import contacts, rangefinders, subtrees
from kinegen.derive.sensors.rays import contains
from kinegen.derive.sensors.state import SensedState
from kinegen.model.soft import sensors
from kinegen.model.soft.lengths import length
from kinegen.model.soft.scene import UNBOUNDED, BallLimit, Limit, coordinates
from kinegen.model.soft.sensor_layout import Entries, limits_of, sensor_layout
from kinegen.program.arrays import Array, scratch
from kinegen.program.operands import Scalar, constant
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, note
from kinegen.program.reductions import clipped, root
from kinegen_runtime.package.settings import POSE_SIZE


def write_sensors(state: SensedState, out: Array) -> None:
    layout = [x for x in sensor_layout(state.tree.assembly, state.tree.scope) if not x.unsupported]
    by_type: dict[type, list[Entries[Any]]] = defaultdict(list)
    out.clear()
    for entries in layout:
        by_type[type(sensor := entries.sensor)].append(entries)
        if read := _READINGS.get(type(sensor)):
            note(f"Sensor {sensor.name}.")
            out[entries.slice].write(read(state, sensor))
    sensed = contacts.SensedContacts(state)
    contacts.write_touches(sensed, by_type[sensors.TouchSensor], out)
    contacts.write_contacts(sensed, by_type[sensors.ContactSensor], out)
    subtrees.write_subtrees(state, by_type[sensors.SubtreeSensor], out)
    subtrees.write_wrenches(sensed, by_type[sensors.WrenchSensor], out)
    rangefinders.write_ranges(state, by_type[sensors.Rangefinder], out)
    note("Apply the cutoffs.")
    for entries in (x for x in layout if x.sensor.bounds != UNBOUNDED):
        own = out[entries.slice]
        own.write(clipped(value, *entries.sensor.bounds) for value in own)


def _frame(state: SensedState, sensor: sensors.FrameSensor) -> Iterable[Scalar]:
    quantity, (pose, motion) = sensor.quantity, state.frame(sensor.frame)
    if quantity == "quat":
        turn = _quaternion(state, sensor.frame)
        if sensor.reference:
            turn = _quaternion(state, sensor.reference).conjugate() * turn
        return turn.w, *turn.v
    R, position = pose.R if sensor.is_local else None, pose.p + state.world.origin
    if sensor.reference:
        other, carried = state.frame(sensor.reference)
        R, position = other.R, (pose.p - other.p).bound()
        motion -= carried.at(position)
    if quantity.endswith("acc"):
        motion = state.acceleration(sensor.frame)
    if quantity.endswith("axis"):
        vector = pose.R.column("xyz".index(quantity[0]))
    else:
        vector = {"pos": position, "lin": motion.linear, "ang": motion.angular}[quantity[:3]]
    return R.T @ vector if R else vector


def _quaternion(state: SensedState, frame: sensors.Frame) -> Quaternion:
    """From its pose, which follows run-time placements, with the sign of its factors' product."""
    product = Quaternion(Vector(), 1)
    for factor in *frame.factors, frame.quat_xyzw:
        product *= _factor(state, factor)
    own = Quaternion.of_matrix(state.pose(frame).R)
    sign = let(Select(let(dot(own, product)) < 0, -1, 1))
    return Quaternion.xyzw(sign * entry for entry in own)


def _factor(state: SensedState, factor: sensors.Factor) -> Quaternion:
    if isinstance(factor, tuple):
        return Quaternion.xyzw(factor)
    if isinstance(factor, sensors.MocapRotation):
        start = POSE_SIZE * list(state.tree.layout.mocap).index(factor.link)
        return Quaternion.xyzw(state.tree.settings.mocap[start + 3 : start + POSE_SIZE])
    joint, position = state.tree.scope.joints[factor], _joint_state(state, factor)[0]
    if joint.has_quaternion:
        entries = [*position[1:], position[0]] if joint.type == "ball" else position[-4:]
        return Quaternion.xyzw(entries)
    half = let((position[0] - joint.neutral[0]) / 2)
    return Quaternion.xyzw((*Vector(joint.axis) * let(sp.sin(half)), sp.cos(half)))


def _joint_state(state: SensedState, name: str) -> tuple[Values, Values]:
    """A joint's position and velocity, also if it is locked or a mimic."""
    layout, joint = state.tree.layout, state.tree.scope.joints[name]
    if not (drive := layout.drives.get(joint.child)):
        return [*map(constant, layout.held[joint.child])], [0] * joint.velocity_count
    q = state.q[drive.position : drive.position + joint.position_count]
    qd = state.qd[drive.velocity : drive.velocity + joint.velocity_count]
    scale, offset = constant(drive.multiplier), constant(drive.offset)
    return [let(scale * x + offset) for x in q], [let(scale * x) for x in qd]


def _magnetometer(state: SensedState, sensor: sensors.Magnetometer) -> Iterable[Scalar]:
    return state.pose(sensor.frame).R.T @ Vector(sensor.flux)


def _joint(state: SensedState, sensor: sensors.JointSensor) -> Iterable[Scalar]:
    if sensor.quantity == "actfrc":
        moved = coordinates(length(state.tree.scope, sensor.joint)[0])
        return [sum(state.actuation.efforts[k] for k in moved)]
    if sensor.size > 1:
        position, velocity = _joint_state(state, str(sensor.joint))
        return Quaternion.xyzw(position).normalized() if sensor.quantity == "pos" else velocity
    own, offset = length(state.tree.scope, sensor.joint)
    measured = state.lengths[own]
    return [measured.value + offset if sensor.quantity == "pos" else measured.rate]


def _limit(state: SensedState, sensor: sensors.LimitSensor) -> Iterable[Scalar]:
    """If both ends are within the margin, it is the lower one's."""
    value = let(0)
    for limit in limits_of(sensor, state.scene):
        residuals = [(let(x - limit.margin), rate) for x, rate in _distances(state, limit)]
        forces = state.row_forces(limit) if sensor.quantity == "frc" else [0]
        for (residual, rate), force in reversed([*zip(residuals, cycle(forces))]):
            reading = {"pos": residual, "vel": rate, "frc": force}[sensor.quantity]
            value = let(Select(residual < 0, reading, value))
    return [value]


def _distances(state: SensedState, limit: Limit | BallLimit) -> list[tuple[Scalar, Scalar]]:
    """From each end of its range, with their rates."""
    if isinstance(limit, Limit):
        measured, ends = state.lengths[limit.length], zip((1, -1), limit.range, strict=True)
        return [(sign * (measured.value - end), sign * measured.rate) for sign, end in ends]
    w, *v = state.q[limit.position : limit.position + 4]
    rotation = Quaternion(Vector(v), w).normalized().log().bound()
    angle, omega = root(rotation.dot(rotation)), Vector(state.qd[limit.velocity :][:3])
    return [(limit.angle - angle, let(-rotation.dot(omega) / Select(angle > 0, angle, 1)))]


def _actuator(state: SensedState, sensor: sensors.ActuatorSensor) -> Iterable[Scalar]:
    if sensor.quantity == "frc":
        return [sum(state.actuation.forces[n] for n in sensor.actuators)]
    measured = state.actuation.lengths[sensor.actuators[0]]
    return [measured.value if sensor.quantity == "pos" else measured.rate]


def _energy(state: SensedState, sensor: sensors.EnergySensor) -> Iterable[Scalar]:
    energy = scratch("energy", 1)
    if sensor.quantity == "kinetic":
        kinetic_energy(state.tree, state.q, state.qd, energy)
    else:
        potential_energy(state.tree, state.q, energy)
    return energy


def _inside(state: SensedState, sensor: sensors.InsideSensor) -> Iterable[Scalar]:
    point = state.pose(sensor.frame).p
    return [Select(contains(sensor.zone, state.pose(sensor.zone), point), 1, 0)]


#: The sensors that are read one by one. The others share loops and sums.
_READINGS: dict[type, Callable[[SensedState, Any], Iterable[Scalar]]] = {
    sensors.FrameSensor: _frame,
    sensors.Magnetometer: _magnetometer,
    sensors.JointSensor: _joint,
    sensors.LimitSensor: _limit,
    sensors.ActuatorSensor: _actuator,
    sensors.EnergySensor: _energy,
    sensors.InsideSensor: _inside,
    sensors.Clock: lambda state, _: state.tree.settings.time,
}
