"""The generalized force and the energy of each connector."""

from __future__ import annotations

from collections.abc import Iterator
from functools import singledispatch
from typing import Any, NamedTuple

import numpy as np

from kinegen.model.items import connectors as records
from kinegen.model.items.cable_items import ContactCircleCable2D
from kinegen.model.items.laws import ForceLaw
from kinegen.model.records import Matrix
from kinegen.reference.frames import MovingFrame
from kinegen.reference.markers import Scene, xyz_angles


class Effect(NamedTuple):
    Q: Matrix
    energy: float
    #: The torque and force on marker 0. A tension between coordinates stands as a force along x.
    on_first: Matrix


class Contact(NamedTuple):
    """Of one segment of a cable with a circle."""

    depth: float
    penalty: float
    #: The Jacobian of the gap, and its direction from the centre.
    J: Matrix
    outward: Matrix


def actions(scene: Scene) -> list[Effect]:
    connectors = scene.model._assembly.of_type(records.Connector)
    return [action(item, *item.states(scene), scene) for item in connectors]


def separation(a: Any, b: Any) -> tuple[float, Matrix]:
    """The distance of two points or the difference of two coordinates, and its Jacobian."""
    if not isinstance(a, MovingFrame):
        return float(b.c[0] - a.c[0]), b.J[0] - a.J[0]
    length = float(np.linalg.norm(b.p - a.p))
    return length, (b.p - a.p) / (length or 1) @ (b.Jv - a.Jv)


def law_symbols(item: ForceLaw, scene: Scene) -> dict[str, float]:
    length, J = separation(*item.states(scene))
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
    (length, J), value = separation(a, b), scene.value
    stretch, speed = (
        length - value(item.reference_length),
        J @ scene.qd - value(item.velocity_offset),
    )
    tension = value(item.stiffness) * stretch + value(item.damping) * speed + value(item.force)
    return Effect(-tension * J, value(item.stiffness) * stretch**2 / 2, tension * _along(a, b))


@action.register
def _(item: records.CoordinateSpringDamper, a: Any, b: Any, scene: Scene) -> Effect:
    difference, J = separation(a, b)
    return _linear(item, np.array([difference]), J[None], _along(a, b)[None], scene)


@action.register
def _(item: records.CartesianSpringDamper, a: Any, b: Any, scene: Scene) -> Effect:
    return _linear(item, b.p - a.p, b.Jv - a.Jv, np.eye(6)[3:], scene)


@action.register
def _(item: records.TorsionalSpringDamper, a: Any, b: Any, scene: Scene) -> Effect:
    J, value = a.R[:, 2] @ (b.Jw - a.Jw), scene.value
    angle, about = xyz_angles(a.R.T @ b.R)[2], np.append(a.R[:, 2], np.zeros(3))
    if winding := scene.model._assembly.winding(item, scene.scope):
        angle = scene.unwrapped(angle, winding, winding.start_about_z(scene.scope.layout))
    Q, energy, on_first = _linear(item, np.array([angle]), J[None], about[None], scene)
    steady = value(item.torque) - value(item.damping) * value(item.velocity_offset)
    return Effect(Q - J * steady, energy, on_first + steady * about)


@action.register
def _(item: records.RigidBodySpringDamper, a: Any, b: Any, scene: Scene) -> Effect:
    pose = np.append(a.R.T @ (b.p - a.p), xyz_angles(a.R.T @ b.R))
    J = np.vstack([a.R.T @ (b.Jv - a.Jv), a.R.T @ (b.Jw - a.Jw)])
    return _linear(item, pose, J, np.kron([[0, 1], [1, 0]], a.R.T), scene)


@action.register
def _(item: ForceLaw, a: Any, b: Any, scene: Scene) -> Effect:
    known, J = law_symbols(item, scene), separation(a, b)[1]
    tension = scene.evaluate(item.tension, known)
    return Effect(-tension * J, scene.evaluate(item.potential, known), tension * _along(a, b))


@action.register
def _(item: ContactCircleCable2D, a: Any, b: Any, scene: Scene) -> Effect:
    Q, energy, on_circle = np.zeros(len(scene.qd)), 0.0, np.zeros(6)
    for depth, force, J, outward in contacts(item, scene):
        if depth > 0:
            Q += max(0.0, force) * J
            on_circle[3:5] -= max(0.0, force) * outward
            energy += scene.value(item.stiffness) * depth**2 / 2
    return Effect(Q, energy, on_circle)


def _linear(item: Any, position: Matrix, J: Matrix, wrenches: Matrix, scene: Scene) -> Effect:
    """Each entry of `position` has a row of J, and the wrench that a unit of its tension is."""
    K, B = (np.atleast_1d(scene.value(gain)) for gain in (item.stiffness, item.damping))
    K, B = (gain if gain.ndim == 2 else np.diag(gain) for gain in (K, B))
    stretch = position - scene.value(item.offset)
    tensions = K @ stretch + B @ J @ scene.qd
    return Effect(-tensions @ J, float(stretch @ K @ stretch / 2), tensions @ wrenches)


def _along(a: Any, b: Any) -> Matrix:
    """The wrench that a unit of tension between two points or two coordinates is."""
    if not isinstance(a, MovingFrame):
        return np.array([0.0, 0, 0, 1, 0, 0])
    return np.append(np.zeros(3), (b.p - a.p) / (np.linalg.norm(b.p - a.p) or 1))
