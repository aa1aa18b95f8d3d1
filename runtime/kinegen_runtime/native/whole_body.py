"""What `whole_body_terms` returns."""

from __future__ import annotations

from typing import NamedTuple

from kinegen_runtime.native.poses import Pose
from kinegen_runtime.package.coordinates import Array


class WholeBodyTerms(NamedTuple):
    """For T targets. Six-vectors are angular first, in world axes."""

    #: M·qdd + bias = forces: (G, G) and (G,).
    mass_matrix: Array
    bias: Array
    #: A row for each target: (T,), (T, 6), (T, 6, G) and (T, 6). It accelerates by J·qdd + drift.
    poses: Pose
    velocities: Array
    jacobians: Array
    drifts: Array
    #: (3,), (6, G) and (6,). The momentum about the centre is A·qd, and its rate A·qdd + drift.
    center_of_mass: Array
    centroidal_momentum_matrix: Array
    centroidal_drift: Array
