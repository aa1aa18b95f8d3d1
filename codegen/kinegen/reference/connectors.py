"""The generalized force and the energy of connectors, joint springs and gravity compensation."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import singledispatch
from typing import Any, NamedTuple

import numpy as np

from kinegen.model.formulas import TIME
from kinegen.model.items import connectors as records
from kinegen.model.items.cable_items import ContactCircleCable2D
from kinegen.model.items.laws import ForceLaw
from kinegen.model.items.tendons import Tendon
from kinegen.model.records import Link, Matrix
from kinegen.model.soft.item import Joints, coefficients
from kinegen.model.soft.joint_items import JointSpringDamper
from kinegen.model.soft.lengths import axis_lengths
from kinegen.model.soft.model_items import GravityCompensation
from kinegen.reference.formulas import integral
from kinegen.reference.frames import MovingFrame
from kinegen.reference.kinematics import displacement, joint_coordinates
from kinegen.reference.markers import Scene


class Effect(NamedTuple):
    Q: Matrix
    energy: Callable[[], float]
    #: The torque and force on marker 0. A tension between coordinates stands as a force along x.
    on_first: Matrix = np.zeros(6)


class Contact(NamedTuple):
    """Of one segment of a cable with a circle."""

    depth: float
    penalty: float
    #: The Jacobian of the gap, and its direction from the centre.
    J: Matrix
    outward: Matrix


def actions(scene: Scene) -> list[Effect]:
    connectors = scene.model._assembly.of_type(records.Connector)
    at = scene.with_turns
    return [action(x, at(x.ends[0]), at(x.ends[1]), scene) for x in connectors]


def spring_state(item: JointSpringDamper, scene: Scene) -> tuple[Matrix, Matrix, Matrix]:
    """Its Jacobian, its stretch and its tension."""
    (length, J), rest = joint_length(item.joint, scene), np.array(item.rest_in(scene.scope))
    if len(length) > 1:
        stretch = displacement(scene.scope.joints[str(item.joint)], rest, length)
    else:
        stretch = length - np.clip(length, rest[0], rest[1])
    k, damping = scene.value((item.stiffness, item.damping))
    elastic, viscous = k * stretch, damping * J @ scene.qd
    if item.cord_length:
        viscous = viscous * cord_fraction(elastic.item(), viscous.item())
        elastic = np.maximum(elastic, 0)
    return J, stretch, elastic + viscous


def joint_forces(scene: Scene, links: Mapping[str, Link], g: Matrix) -> list[Effect]:
    def of_spring(item: JointSpringDamper) -> Effect:
        (J, stretch, tension), k = spring_state(item, scene), scene.value(item.stiffness)
        can_move = bool(axis_lengths(scene.scope, item.joint))
        return Effect(-J.T @ tension, lambda: can_move * k * stretch @ stretch / 2)

    def of_compensation(item: GravityCompensation) -> Effect:
        link = links[item.body]
        centre, lift = scene[item.body].carrying(link.com), -item.fraction * link.mass * g
        return Effect(lift @ centre.Jv, lambda: -lift @ centre.p)

    items = scene.model._assembly.of_type
    springs = map(of_spring, items(JointSpringDamper))
    return [*springs, *map(of_compensation, items(GravityCompensation))]


def cord_fraction(elastic: float, viscous: float) -> float:
    """The fraction of a cord's damping force that acts. Its cube is that of the force's slope."""
    if elastic <= 0:
        return 0.0
    return float(np.cos(np.arctan2(viscous, 2 * elastic if viscous > 0 else elastic)))


def joint_length(joints: Joints, scene: Scene) -> tuple[Matrix, Matrix]:
    """The position of a joint or tendon, and the matrix that takes qd to its velocity."""
    if isinstance(joints, Tendon):
        measured = scene.length(joints.compiled(scene.scope))
        return measured.c, measured.J
    length: Any = 0.0
    J: Any = 0.0
    for name, coefficient in coefficients(joints):
        position, rates = joint_coordinates(scene.scope.layout, scene.scope.joints[name], scene.q)
        length, J = length + coefficient * position, J + coefficient * rates
    return length, J


def separation(a: Any, b: Any) -> tuple[float, Matrix]:
    """The distance of two points or the difference of two coordinates, and its Jacobian."""
    if not isinstance(a, MovingFrame):
        return float(b.c[0] - a.c[0]), b.J[0] - a.J[0]
    length = float(np.linalg.norm(b.p - a.p))
    return length, (b.p - a.p) / (length or 1) @ (b.Jv - a.Jv)


def law_symbols(item: ForceLaw, scene: Scene) -> dict[str, float]:
    length, J = separation(*map(scene.with_turns, item.ends))
    return scene.symbols(item.inputs) | {"length": length, "rate": float(J @ scene.qd)}


def contacts(item: ContactCircleCable2D, scene: Scene) -> Iterator[Contact]:
    (a, b), (k, damping) = item.states(scene), scene.value((item.stiffness, item.damping))
    corners = b.c.reshape(-1, 2) - a.p[:2]
    jacobians = b.J.reshape(len(corners), 2, -1) - a.Jv[:2]
    for i, chord in enumerate(np.diff(corners, axis=0)):
        share = np.clip(-corners[i] @ chord / (chord @ chord), 0, 1)
        nearest = corners[i] + share * chord
        distance = float(np.linalg.norm(nearest))
        outward = nearest / (distance or 1)
        J = outward @ ((1 - share) * jacobians[i] + share * jacobians[i + 1])
        depth = scene.value(item.radius) - distance
        sinking = scene.rate(item.radius) - J @ scene.qd
        yield Contact(depth, k * depth + damping * sinking, J, outward)


@singledispatch
def action(item: records.Connector, a: Any, b: Any, scene: Scene) -> Effect:
    raise TypeError(item)


@action.register
def _(item: records.SpringDamper, a: Any, b: Any, scene: Scene) -> Effect:
    k, damping, rest, speed, force = scene.value(
        (item.stiffness, item.damping, item.reference_length, item.velocity_offset, item.force)
    )
    length = separation(a, b)[0]
    Q, on_first = _pull(
        a, b, scene, lambda rate: k * (length - rest) + damping * (rate - speed) + force
    )
    return Effect(Q, lambda: k * (length - rest) ** 2 / 2, on_first)


@action.register
def _(item: records.CoordinateSpringDamper, a: Any, b: Any, scene: Scene) -> Effect:
    difference, J = separation(a, b)
    return _linear(item, np.array([difference]), J[None], np.eye(6)[3:4], scene)


@action.register
def _(item: records.CartesianSpringDamper, a: Any, b: Any, scene: Scene) -> Effect:
    return _linear(item, b.p - a.p, b.Jv - a.Jv, np.eye(6)[3:], scene)


@action.register
def _(item: records.TorsionalSpringDamper, a: Any, b: Any, scene: Scene) -> Effect:
    J, value = a.R[:, 2] @ (b.Jw - a.Jw), scene.value
    angle, about = _angles(item, a, b, scene)[2], np.append(a.R[:, 2], np.zeros(3))
    Q, energy, on_first = _linear(item, np.array([angle]), J[None], about[None], scene)
    steady = value(item.torque) - value(item.damping) * value(item.velocity_offset)
    return Effect(Q - J * steady, energy, on_first + steady * about)


@action.register
def _(item: records.RigidBodySpringDamper, a: Any, b: Any, scene: Scene) -> Effect:
    pose = np.append(a.R.T @ (b.p - a.p), _angles(item, a, b, scene))
    J = np.vstack([a.R.T @ (b.Jv - a.Jv), a.R.T @ (b.Jw - a.Jw)])
    return _linear(item, pose, J, np.kron([[0, 1], [1, 0]], a.R.T), scene)


@action.register
def _(item: ForceLaw, a: Any, b: Any, scene: Scene) -> Effect:
    known = law_symbols(item, scene)

    def energy() -> float:
        if item.energy is not None:
            return scene.evaluate(item.energy, known)
        start = np.copysign(item.is_singular_at_zero, known["length"])
        return integral(item.elastic, "length", start, {TIME: scene.time} | known, scene.parameters)

    def tension(rate: float) -> float:
        """At zero, a distance is approached from above."""
        length = known["length"] or 1e-100 * isinstance(a, MovingFrame)
        return scene.evaluate(item.tension, known | {"length": length, "rate": rate})

    Q, on_first = _pull(a, b, scene, tension)
    return Effect(Q, energy, on_first)


@action.register
def _(item: ContactCircleCable2D, a: Any, b: Any, scene: Scene) -> Effect:
    Q, energy, on_circle = np.zeros(len(scene.qd)), 0.0, np.zeros(6)
    for depth, force, J, outward in contacts(item, scene):
        if depth > 0:
            Q += max(0.0, force) * J
            on_circle[3:5] -= max(0.0, force) * outward
            energy += scene.value(item.stiffness) * depth**2 / 2
    return Effect(Q, lambda: energy, on_circle)


def _linear(item: Any, position: Matrix, J: Matrix, wrenches: Matrix, scene: Scene) -> Effect:
    """Tensions K (position - offset) + B J qd. `wrenches` maps them to the wrench on marker 0."""
    K, B = (np.atleast_1d(scene.value(gain)) for gain in (item.stiffness, item.damping))
    K, B = (gain if gain.ndim == 2 else np.diag(gain) for gain in (K, B))
    stretch = position - scene.value(item.offset)
    tensions = K @ stretch + B @ J @ scene.qd
    return Effect(-tensions @ J, lambda: float(stretch @ K @ stretch / 2), tensions @ wrenches)


def _angles(item: records.Connector, a: Any, b: Any, scene: Scene) -> Matrix:
    return scene.angles(a.R.T @ b.R, scene.model._assembly.winding(item, scene.scope))


def _pull(a: Any, b: Any, scene: Scene, tension: Callable[[float], float]) -> tuple[Matrix, Matrix]:
    """Q and the wrench on marker 0, for a tension that is given by the rate of the length."""
    length, J = separation(a, b)
    rate = float(J @ scene.qd)
    if not isinstance(a, MovingFrame):
        T = tension(rate)
        return -T * J, T * np.eye(6)[3]
    if length:
        f = tension(rate) * (b.p - a.p) / length
    else:  # The mean of the forces just before and just after the points pass through each other.
        speed = float(np.linalg.norm(dv := (b.Jv - a.Jv) @ scene.qd))
        f = (tension(speed) - tension(-speed)) / 2 * dv / speed if speed else np.zeros(3)
    return -f @ (b.Jv - a.Jv), np.append(np.zeros(3), f)
