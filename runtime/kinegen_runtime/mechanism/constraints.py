"""The results of `constraints` and `constraint_forces`."""

from __future__ import annotations

from typing import NamedTuple

from kinegen_runtime.package.coordinates import Array


class ConstraintState(NamedTuple):
    """The constraint equations at a state, a row for each, in the order they were added."""

    #: g(q, t), which is zero where the constraints hold, and ∂g/∂q.
    residual: Array
    gradient: Array
    #: The error in G·qd + ∂g/∂t, and G. That differs from the gradient for equations on
    #: velocities, and for some rotation markers.
    velocity_residual: Array
    jacobian: Array
    #: Ġ·qd and the terms in time, so that G·qdd + bias = 0.
    bias: Array


class ConstraintForces(NamedTuple):
    #: λ in M·qdd + Gᵀλ = Q. Where constraints are redundant, the solution of least norm.
    multipliers: Array
    #: For each constraint, the torque and force on its marker 1, there and in world axes.
    reactions: Array
