"""The derivatives of the projection of a state on to its constraints.

Each of its changes is the least in the norm of M, so it is differentiated as an impact is.
"""

from __future__ import annotations

from kinegen.derive.derivatives.constrained import (
    momentum_derivative,
    solve_by_q,
    solve_by_velocity,
)
from kinegen.derive.derivatives.directional import Linearization, write_column
from kinegen.derive.derivatives.jacobians import add_product
from kinegen.derive.derivatives.manifold import integrate_derivatives, write_diagonal
from kinegen.derive.derivatives.rows import RowJacobians, RowResiduals
from kinegen.derive.dynamics.constraints import rank
from kinegen.derive.dynamics.constraints.projection import NEWTON_STEPS, last_step, project_state
from kinegen.derive.dynamics.constraints.sensitivity import Sensitivity
from kinegen.derive.dynamics.constraints.solver import Solver
from kinegen.derive.dynamics.split_mass import MassMatrix
from kinegen.derive.tree import manifold
from kinegen.derive.tree.signatures import Positions, Rates, SquareOut
from kinegen.derive.tree.tree import Tree
from kinegen.model.items.constraints import ConnectorCoordinate, JointRollingDisc
from kinegen.program.arrays import Array, scratch, zeros
from kinegen.program.iteration import iterate, until
from kinegen.program.recorder import note
from kinegen.program.routine import Routine
from kinegen_runtime.package.abi import Status

#: The constraints whose G need not be ∂g/∂q, which Newton's method follows.
_OWN_GRADIENT = ConnectorCoordinate, JointRollingDisc


@Routine
def projection_derivatives(
    tree: Tree,
    q: Positions,
    qd: Rates,
    q_by_q: SquareOut,
    qd_by_q: SquareOut,
    qd_by_qd: SquareOut,
) -> None:
    """Those of project_state, along tangents. The positions that it finds do not depend on qd."""
    M, reached = MassMatrix.at(tree, q), scratch("reached", len(q))
    if tree.flexible or any(isinstance(item, _OWN_GRADIENT) for item in tree.constraints):
        projection = Linearization(tree, project_state, q, qd, reached, scratch("qd_out", tree.nv))
        for j in projection.columns(zeros("direction", tree.nv), q):
            write_column(q_by_q, j, projection.displacement(reached, "q_out"))
            write_column(qd_by_q, j, projection.tangents["qd_out"])
        solver = Solver(tree, reached, qd, level="velocity", M=M)
    else:
        reached.copy_from(q)
        write_diagonal(q_by_q, 1)
        note("Each of Newton's steps, and the derivative of the positions that it reaches.")
        with iterate(NEWTON_STEPS, Status.OK):
            step_by_q = scratch("step_by_q", tree.nv, tree.nv)
            solver = Solver(tree, reached, qd, level="position", M=M)
            step = _least_change(solver, q, q_by_q, step_by_q)
            _advance(tree, reached, q_by_q, step, step_by_q)
            until(rank.scaled_length(tree, step) < last_step())
        solver = Solver(tree, reached, qd, level="velocity", M=M)
        _least_change(solver, q, q_by_q, qd_by_q)
    (b_by_qd := scratch("b_by_qd", *solver.G.shape)).flat.copy_from(solver.G)
    solve_by_velocity(solver, qd_by_qd, b_by_qd)


def _least_change(solver: Solver, q: Array, reached_by_q: Array, x_by_q: Array) -> Array:
    """The x with M x + Gᵀλ = 0 and G x + b = 0.

    Its derivative by q has two parts: M is taken at q, and G and b at the positions reached.
    """
    tree, G, nv = solver.tree, solver.G, solver.tree.nv
    solution = Sensitivity(solver, x := zeros("x", nv))
    momentum_derivative(tree, q, x, x_by_q)
    solver.solve(x_by_q, zeros("no_errors", *G.shape), finds_multipliers=False)

    x_by_reached, rows = zeros("x_by_reached", nv, nv), zeros("rows", *G.shape)
    if solver.level == "position":
        rows.copy_from(G)
    residuals = RowResiduals(x, solver.qd, with_slip=(int(solver.level == "velocity"), 0))
    solve_by_q(solution, residuals, RowJacobians(x_by_reached, rows, zeros("unused", *G.shape)))
    add_product(tree, nv, x_by_reached, reached_by_q, x_by_q)
    return x


def _advance(tree: Tree, q: Array, by_start: Array, step: Array, step_by_start: Array) -> None:
    """Move q by a step, and its derivative with it."""
    nv, moved = tree.nv, scratch("moved", len(q))
    by_q, by_step = scratch("by_q", nv, nv), scratch("by_step", nv, nv)
    integrate_derivatives(tree, q, step, by_q, by_step)
    moved_by_start = zeros("moved_by_start", nv, nv)
    add_product(tree, nv, by_q, by_start, moved_by_start)
    add_product(tree, nv, by_step, step_by_start, moved_by_start)
    by_start.copy_from(moved_by_start)
    manifold.integrate(tree, q, step, moved)
    q.copy_from(moved)
