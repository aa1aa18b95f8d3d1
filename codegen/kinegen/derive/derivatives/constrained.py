"""Derivatives of motion under constraints and contacts, from the conditions that it satisfies.

The residuals τ(q, q̇, q̈) - forces + Gᵀλ and G q̈ + bias are differentiated analytically at a fixed q̈
and λ. One KKT solve for each column then gives the derivatives of q̈ and λ.
"""

from __future__ import annotations

from typing import Annotated

from kinegen.derive.derivatives.directional import Linearization
from kinegen.derive.derivatives.inverse_dynamics import inverse_dynamics_derivatives
from kinegen.derive.derivatives.manifold import write_diagonal
from kinegen.derive.derivatives.rigid import rigid_derivatives
from kinegen.derive.derivatives.rows import RowJacobians, RowResiduals, add_row_derivatives
from kinegen.derive.dynamics import contact
from kinegen.derive.dynamics.constraints.sensitivity import Sensitivity
from kinegen.derive.dynamics.constraints.solver import Solver
from kinegen.derive.dynamics.forward_dynamics import bias_efforts
from kinegen.derive.dynamics.inverse_dynamics import momentum, weightless
from kinegen.derive.items.contacts import Active
from kinegen.derive.tree.signatures import CallerLoads, Positions, Rates, SquareOut
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array, Loads, each, scratch, zeros
from kinegen.program.operands import NoLoads
from kinegen.program.recorder import loop, note
from kinegen.program.routine import Out, Routine

WrenchesOut = Annotated[Array, Out("contacts", 6, "nv")]


@Routine
def contact_dynamics_derivatives(
    tree: Tree,
    q: Positions,
    qd: Rates,
    forces: Rates,
    active: Active,
    loads: CallerLoads,
    by_q: SquareOut,
    by_qd: SquareOut,
    by_forces: SquareOut,
    wrenches_by_q: WrenchesOut,
    wrenches_by_qd: WrenchesOut,
    wrenches_by_forces: WrenchesOut,
) -> None:
    """The derivatives of the accelerations and the wrenches of contact dynamics."""
    contact.require_flags(active)
    solver, outs = Solver(tree, q, qd, active), (wrenches_by_q, wrenches_by_qd, wrenches_by_forces)
    _, jacobians = acceleration_derivatives(solver, forces, loads, by_q, by_qd, by_forces)
    for multipliers, out in zip(jacobians, outs, strict=True):
        contact.write_wrenches(tree, multipliers, out)


def acceleration_derivatives(
    solver: Solver, forces: Array, loads: Loads, by_q: Array, by_qd: Array, by_forces: Array
) -> tuple[Sensitivity, list[Array]]:
    """Write those of q̈. Returns the solution, and the derivatives of its multipliers."""
    tree, q, qd = solver.tree, solver.q, solver.qd
    qdd = bias_efforts(solver, forces, loads, scratch("qdd", tree.nv))
    solution = Sensitivity(solver, qdd)
    rows = [zeros(f"rows_by_{name}", solver.count, tree.nv) for name in ("q", "qd", "forces")]
    inverse_dynamics_derivatives(tree, q, qd, qdd, loads, by_q, by_qd, by_forces)
    write_diagonal(by_forces, -1)
    residuals = RowResiduals(qdd, qd, with_bias=1, gains=solver.gains)
    solve_by_q(solution, residuals, RowJacobians(by_q, *rows[:2]))
    solver.solve(by_qd, rows[1])
    solver.solve(by_forces, rows[2])
    return solution, rows


@Routine
def impact_derivatives(
    tree: Tree,
    q: Positions,
    qd: Rates,
    active: Active,
    restitution: contact.Restitution,
    by_q: SquareOut,
    by_qd: SquareOut,
    impulses_by_q: WrenchesOut,
    impulses_by_qd: WrenchesOut,
) -> None:
    """The derivatives of the velocities after an impact, and of its impulses."""
    solver, b = contact.strike(tree, q, qd, active, restitution)
    solution = Sensitivity(solver, jump := zeros("jump", tree.nv), b)
    gains = contact.rebound_gains(tree, restitution)
    rows = [zeros(f"rows_by_{name}", solver.count, tree.nv) for name in ("q", "qd")]
    momentum_derivative(tree, q, jump, by_q)
    residuals = RowResiduals(jump, qd, with_slip=(1, gains[-1]))
    solve_by_q(solution, residuals, RowJacobians(by_q, *rows))
    for r, gain in enumerate(gains):
        with loop(0, tree.nv) as k:
            rows[1][r][k] = gain * solver.G[r][k]
    solve_by_velocity(solver, by_qd, rows[1])
    for multipliers, out in zip(rows, (impulses_by_q, impulses_by_qd), strict=True):
        contact.write_wrenches(tree, multipliers, out)


def momentum_derivative(tree: Tree, q: Array, x: Array, by_q: Array) -> None:
    """∂(M x)/∂q."""
    if tree.flexible:
        Linearization(tree, momentum, q, x, scratch("M_x", tree.nv)).write_jacobians("out", q, by_q)
    else:
        rest = zeros("rest", tree.nv)
        unused = (scratch(name, *by_q.shape) for name in ("by_qd", "M"))
        rigid_derivatives(tree, q, rest, x, NoLoads(), by_q, *unused, using=weightless(tree))


def solve_by_q(solution: Sensitivity, residuals: RowResiduals, out: RowJacobians) -> None:
    """Add the terms in G to the residuals' Jacobians, and replace those by q with x's and λ's."""
    solver, tree = solution.solver, solution.solver.tree
    add_row_derivatives(tree, solver.q, solver.active, residuals, solution.multipliers, out)
    G_e = scratch("G_e", len(solution.e), tree.nv, tree.nv)
    G_mu, unused = scratch("G_mu", *solver.G.shape), scratch("unused", *solver.G.shape)
    with solver.if_irregular():
        note("Redundant rows: the derivatives of Gᵀe and G μ.")
        for array in G_e, G_mu, unused:
            array.clear()
        residuals = RowResiduals(solution.mu, solver.qd)
        for n, e in enumerate(solution.e):
            jacobians = RowJacobians(G_e[n], zeros("again", *G_mu.shape) if n else G_mu, unused)
            add_row_derivatives(tree, solver.q, solver.active, residuals, e, jacobians)
    solution.solve(out.efforts_by_q, out.by_q, G_e, G_mu)


def solve_by_velocity(solver: Solver, by_qd: Array, b_by_qd: Array) -> None:
    """∂(q̇ + x)/∂q̇, for the x with M x + Gᵀλ = 0 and G x + b = 0. That of λ replaces b's."""
    by_qd.clear()
    solver.solve(by_qd, b_by_qd, finds_multipliers=solver.active is not None)
    for k in each(len(by_qd)):
        by_qd[k].add_at(k, 1)
