"""Kernels for derivatives by the run-time parameters."""

from __future__ import annotations

from typing import Annotated, Any

from kinegen.derive.algebra.vectors import CYCLE, Matrix
from kinegen.derive.derivatives.directional import Linearization, write_column
from kinegen.derive.dynamics.forward_dynamics import forward_dynamics
from kinegen.derive.dynamics.inverse_dynamics import inverse_dynamics
from kinegen.derive.rigid.kinematics import forward_kinematics
from kinegen.derive.tree.signatures import BodyIndex, CallerLoads, Offset, Positions, Rates
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array, scratch
from kinegen.program.routine import Out, Routine

ByParameter = Annotated[Array, Out("nv", "parameters")]


@Routine
def inverse_dynamics_parameter_derivatives(
    tree: Tree, q: Positions, qd: Rates, qdd: Rates, loads: CallerLoads, out: ByParameter
) -> None:
    """The derivative of inverse dynamics by each parameter."""
    _by_parameters(tree, inverse_dynamics, (q, qd, qdd, loads), out)


@Routine
def forward_dynamics_parameter_derivatives(
    tree: Tree, q: Positions, qd: Rates, forces: Rates, loads: CallerLoads, out: ByParameter
) -> None:
    """The derivative of forward dynamics by each parameter."""
    _by_parameters(tree, forward_dynamics, (q, qd, forces, loads), out)


@Routine
def forward_kinematics_parameter_derivatives(
    tree: Tree,
    q: Positions,
    body: BodyIndex,
    offset: Offset,
    out: Annotated[Array, Out(6, "parameters")],
) -> None:
    """How the target turns and moves, in world axes, per unit of each parameter."""
    pose = scratch("pose", 4, 4)
    kinematics = Linearization(tree, forward_kinematics, q, body, offset, pose)
    d_pose = kinematics.tangents["out"]
    for j in kinematics.columns(kinematics.setting(tree.settings.parameters)):
        R, dR = (Matrix(row[:3] for row in matrix[:3]) for matrix in (pose, d_pose))
        for axis, a, b in CYCLE:
            out[axis][j], out[3 + axis][j] = dR.rows[b].dot(R.rows[a]), d_pose[axis][3]


def _by_parameters(tree: Tree, routine: Routine, inputs: tuple[Any, ...], out: Array) -> None:
    dynamics = Linearization(tree, routine, *inputs, scratch("result", tree.nv))
    for j in dynamics.columns(dynamics.setting(tree.settings.parameters)):
        write_column(out, j, dynamics.tangents["out"])
