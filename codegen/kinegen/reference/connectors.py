"""The generalized force and the energy of each connector."""

from __future__ import annotations

from collections.abc import Iterator
from functools import singledispatch
from typing import Any

import numpy as np

from kinegen.model.items import connectors as records
from kinegen.model.items.cable_items import ContactCircleCable2D
from kinegen.model.items.laws import ForceLaw
from kinegen.model.records import Matrix
from kinegen.reference.frames import MovingFrame
from kinegen.reference.markers import Scene, xyz_angles

#: A generalized force, and the energy that is stored.
ForceAndEnergy = tuple[Matrix, float]


def actions(scene: Scene) -> list[ForceAndEnergy]:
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


def contacts(item: ContactCircleCable2D, scene: Scene) -> Iterator[tuple[float, float, Matrix]]:
    """For each segment: how deep it is in the circle, the penalty force, and the gap's Jacobian."""
    (a, b), (k, damping) = item.states(scene), scene.value((item.stiffness, item.damping))
    corners = b.c.reshape(-1, 2) - a.p[:2]
    jacobians = b.J.reshape(len(corners), 2, -1) - a.Jv[:2]
    for i, chord in enumerate(np.diff(corners, axis=0)):
        share = np.clip(-corners[i] @ chord / (chord @ chord), 0, 1)
        nearest = corners[i] + share * chord
        distance = float(np.linalg.norm(nearest))
        J = nearest / (distance or 1) @ ((1 - share) * jacobians[i] + share * jacobians[i + 1])
        depth = scene.value(item.radius) - distance
        yield depth, k * depth + damping * (scene.rate(item.radius) - J @ scene.qd), J


@singledispatch
def action(item: records.Connector, a: Any, b: Any, scene: Scene) -> ForceAndEnergy:
    raise TypeError(item)


@action.register
def _(item: records.SpringDamper, a: Any, b: Any, scene: Scene) -> ForceAndEnergy:
    (length, J), value = separation(a, b), scene.value
    stretch, speed = (
        length - value(item.reference_length),
        J @ scene.qd - value(item.velocity_offset),
    )
    tension = value(item.stiffness) * stretch + value(item.damping) * speed + value(item.force)
    return -tension * J, value(item.stiffness) * stretch**2 / 2


@action.register
def _(item: records.CoordinateSpringDamper, a: Any, b: Any, scene: Scene) -> ForceAndEnergy:
    difference, J = separation(a, b)
    return _linear(item, np.array([difference]), J[None], scene)


@action.register
def _(item: records.CartesianSpringDamper, a: Any, b: Any, scene: Scene) -> ForceAndEnergy:
    return _linear(item, b.p - a.p, b.Jv - a.Jv, scene)


@action.register
def _(item: records.TorsionalSpringDamper, a: Any, b: Any, scene: Scene) -> ForceAndEnergy:
    J, value = a.R[:, 2] @ (b.Jw - a.Jw), scene.value
    Q, energy = _linear(item, xyz_angles(a.R.T @ b.R)[2:], J[None], scene)
    return Q - J * (value(item.torque) - value(item.damping) * value(item.velocity_offset)), energy


@action.register
def _(item: records.RigidBodySpringDamper, a: Any, b: Any, scene: Scene) -> ForceAndEnergy:
    pose = np.append(a.R.T @ (b.p - a.p), xyz_angles(a.R.T @ b.R))
    return _linear(item, pose, np.vstack([a.R.T @ (b.Jv - a.Jv), a.R.T @ (b.Jw - a.Jw)]), scene)


@action.register
def _(item: ForceLaw, a: Any, b: Any, scene: Scene) -> ForceAndEnergy:
    known, J = law_symbols(item, scene), separation(a, b)[1]
    return -scene.evaluate(item.tension, known) * J, scene.evaluate(item.potential, known)


@action.register
def _(item: ContactCircleCable2D, a: Any, b: Any, scene: Scene) -> ForceAndEnergy:
    Q, energy = np.zeros(len(scene.qd)), 0.0
    for depth, force, J in contacts(item, scene):
        if depth > 0:
            Q += max(0.0, force) * J
            energy += scene.value(item.stiffness) * depth**2 / 2
    return Q, energy


def _linear(item: Any, position: Matrix, J: Matrix, scene: Scene) -> ForceAndEnergy:
    K, B = (np.atleast_1d(scene.value(gain)) for gain in (item.stiffness, item.damping))
    K, B = (gain if gain.ndim == 2 else np.diag(gain) for gain in (K, B))
    stretch = position - scene.value(item.offset)
    return -J.T @ (K @ stretch + B @ J @ scene.qd), float(stretch @ K @ stretch / 2)
