"""The reference for rigid contacts: their rows, stacked under those of the constraints."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from kinegen.model.items.contacts import RigidContact
from kinegen.model.records import Matrix
from kinegen.reference.least_constraint import Rows
from kinegen.reference.mechanics import Loads
from kinegen.reference.motion import MotionReference


def contact_dynamics(
    reference: MotionReference,
    q: Matrix,
    qd: Matrix,
    forces: Matrix,
    active: Matrix,
    loads: Loads = (),
) -> tuple[Matrix, Matrix]:
    scene, wanted = reference.scene(q, qd), []
    for contact in _contacts(reference):
        target = str(contact.target)
        drift = reference.forward_acceleration_kinematics(q, qd, 0 * qd, target)
        velocity = reference.forward_velocity_kinematics(q, qd, target)
        wanted.append(-drift - scene.value(contact.damping) * velocity)
    surplus = forces - reference.inverse_dynamics(q, qd, 0 * qd, loads)
    bias = reference.bias(q, qd) if reference.redundancy.equation_scales else np.zeros(0)
    return _solve(reference, q, active, surplus, -bias, wanted)


def impact(
    reference: MotionReference, q: Matrix, qd: Matrix, active: Matrix, restitution: Matrix
) -> tuple[Matrix, Matrix]:
    wanted = [
        -restitution * reference.forward_velocity_kinematics(q, qd, str(contact.target))
        for contact in _contacts(reference)
    ]
    momentum = reference.mass_matrix(q) @ qd
    return _solve(reference, q, active, momentum, reference.equations(q)[3], wanted)


def held_rows(reference: MotionReference, q: Matrix, active: Matrix) -> Rows:
    """The constraints' rows, then the contacts'. Those of an inactive contact are zero."""
    jacobians = [reference.jacobian(q, str(contact.target)) for contact in _contacts(reference)]
    G = np.vstack([reference.equations(q)[1], *_held(reference, active, jacobians)])
    own = reference.redundancy
    return Rows(G, replace(own, equation_scales=own.equation_scales + own.contact_scales))


def _solve(
    reference: MotionReference,
    q: Matrix,
    active: Matrix,
    f: Matrix,
    of_constraints: Matrix,
    of_contacts: list[Matrix],
) -> tuple[Matrix, Matrix]:
    b = np.concatenate([of_constraints, *_held(reference, active, of_contacts)])
    x, multipliers = held_rows(reference, q, active).solve(reference.mass_matrix(q), f, b)
    wrenches, start = np.zeros((len(active), 6)), len(of_constraints)
    for wrench, contact in zip(wrenches, _contacts(reference), strict=True):
        wrench[contact.axes] = -multipliers[start : (start := start + len(contact.axes))]
    return x, wrenches


def _held(reference: MotionReference, active: Matrix, sixes: list[Matrix]) -> list[Matrix]:
    return [
        flag * six[contact.axes]
        for flag, six, contact in zip(active, sixes, _contacts(reference), strict=True)
    ]


def _contacts(reference: MotionReference) -> list[RigidContact]:
    return reference.model._assembly.of_type(RigidContact)
