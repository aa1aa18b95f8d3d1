"""Kernels for motion and impact with the rigid contacts that are active."""

from __future__ import annotations

from typing import Annotated

from kinegen.derive.dynamics.constraints.solver import Solver
from kinegen.derive.dynamics.inverse_dynamics import missing_efforts
from kinegen.derive.items.contacts import Active, row_owners
from kinegen.derive.tree.signatures import CallerLoads, Positions, Rates, RatesOut
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array, each, scratch, zeros
from kinegen.program.operands import Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, require
from kinegen.program.routine import In, Out, Routine
from kinegen_runtime.package.abi import Status

Restitution = Annotated[Array, In()]
Wrenches = Annotated[Array, Out("contacts", 6)]


@Routine
def contact_dynamics(
    tree: Tree,
    q: Positions,
    qd: Rates,
    forces: Rates,
    active: Active,
    loads: CallerLoads,
    qdd: RatesOut,
    wrenches: Wrenches,
) -> None:
    """The accelerations while some contacts hold, and the ground's wrench at each.

    Each entry of active is 0 or 1.
    """
    require_flags(active)
    solver = Solver(tree, q, qd, active, follows_branches=True)
    missing_efforts(tree, (q, qd, zeros("steady", tree.nv)), forces, loads, qdd)
    solver.cancel(qdd, solver.bias)
    write_wrenches(tree, solver.bias, wrenches)


@Routine
def impact(
    tree: Tree,
    q: Positions,
    qd: Rates,
    active: Active,
    restitution: Restitution,
    qd_after: RatesOut,
    impulses: Wrenches,
) -> None:
    """The velocities after some contacts strike, and the ground's impulse at each.

    Each entry of active is 0 or 1.
    """
    _, jump, multipliers = strike(tree, q, qd, active, restitution)
    for k in each(tree.nv):
        qd_after[k] = qd[k] + jump[k]
    write_wrenches(tree, multipliers, impulses)


def strike(
    tree: Tree, q: Array, qd: Array, active: Array, restitution: Array
) -> tuple[Solver, Array, Array]:
    """The jump Δ of the velocities and the impulses Λ, with M Δ + Gᵀ Λ = 0.

    The solver's velocity residual becomes the b in G Δ + b = 0.
    """
    require_flags(active)
    require(Select(-restitution[0], 0, Select(restitution[0] - 1, 0, 1)), Status.BAD_RESTITUTION)
    solver = Solver(tree, q, qd, active)
    errors, jump = solver.velocity_residual, zeros("jump", tree.nv)
    for r, gain in enumerate(rebound_gains(tree, restitution)):
        errors[r] = gain * errors[r]
    multipliers = scratch("multipliers", solver.count)
    multipliers.copy_from(errors)
    solver.cancel(jump, multipliers)
    return solver, jump, multipliers


def rebound_gains(tree: Tree, restitution: Array) -> list[Scalar]:
    """By row, how many times its velocity an impact takes away. A loop does not bounce."""
    return [1] * tree.sizes["rows"] + [let(1 + restitution[0])] * tree.sizes["contact_rows"]


def require_flags(active: Array) -> None:
    """Numbers of contacts in the place of flags would otherwise pass."""
    doubt = sum(let(flag * let(1 - flag)) ** 2 for flag in active)
    require(Select(doubt, 0, 1), Status.BAD_FLAG)


def write_wrenches(tree: Tree, multipliers: Array, out: Array) -> None:
    """Give each contact's six-vector, or six rows, those that belong to it, and zero the rest."""
    width, first = multipliers.size // len(multipliers), tree.sizes["rows"]
    by_row, by_axis = (
        multipliers.reshaped(len(multipliers), width),
        out.reshaped(len(out), 6, width),
    )
    for n, item in enumerate(tree.contacts):
        start, count = first + row_owners(tree).index((n, item.axes[0])), len(item.axes)
        by_axis[n][: 6 - count].flat.clear()
        by_axis[n][6 - count :].flat.copy_from(by_row[start : start + count])
