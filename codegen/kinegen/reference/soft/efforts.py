"""The efforts of the actuators and soft constraints at given accelerations."""

from __future__ import annotations

import numpy as np

from kinegen.model.records import Matrix
from kinegen.model.soft.friction_sources import link_pairs
from kinegen.reference.motion import MotionReference
from kinegen.reference.soft.drives import Actuation
from kinegen.reference.soft.solver import constraint_efforts
from kinegen.reference.soft.steps import SoftDynamics


def scene_efforts(reference: MotionReference, *inputs: Matrix) -> tuple[Matrix, Matrix]:
    """From q, qd, qdd, the controls and dt: the efforts, and each source of friction's power."""
    q, qd, qdd, controls, dt = inputs
    dynamics = SoftDynamics(reference, q, qd, 0 * qd, controls, dt.item())
    efforts, dry = Actuation(reference, q, qd, controls, None).efforts, []
    contacts = dict.fromkeys(link_pairs(dynamics.rows.soft), 0.0)
    for block in dynamics.rows:
        own = constraint_efforts([block], qdd)
        efforts = efforts + own
        if block.law == "friction":
            dry.append(own @ qd)
        elif block.contact:
            pair = block.contact[0]
            contacts[frozenset((pair.first.link, pair.second.link))] += float(own @ qd)
    return efforts, np.array([*dry, *contacts.values()])


def scene_efforts_derivatives(reference: MotionReference, *inputs: Matrix) -> Matrix:
    """What the kernel of this name gives the derivatives of."""
    return scene_efforts(reference, *inputs)[0]
