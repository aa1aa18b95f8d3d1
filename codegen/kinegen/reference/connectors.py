"""The generalized force and the energy of each connector."""

from __future__ import annotations

from functools import singledispatch
from typing import Any

import numpy as np

from kinegen.model.items import connectors as records
from kinegen.model.items.laws import ForceLaw, Formula
from kinegen.model.records import Matrix
from kinegen.reference.kinematics import Frame
from kinegen.reference.markers import Scene, xyz_angles

Action = tuple[Matrix, float]


def actions(scene: Scene) -> list[Action]:
    connectors = scene.model._assembly.of_type(records.Connector)
    return [action(item, *item.states(scene), scene) for item in connectors]


def separation(a: Any, b: Any) -> tuple[float, Matrix]:
    """The distance of two points or the difference of two coordinates, and its Jacobian."""
    if not isinstance(a, Frame):
        return float(b.c[0] - a.c[0]), b.J[0] - a.J[0]
    length = float(np.linalg.norm(b.p - a.p))
    return length, (b.p - a.p) / (length or 1) @ (b.Jv - a.Jv)


def evaluate(formula: Formula, known: dict[str, float]) -> float:
    import sympy

    return float(formula.of({name: sympy.Float(value) for name, value in known.items()}))


@singledispatch
def action(item: records.Connector, a: Any, b: Any, scene: Scene) -> Action:
    raise TypeError(item)


@action.register
def _(item: records.SpringDamper, a: Any, b: Any, scene: Scene) -> Action:
    (length, J), value = separation(a, b), scene.value
    stretch, speed = (
        length - value(item.reference_length),
        J @ scene.qd - value(item.velocity_offset),
    )
    tension = value(item.stiffness) * stretch + value(item.damping) * speed + value(item.force)
    return -tension * J, value(item.stiffness) * stretch**2 / 2


@action.register
def _(item: records.CoordinateSpringDamper, a: Any, b: Any, scene: Scene) -> Action:
    difference, J = separation(a, b)
    return _linear(item, np.array([difference]), J[None], scene)


@action.register
def _(item: records.CartesianSpringDamper, a: Any, b: Any, scene: Scene) -> Action:
    return _linear(item, b.p - a.p, b.Jv - a.Jv, scene)


@action.register
def _(item: records.TorsionalSpringDamper, a: Any, b: Any, scene: Scene) -> Action:
    J, value = a.R[:, 2] @ (b.Jw - a.Jw), scene.value
    Q, energy = _linear(item, xyz_angles(a.R.T @ b.R)[2:], J[None], scene)
    return Q - J * (value(item.torque) - value(item.damping) * value(item.velocity_offset)), energy


@action.register
def _(item: records.RigidBodySpringDamper, a: Any, b: Any, scene: Scene) -> Action:
    pose = np.append(a.R.T @ (b.p - a.p), xyz_angles(a.R.T @ b.R))
    return _linear(item, pose, np.vstack([a.R.T @ (b.Jv - a.Jv), a.R.T @ (b.Jw - a.Jw)]), scene)


@action.register
def _(item: ForceLaw, a: Any, b: Any, scene: Scene) -> Action:
    length, J = separation(a, b)
    known = scene.symbols(item.inputs) | {"length": length, "rate": float(J @ scene.qd)}
    return -evaluate(item.tension, known) * J, evaluate(item.potential, known)


def _linear(item: Any, position: Matrix, J: Matrix, scene: Scene) -> Action:
    K, B = (np.atleast_1d(scene.value(gain)) for gain in (item.stiffness, item.damping))
    K, B = (gain if gain.ndim == 2 else np.diag(gain) for gain in (K, B))
    stretch = position - scene.value(item.offset)
    return -J.T @ (K @ stretch + B @ J @ scene.qd), float(stretch @ K @ stretch / 2)
