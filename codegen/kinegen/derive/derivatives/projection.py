"""The derivatives of the projection of a state on to its constraints.

Each of its changes is the least in the norm of M, so it is differentiated as an impact is.
"""

from __future__ import annotations

from kinegen.derive.derivatives.constrained import (
    cancel_by_q,
    keep_independent_part,
    momentum_derivative,
)
from kinegen.derive.derivatives.directional import Linearization, write_column
from kinegen.derive.derivatives.jacobians import add_product
from kinegen.derive.derivatives.manifold import integrate_derivatives, write_diagonal
from kinegen.derive.derivatives.rows import RowErrors, RowRates, add_row_derivatives
from kinegen.derive.dynamics.constraints import rank
from kinegen.derive.dynamics.constraints.equations import Equations
from kinegen.derive.dynamics.constraints.gauss import least_constrained
from kinegen.derive.dynamics.constraints.partition import Partition
from kinegen.derive.dynamics.constraints.projection import NEWTON_STEPS, last_step, project_state
from kinegen.derive.dynamics.constraints.solver import Solver
from kinegen.derive.dynamics.mass_matrix import mass_matrix
from kinegen.derive.tree import manifold
from kinegen.derive.tree.signatures import Positions, Rates, SquareOut
from kinegen.derive.tree.tree import Tree
from kinegen.model.items.constraints import ConnectorCoordinate, JointRollingDisc
from kinegen.program.arrays import Array, each, scratch, zeros
from kinegen.program.iteration import iterate, until
from kinegen.program.recorder import loop, note
from kinegen.program.routine import Routine
from kinegen_runtime.package.abi import Status

#: The constraints whose G need not be the gradient of their error, which Newton's method follows.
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
    if tree.flexible or any(isinstance(item, _OWN_GRADIENT) for item in tree.constraints):
        _by_columns(tree, q, qd, q_by_q, qd_by_q, qd_by_qd)
        return
    nv, reached = tree.nv, scratch("reached", len(q))
    reached.copy_from(q)
    write_diagonal(q_by_q, 1)
    note("Each of Newton's steps, and the derivative of the positions that it reaches.")
    with iterate(NEWTON_STEPS, Status.OK):
        solver = Solver(tree, reached, qd, mass_at=q)
        step, step_by_q = scratch("step", nv), scratch("step_by_q", nv, nv)
        _least_change(solver, q, q_by_q, step, step_by_q, of_velocity=False)
        _advance(tree, reached, q_by_q, step, step_by_q)
        until(last_step() - rank.scaled_length(tree, step))
    solver = Solver(tree, reached, qd, mass_at=q)
    _least_change(solver, q, q_by_q, scratch("jump", nv), qd_by_q, of_velocity=True)

    note("The change of qd is linear in its error, to which each coordinate adds its column of G.")
    errors = scratch("rows_by_qd", *solver.G.shape)
    errors.copy_from(solver.G)
    qd_by_qd.clear()
    solver.cancel(qd_by_qd, errors, finds_multipliers=False)
    for k in each(nv):
        qd_by_qd[k].add_at(k, 1)


def _least_change(
    solver: Solver, q: Array, reached_by_q: Array, x: Array, x_by_q: Array, *, of_velocity: bool
) -> None:
    """The x with M x + Gᵀλ = 0 that cancels the error in the positions or in the velocities.

    Its derivative by q has two parts: M is taken at q, and the rows at the positions reached.
    """
    tree, G, nv = solver.tree, solver.G, solver.tree.nv
    error = solver.velocity_residual if of_velocity else solver.equations.residual
    multipliers = scratch("multipliers", len(G))
    x.clear()
    multipliers.copy_from(error)
    solver.cancel(x, multipliers)
    keep_independent_part(solver, multipliers)

    momentum_derivative(tree, q, x, x_by_q)
    solver.cancel(x_by_q, zeros("no_errors", *G.shape), finds_multipliers=False)

    rates = RowRates(
        zeros("x_by_reached", nv, nv), zeros("rows", *G.shape), zeros("unused", *G.shape)
    )
    if not of_velocity:
        rates.by_q.copy_from(G)
    errors = RowErrors(x, solver.qd, with_residual=(int(of_velocity), 0))
    add_row_derivatives(tree, solver.q, None, errors, multipliers, rates)
    cancel_by_q(solver, (x, error, multipliers), rates.efforts_by_q, rates.by_q)
    add_product(tree, nv, rates.efforts_by_q, reached_by_q, x_by_q)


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


def _by_columns(
    tree: Tree, q: Array, qd: Array, q_by_q: Array, qd_by_q: Array, qd_by_qd: Array
) -> None:
    """Linearize the whole projection along each position."""
    nv, q_out = tree.nv, scratch("q_out", len(q))
    projection = Linearization(tree, project_state, q, qd, q_out, scratch("qd_out", nv))
    tangent = Linearization(tree, manifold.difference, q_out, q_out, scratch("nothing", nv))
    for j in projection.columns(zeros("direction", nv), q):
        tangent.rates["q1"].copy_from(projection.rates["q_out"])
        tangent.run()
        write_column(q_by_q, j, tangent.rates["out"])
        write_column(qd_by_q, j, projection.rates["qd_out"])

    note("The change of qd is linear in its error, to which each coordinate adds its column of G.")
    equations, partition, M = Equations(tree), Partition(tree), scratch("M", nv, nv)
    mass_matrix(tree, q, M)
    equations.evaluate(q_out, qd)
    G, change = equations.G, scratch("change", nv)
    partition.factor(G, rank.resolution(tree, rank.scaled_error(tree, equations.residual)))
    no_efforts, undone = zeros("no_efforts", nv), scratch("undone", len(G))
    with loop(0, nv) as j:
        with loop(0, len(G)) as i:
            undone[i] = -G[i][j]
        least_constrained(partition, M, no_efforts, undone, change)
        change.add_at(j, 1)
        write_column(qd_by_qd, j, change)
