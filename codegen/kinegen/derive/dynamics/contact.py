"""Kernels for motion and impact with the rigid contacts that are active."""

from __future__ import annotations

from functools import partial
from typing import Annotated

import sympy as sp

from kinegen.derive.dynamics.constraints.sensitivity import Sensitivity
from kinegen.derive.dynamics.constraints.solver import Solver
from kinegen.derive.dynamics.forward_dynamics import acceleration_root, bias_efforts
from kinegen.derive.dynamics.inverse_dynamics import momentum
from kinegen.derive.items.contacts import Active, row_owners
from kinegen.derive.tree.signatures import CallerLoads, Positions, Rates, RatesOut
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array, Loads, each, scratch, zeros
from kinegen.program.implicit import Root, implicit
from kinegen.program.operands import Scalar
from kinegen.program.recorder import let, require
from kinegen.program.routine import In, Out, Routine
from kinegen_runtime.package.abi import Status

Restitution = Annotated[Array, In()]
AllRows = Annotated[Array, In("all_rows")]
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
    solver.solve(bias_efforts(solver, forces, loads, qdd), solver.b)
    write_wrenches(tree, solver.b, wrenches)


@implicit(contact_dynamics)
def _(
    tree: Tree, q: Array, qd: Array, forces: Array, active: Array, loads: Loads, *outputs: Array
) -> Root:
    require_flags(active)
    results = partial(contact_results.call, tree, zeros("rest", tree.nv))
    return acceleration_root(
        Solver(tree, q, qd, active), forces, loads, lambda *x: results(*x, *outputs)
    )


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
    solver, b = strike(tree, q, qd, active, restitution)
    solver.solve(jump := zeros("jump", tree.nv), b)
    contact_results(tree, qd, jump, b, qd_after, impulses)


@implicit(impact)
def _(tree: Tree, q: Array, qd: Array, active: Array, restitution: Array, *outputs: Array) -> Root:
    solver, b = strike(tree, q, qd, active, restitution)
    jump, efforts = zeros("jump", tree.nv), scratch("efforts", tree.nv)
    solution = Sensitivity(solver, jump, b)
    calls = rebound.call(tree, restitution, solver.b, b), momentum.call(tree, q, jump, efforts)
    results = contact_results.call(tree, qd, jump, solution.multipliers, *outputs)
    return solution.root(efforts, calls, results)


def strike(
    tree: Tree, q: Array, qd: Array, active: Array, restitution: Array
) -> tuple[Solver, Array]:
    """The system M Δ + Gᵀ Λ = 0, G Δ + b = 0 for the jump Δ of the velocities; and its b."""
    require_flags(active)
    require((restitution[0] >= 0) & (restitution[0] <= 1), Status.BAD_RESTITUTION)
    solver = Solver(tree, q, qd, active, level="velocity")
    rebound(tree, restitution, solver.b, b := scratch("b", solver.count))
    return solver, b


@Routine
def rebound(
    tree: Tree, restitution: Restitution, speeds: AllRows, out: Annotated[Array, Out("all_rows")]
) -> None:
    """The velocity that an impact takes from each row."""
    out.write(gain * speeds[r] for r, gain in enumerate(rebound_gains(tree, restitution)))


@Routine
def contact_results(
    tree: Tree, start: Rates, x: Rates, multipliers: AllRows, out: RatesOut, wrenches: Wrenches
) -> None:
    """The sum start + x, and the multipliers as a wrench for each contact."""
    for k in each(tree.nv):
        out[k] = start[k] + x[k]
    write_wrenches(tree, multipliers, wrenches)


def rebound_gains(tree: Tree, restitution: Array) -> list[Scalar]:
    """By row: 1 + restitution for a contact, and 1 for a constraint, which does not bounce."""
    return [1] * tree.sizes["rows"] + [let(1 + restitution[0])] * tree.sizes["contact_rows"]


def require_flags(active: Array) -> None:
    """Numbers of contacts in the place of flags would otherwise pass."""
    require(sp.And(*(sp.Eq(flag, 0) | sp.Eq(flag, 1) for flag in active)), Status.BAD_FLAG)


def write_wrenches(tree: Tree, multipliers: Array, out: Array) -> None:
    """Give each contact's six-vector, or six rows, those that belong to it, and zero the rest."""
    width, first = multipliers.size // len(multipliers), tree.sizes["rows"]
    by_row = multipliers.reshaped(len(multipliers), width)
    by_axis = out.reshaped(len(out), 6, width)
    for n, item in enumerate(tree.contacts):
        start, count = first + row_owners(tree).index(n), len(item.axes)
        by_axis[n][: 6 - count].flat.clear()
        by_axis[n][6 - count :].flat.copy_from(by_row[start : start + count])
