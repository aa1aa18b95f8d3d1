"""One kernel for what a control step needs."""

from __future__ import annotations

from kinegen.derive.dynamics.inverse_dynamics import inverse_dynamics
from kinegen.derive.dynamics.mass_matrix import mass_matrix
from kinegen.derive.rigid import kinematics
from kinegen.derive.tree.signatures import (
    BodyIndex,
    CallerLoads,
    JacobianOut,
    Offset,
    PoseOut,
    Positions,
    Rates,
    RatesOut,
    SquareOut,
)
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import zeros
from kinegen.program.routine import Routine


@Routine
def control_terms(
    tree: Tree,
    q: Positions,
    qd: Rates,
    body: BodyIndex,
    offset: Offset,
    loads: CallerLoads,
    pose: PoseOut,
    jacobian: JacobianOut,
    mass: SquareOut,
    bias: RatesOut,
) -> None:
    """The target's pose and Jacobian, the mass matrix, and inverse dynamics at zero qdd."""
    kinematics.forward_kinematics(tree, q, body, offset, pose)
    kinematics.jacobian(tree, q, body, offset, jacobian)
    mass_matrix(tree, q, mass)
    inverse_dynamics(tree, q, qd, zeros("steady", tree.nv), loads, bias)
