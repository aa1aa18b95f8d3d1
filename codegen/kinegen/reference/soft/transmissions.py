"""The length and the Jacobian of a transmission through frames."""

from __future__ import annotations

import numpy as np

from kinegen.model.records import GROUND, Matrix
from kinegen.model.soft.transmissions import FrameTransmission
from kinegen.reference import rotation
from kinegen.reference.markers import Scene


def frame_transmission(own: FrameTransmission, state: Scene) -> tuple[float, Matrix]:
    frame, gear = state.fixed_in(*own.frame), np.array(own.gear)
    if not own.reference:
        return 0.0, (gear.reshape(2, 3) @ frame.R.T).ravel() @ frame.J
    reference = state.fixed_in(*own.reference)
    d, Jd = frame.p - reference.p, frame.Jv - reference.Jv
    if own.rod:
        axis = reference.R[:, 2]
        length, J = axis @ d, axis @ Jd + rotation.cross(axis, d) @ reference.Jw
        if (squared := length**2 + own.rod**2 - d @ d) > 0:
            length, J = length - np.sqrt(squared), J - (length * J - d @ Jd) / np.sqrt(squared)
        return gear[0] * length, gear[0] * J
    turn = rotation.vector_of(rotation.quaternion_of(reference.R.T @ frame.R))
    # The joints that carry both frames take nothing.
    paths = [
        [joint.child for joint in state.scope.path(x.link)] for x in (own.frame, own.reference)
    ]
    shared = state.links[next((link for link in paths[0] if link in paths[1]), GROUND)]
    a, b = (x.J - shared.carrying((x.p - shared.p) @ shared.R).J for x in (frame, reference))
    J = (gear.reshape(2, 3) @ reference.R.T).ravel() @ (a - b)
    return float(gear @ np.append(turn, d @ reference.R)), J
