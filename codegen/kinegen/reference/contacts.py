"""The reference for rigid contacts: their rows, stacked under those of the constraints."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from kinegen.model.items.contacts import RigidContact
from kinegen.model.records import Matrix
from kinegen.reference.least_constraint import ScaledJacobian
from kinegen.reference.mechanics import Loads
from kinegen.reference.motion import MotionReference


def contact_dynamics(
    reference: MotionReference,
    q: Matrix,
    qd: Matrix,
    forces: Matrix,
    active: Matrix,
    loads: Loads = (),
    dt: float | None = None,
) -> tuple[Matrix, Matrix]:
    """With dt, the means over a step that ends with each contact at its wanted velocity."""
    scene, wanted = reference.scene(q, qd), []
    for contact in _contacts(reference):
        frame, gain = scene[str(contact.target)], scene.value(contact.position_gain)
        damping, gain = (1 / dt, min(gain, 1 / dt)) if dt else (scene.value(contact.damping), gain)
        velocity = np.eye(6)[5] * gain * (scene.value(contact.height) - frame.p[2])
        wanted.append(damping * (velocity - frame.J @ qd) - frame.J_dot @ qd)
    net = forces - reference.bias_forces(q, qd, loads)
    bias = reference.bias(q, qd) if reference.redundancy.equation_scales else np.zeros(0)
    return _solve(reference, q, active, net, -bias, wanted)


def impact(
    reference: MotionReference, q: Matrix, qd: Matrix, active: Matrix, restitution: Matrix
) -> tuple[Matrix, Matrix]:
    wanted = [-restitution * (J @ qd) for J in _jacobians(reference, q)]
    momentum = reference.mass_matrix(q) @ qd
    return _solve(reference, q, active, momentum, reference.equations(q)[3], wanted)


def held_rows(reference: MotionReference, q: Matrix, active: Matrix) -> ScaledJacobian:
    """The constraints' rows, then the contacts'. Those of an inactive contact are zero."""
    G = np.vstack([reference.equations(q)[1], *_held(reference, active, _jacobians(reference, q))])
    own = reference.redundancy
    return ScaledJacobian(G, replace(own, equation_scales=own.equation_scales + own.contact_scales))


def _solve(
    reference: MotionReference,
    q: Matrix,
    active: Matrix,
    f: Matrix,
    of_constraints: Matrix,
    of_contacts: list[Matrix],
) -> tuple[Matrix, Matrix]:
    rows, wanted = held_rows(reference, q, active), _held(reference, active, of_contacts)
    b = _attainable(reference, rows.G, of_constraints, np.concatenate(wanted))
    x, multipliers = rows.solve(reference.mass_matrix(q), f, b)
    wrenches, start = np.zeros((len(active), 6)), len(of_constraints)
    for wrench, contact in zip(wrenches, _contacts(reference), strict=True):
        wrench[contact.axes] = -multipliers[start : (start := start + len(contact.axes))]
    return x, wrenches


def _attainable(
    reference: MotionReference, G: Matrix, of_constraints: Matrix, of_contacts: Matrix
) -> Matrix:
    """G x for an x that holds the constraints, and meets the contacts as nearly as those allow."""
    own, (upper, lower) = reference.redundancy, np.split(G, [len(of_constraints)])
    constraints = reference.rows(upper)
    x, Z = constraints.inverse @ of_constraints, constraints.motions
    scales = replace(own, equation_scales=own.contact_scales, coordinate_scales=())
    contacts = ScaledJacobian(lower @ Z, scales)
    return np.asarray(G @ (x + Z @ contacts.inverse @ (of_contacts - lower @ x)))


def _held(reference: MotionReference, active: Matrix, sixes: list[Matrix]) -> list[Matrix]:
    return [
        flag * six[contact.axes]
        for flag, six, contact in zip(active, sixes, _contacts(reference), strict=True)
    ]


def _jacobians(reference: MotionReference, q: Matrix) -> list[Matrix]:
    return [reference.jacobian(q, str(contact.target)) for contact in _contacts(reference)]


def _contacts(reference: MotionReference) -> list[RigidContact]:
    return reference.model._assembly.of_type(RigidContact)
