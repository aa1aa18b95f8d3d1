"""A step of semi-implicit Euler while some rigid contacts hold, with their impacts.

It is contact dynamics with the damping 1/dt: J q̈ + J̇ q̇ = -(J q̇ + k e) / dt. So the step removes
whatever velocity a contact starts with, and needs no memory of which were active before.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

from kinegen.derive.dynamics.constraints.sensitivity import Sensitivity
from kinegen.derive.dynamics.constraints.solver import Solver
from kinegen.derive.dynamics.contact import Wrenches, contact_results, require_flags, write_wrenches
from kinegen.derive.dynamics.drives import added_inertias, has_drives, total_efforts
from kinegen.derive.dynamics.forward_dynamics import bias_efforts
from kinegen.derive.dynamics.scaled_dynamics import scaled_residual
from kinegen.derive.dynamics.split_mass import MassMatrix
from kinegen.derive.dynamics.steps import NextAux, NextPositions, NextRates, System
from kinegen.derive.items.contacts import Active
from kinegen.derive.tree.signatures import (
    CallerLoads,
    Controls,
    Duration,
    Positions,
    Rates,
    RatesOut,
)
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array, Loads, scratch, stored, zeros
from kinegen.program.implicit import Root, implicit
from kinegen.program.recorder import require
from kinegen.program.routine import Routine
from kinegen.program.settings import SettingArrays
from kinegen_runtime.package.abi import Status
from kinegen_runtime.package.integrators import WITH_CONTACTS


@Routine
def contact_step(
    tree: Tree,
    q: Positions,
    qd: Rates,
    forces: Rates,
    controls: Controls,
    active: Active,
    dt: Duration,
    loads: CallerLoads,
    q_next: NextPositions,
    qd_next: NextRates,
    aux_next: NextAux,
) -> None:
    """The state after dt, by semi-implicit Euler, while some contacts hold.

    Each entry of active is 0 or 1. A contact that is moving has an inelastic impact.
    """
    system = ContactSystem(tree, WITH_CONTACTS, forces, controls, dt, loads, active)
    system.step((q, qd), (q_next, qd_next, aux_next))


@dataclass(frozen=True)
class ContactSystem(System):
    active: Array

    def accelerate(self, q: Array, qd: Array, out: Array, settings: SettingArrays) -> None:
        wrenches = scratch("wrenches", len(self.active), 6)
        contact_step_accelerations(self.tree, q, qd, *self.inputs, out, wrenches, using=settings)

    @property
    def inputs(self) -> tuple[Array, Array, Array, Array, Loads]:
        return self.forces, self.controls, self.active, self.dt, self.loads


@Routine
def contact_step_accelerations(
    tree: Tree,
    q: Positions,
    qd: Rates,
    forces: Rates,
    controls: Controls,
    active: Active,
    dt: Duration,
    loads: CallerLoads,
    qdd: RatesOut,
    wrenches: Wrenches,
) -> None:
    """The means over a contact_step of the accelerations and of the ground's wrenches."""
    total, added = driven(tree, q, qd, forces, controls, dt)
    stepped_contact_dynamics(tree, q, qd, total, added, active, dt, loads, qdd, wrenches)


def driven(
    tree: Tree, q: Array, qd: Array, forces: Array, controls: Array, dt: Array
) -> tuple[Array, Array]:
    """The efforts with those of the drives, and the inertia that the step adds for damping."""
    if not has_drives(tree):
        return forces, zeros("added", tree.nv)
    added = added_inertias(tree, WITH_CONTACTS, q, qd, controls, dt[0])
    return total_efforts(tree, q, qd, forces, controls, dt[0]), stored("added", added)


@Routine
def stepped_contact_dynamics(
    tree: Tree,
    q: Positions,
    qd: Rates,
    forces: Rates,
    added: Rates,
    active: Active,
    dt: Duration,
    loads: CallerLoads,
    qdd: RatesOut,
    wrenches: Wrenches,
) -> None:
    """Contact dynamics with the gains of a step, and with inertia added to the coordinates."""
    solver = step_solver(tree, q, qd, added, active, dt, follows_branches=True)
    solver.solve(bias_efforts(solver, forces, loads, qdd), solver.b)
    write_wrenches(tree, solver.b, wrenches)


@implicit(stepped_contact_dynamics)
def _(
    tree: Tree,
    q: Array,
    qd: Array,
    forces: Array,
    added: Array,
    active: Array,
    dt: Array,
    loads: Loads,
    *outputs: Array,
) -> Root:
    solver = step_solver(tree, q, qd, added, active, dt)
    qdd, efforts = scratch("qdd", tree.nv), scratch("efforts", tree.nv)
    solution = Sensitivity(solver, bias_efforts(solver, forces, loads, qdd))
    residual = scaled_residual.call(tree, q, qd, qdd, forces, added, loads, efforts)
    results = partial(contact_results.call, tree, zeros("rest", tree.nv))
    return solution.root(efforts, [residual], results(qdd, solution.multipliers, *outputs))


def step_solver(
    tree: Tree,
    q: Array,
    qd: Array,
    added: Array,
    active: Array,
    dt: Array,
    *,
    follows_branches: bool = False,
) -> Solver:
    require_flags(active)
    require(dt[0] > 0, Status.BAD_VALUE)
    M = MassMatrix.at(tree, q, added if tree.damping.scaling(WITH_CONTACTS) else None)
    return Solver(tree, q, qd, active, follows_branches=follows_branches, M=M, dt=dt)
