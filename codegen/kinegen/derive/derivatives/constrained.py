"""Derivatives of motion under constraints and contacts, from the conditions that it satisfies.

With τ(q, q̇, q̈) + Gᵀλ = forces and G q̈ + bias = 0, a change of the state leaves errors in both, at a
fixed q̈ and λ. The derivatives are what cancels those errors.
"""

from __future__ import annotations

from typing import Annotated

from kinegen.derive.derivatives.directional import Linearization
from kinegen.derive.derivatives.inverse_dynamics import inverse_dynamics_derivatives
from kinegen.derive.derivatives.rigid import rigid_derivatives
from kinegen.derive.derivatives.rows import RowErrors, RowRates, add_row_derivatives
from kinegen.derive.dynamics import contact
from kinegen.derive.dynamics.constraints.gauss import least_multipliers
from kinegen.derive.dynamics.constraints.saddle import Saddle
from kinegen.derive.dynamics.constraints.solver import Solver
from kinegen.derive.dynamics.inverse_dynamics import missing_efforts, rigid_efforts
from kinegen.derive.items.contacts import Active
from kinegen.derive.tree.signatures import CallerLoads, Positions, Rates, SquareOut
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array, Loads, each, scratch, zeros
from kinegen.program.operands import NoLoads
from kinegen.program.primitives import Select
from kinegen.program.recorder import loop, note
from kinegen.program.reductions import total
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
    rates = acceleration_derivatives(solver, forces, loads, by_q, by_qd, by_forces)
    for multipliers, out in zip(rates, outs, strict=True):
        contact.write_wrenches(tree, multipliers, out)


def acceleration_derivatives(
    solver: Solver, forces: Array, loads: Loads, by_q: Array, by_qd: Array, by_forces: Array
) -> list[Array]:
    """Write those of q̈. Returns those of the multipliers."""
    tree, q, qd = solver.tree, solver.q, solver.qd
    qdd, multipliers = scratch("qdd", tree.nv), scratch("multipliers", solver.count)
    missing_efforts(tree, (q, qd, zeros("steady", tree.nv)), forces, loads, qdd)
    multipliers.copy_from(solver.bias)
    solver.cancel(qdd, multipliers)
    if solver.active is None:
        keep_independent_part(solver, multipliers)

    note("The errors that each change leaves.")
    rates = [zeros(f"rows_by_{name}", solver.count, tree.nv) for name in ("q", "qd", "forces")]
    inverse_dynamics_derivatives(tree, q, qd, qdd, loads, by_q, by_qd, by_forces)
    errors = RowErrors(qdd, qd, with_bias=1)
    add_row_derivatives(tree, q, solver.active, errors, multipliers, RowRates(by_q, *rates[:2]))
    by_forces.clear()
    for k in each(tree.nv):
        by_forces[k][k] = -1
    cancel_by_q(solver, (qdd, solver.bias, multipliers), by_q, rates[0])
    solver.cancel(by_qd, rates[1])
    solver.cancel(by_forces, rates[2])
    return rates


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
    solver, jump, impulses = contact.strike(tree, q, qd, active, restitution)
    gains = contact.rebound_gains(tree, restitution)
    rates = [zeros(f"rows_by_{name}", solver.count, tree.nv) for name in ("q", "qd")]
    momentum_derivative(tree, q, jump, by_q)
    errors = RowErrors(jump, qd, with_residual=(1, gains[-1]))
    add_row_derivatives(tree, q, active, errors, impulses, RowRates(by_q, *rates))
    cancel_by_q(solver, (jump, solver.velocity_residual, impulses), by_q, rates[0])

    note("The jump is linear in the velocities.")
    by_qd.clear()
    for r, gain in enumerate(gains):
        with loop(0, tree.nv) as k:
            rates[1][r][k] = gain * solver.G[r][k]
    solver.cancel(by_qd, rates[1])
    for k in each(tree.nv):
        by_qd[k].add_at(k, 1)
    for multipliers, out in zip(rates, (impulses_by_q, impulses_by_qd), strict=True):
        contact.write_wrenches(tree, multipliers, out)


def momentum_derivative(tree: Tree, q: Array, x: Array, by_q: Array) -> None:
    """That of M x, which is the effort for an acceleration x at rest and without gravity."""
    weightless, rest = tree.settings.copy("weightless"), zeros("rest", tree.nv)
    weightless.gravity.clear()
    if tree.flexible:
        call = rigid_efforts, q, rest, x, scratch("momentum", tree.nv)
        Linearization(tree, *call, using=weightless).write_jacobians("out", q, by_q)
    else:
        unused = scratch("by_qd", *by_q.shape), scratch("M", *by_q.shape)
        rigid_derivatives(tree, q, rest, x, NoLoads(), by_q, *unused, using=weightless)


def keep_independent_part(solver: Saddle, multipliers: Array) -> None:
    """Leave no multiplier on the blends of scaled equations that the partition dropped.

    They exert nothing on the constraints. Off them some do, as in Bricard's loop, but stay dropped.
    """
    scale, dropped = solver.tree.tables.equation_scale, scratch("dropped", solver.count)
    with solver.if_irregular():
        with loop(0, solver.count) as r:
            dropped[r] = multipliers[r] * scale[r]
        solver.partition.keep_redundant_part(dropped)
        with loop(0, solver.count) as r:
            multipliers.add_at(r, Select(solver.is_regular, 0, -dropped[r] / scale[r]))


def cancel_by_q(
    solver: Solver, solution: tuple[Array, Array, Array], efforts: Array, errors: Array
) -> None:
    """With the two terms that redundant rows add, since the range of G turns as q changes.

    They are those of a pseudo-inverse's derivative (Golub and Pereyra, 1973). Rows that conflict
    leave a miss e, and Gᵀe has to stay zero. The least λ is some G μ, and has to stay one.
    """
    tree, G, (x, bias, multipliers) = solver.tree, solver.G, solution
    nv, scale = tree.nv, tree.tables.equation_scale
    turned = RowRates(
        scratch("by_miss", nv, nv), *(scratch(name, *G.shape) for name in ("by_mu", "unused"))
    )
    pushed, found = scratch("pushed", nv), scratch("found", solver.count)
    with solver.if_irregular():
        note("Redundant rows: how G' e and G mu change.")
        mu, miss = zeros("mu", nv), scratch("miss", solver.count)
        solver.partition.complete(mu, solver.partition.targets(multipliers))
        with loop(0, solver.count) as r:
            miss[r] = (bias[r] + total(nv, lambda k: G[r][k] * x[k])) / scale[r] ** 2
        for array in turned.efforts_by_q, turned.by_q, turned.by_qd:
            array.clear()
        add_row_derivatives(tree, solver.q, solver.active, RowErrors(mu, solver.qd), miss, turned)
        with loop(0, nv) as j:
            with loop(0, nv) as k:
                pushed[k] = turned.efforts_by_q[k][j]
            least_multipliers(solver.partition, pushed, found)
            with loop(0, solver.count) as r:
                errors[r].add_at(j, Select(solver.is_regular, 0, found[r] * scale[r] ** 2))
    solver.cancel(efforts, errors)
    with solver.if_irregular(), loop(0, nv) as j:
        note("The multipliers gain the part of the change of G mu that has no effect.")
        with loop(0, nv) as k:
            pushed[k] = total(solver.count, lambda r: G[r][k] * turned.by_q[r][j])
        least_multipliers(solver.partition, pushed, found)
        with loop(0, solver.count) as r:
            errors[r].add_at(j, Select(solver.is_regular, 0, turned.by_q[r][j] - found[r]))
