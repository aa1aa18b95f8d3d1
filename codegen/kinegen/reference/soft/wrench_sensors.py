"""Sensors of force and torque: the Newton-Euler equations, summed over a subtree."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from kinegen.model.items.tendon_lengths import LinkState, length_and_jacobian
from kinegen.model.items.tendons import Tendon, TendonPath
from kinegen.model.records import Ground, Matrix
from kinegen.model.soft import sensors
from kinegen.model.soft.joint_items import JointSpringDamper
from kinegen.model.soft.scene import Friction, Length, Limit
from kinegen.model.soft.sensor_layout import subtree
from kinegen.reference import rotation
from kinegen.reference.connectors import spring_state
from kinegen.reference.rotation import cross
from kinegen.reference.soft.rows import measure
from kinegen.reference.soft.sensed_state import SensedState
from kinegen_runtime.package.abi import LoadKind

#: A link, a point, and the torque about that point and the force.
Wrench = tuple[str | Ground, Matrix, Matrix, Matrix]


def wrench_reading(state: SensedState, sensor: sensors.WrenchSensor) -> Matrix:
    at, inside = state.frame(sensor.frame), subtree(state.reference.scope, sensor.frame.link)
    terms = [(p, -torque, -f) for link, p, torque, f in _external(state) if link in inside]
    terms += ((at.p, -x[:3], -x[3:]) for x in _tendons(state, inside, at.p))
    for m, I, c in state.centres(sensor.frame.link):
        alpha, a = state.acceleration(c)
        terms.append((c.p, I @ alpha + cross(c.w, I @ c.w), m * a))
    if sensor.quantity == "force":
        return np.asarray(sum(force for _, _, force in terms) @ at.R)
    return np.asarray(sum(torque + cross(p - at.p, force) for p, torque, force in terms) @ at.R)


def _external(state: SensedState) -> list[Wrench]:
    found = [*_loads(state), *_welds(state)]
    for pair, x, wrench in state.dynamics.contacts:
        for geom, sign in (pair.first, -1), (pair.second, 1):
            found.append((geom.link, x.point, sign * wrench[:3], sign * wrench[3:]))
    return found


def _loads(state: SensedState) -> Iterator[Wrench]:
    reference = state.reference
    for target, _, kind, *vectors in (load._record() for load in state.dynamics.loads):
        marker = reference.model._assembly.markers.get(target)
        link: Any = marker.anchor(reference.scope) if marker else target
        torque, force, point = map(np.array, vectors)
        if kind == LoadKind.MASS:
            own = reference.links[link]
            yield link, state.scene.links[link].carrying(own.com).p, 0 * force, own.mass * force
        elif kind != LoadKind.COORDINATE:
            at = state.scene[target]
            R = {LoadKind.BODY_FIXED: at.R, LoadKind.RESISTING: -at.R}.get(kind, np.eye(3))
            yield link, at.p + at.R @ point, R @ torque, R @ force


def _welds(state: SensedState) -> Iterator[Wrench]:
    """The torque is the transpose of ∂(scale · vec e)/∂ω, times the forces of those rows."""
    for weld in state.dynamics.rows.soft.welds:
        f = next(f for block, f in state.dynamics.row_forces if block.item is weld)
        ends = zip(weld.links, weld.placements, strict=True)
        a, b = (state.scene.links[link].carrying(at.xyz, at.rotation) for link, at in ends)
        e, torque = rotation.quaternion_of(b.R.T @ a.R), np.zeros(3)
        if weld.torque_scale is not None:
            torque = weld.torque_scale / 2 * b.R @ (e[3] * f[3:] + cross(e[:3], f[3:]))
        yield weld.links[0], a.p, torque, f[:3]
        yield weld.links[1], b.p, -torque, -f[:3]


def _tendons(state: SensedState, inside: set[str | Ground], point: Matrix) -> Iterator[Matrix]:
    """f ∂l/∂v for each force f along a spatial tendon, and the subtree's velocity v at a point."""

    def moved(link: str | Ground) -> LinkState:
        frame, J = state.scene.links[link], np.eye(6)
        J[3:, :3] = rotation.skew(point - frame.p)
        return LinkState(frame.R, frame.p, J * (link in inside))

    for length, force in _forces_along_lengths(state):
        if isinstance(length, TendonPath):
            yield force * length_and_jacobian(length, moved)[1]


def _forces_along_lengths(state: SensedState) -> Iterator[tuple[Length, float]]:
    scene, soft = state.scene, state.dynamics.rows.soft
    yield from zip((x.length for x in soft.actuators), state.actuation.forces, strict=True)
    for spring in state.reference.model._assembly.of_type(JointSpringDamper):
        if isinstance(spring.joint, Tendon):
            yield spring.joint.compiled(scene.scope), -spring_state(spring, scene)[2].item()
    for block, f in state.dynamics.row_forces if soft.has_soft_constraints else ():
        if isinstance(block.item, Friction | Limit):
            sign = np.sign(block.J[0] @ measure(block.item.length, scene)[1])
            yield block.item.length, sign * f.item()
