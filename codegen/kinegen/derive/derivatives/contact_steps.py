"""The derivatives of a step with rigid contacts."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

from kinegen.derive.derivatives.constrained import acceleration_derivatives
from kinegen.derive.derivatives.drives import add_drive_derivatives
from kinegen.derive.derivatives.steps import ChainRule, by_columns
from kinegen.derive.dynamics.contact import Wrenches, write_wrenches
from kinegen.derive.dynamics.contact_steps import ContactSystem, contact_step, driven, step_solver
from kinegen.derive.dynamics.drives import has_drives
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
from kinegen.program.arrays import Array, scratch
from kinegen.program.routine import Out, Routine
from kinegen_runtime.package.integrators import WITH_CONTACTS

ResultsOut = Annotated[Array, Out("contact_results", "nv")]


@Routine
def contact_step_derivatives(
    tree: Tree,
    q: Positions,
    qd: Rates,
    forces: Rates,
    controls: Controls,
    active: Active,
    dt: Duration,
    loads: CallerLoads,
    by_state: Annotated[Array, Out("state", "state")],
    by_forces: Annotated[Array, Out("state", "nv")],
    by_controls: Annotated[Array, Out("state", "controls")],
) -> None:
    """The derivatives of the next state by this one, by the efforts and by the controls."""
    system = ContactSystem(tree, WITH_CONTACTS, forces, controls, dt, loads, active)
    by_inputs = {"forces": by_forces} | ({"controls": by_controls} if controls.size else {})
    if tree.sizes["aux"]:
        by_columns(tree, contact_step, (q, qd, *system.inputs), by_state, **by_inputs)
    else:
        _ContactChainRule(tree, system).write(q, qd, by_state, *by_inputs.values())


@dataclass(frozen=True)
class _ContactChainRule(ChainRule):
    plain: ContactSystem

    def accelerate(self, q: Array, qd: Array, fraction: float, out: Array) -> list[Array]:
        tree, plain = self.tree, self.plain
        widths = {"q": tree.nv, "qd": tree.nv, "forces": tree.nv, "controls": plain.controls.size}
        results = [scratch(f"by_{x}", tree.sizes["contact_results"], n) for x, n in widths.items()]
        wrenches = scratch("wrenches", len(plain.active), 6)
        contact_step_jacobians(tree, q, qd, *plain.inputs, out, wrenches, *results)
        return [result[: tree.nv] for result in results]


@Routine
def contact_step_jacobians(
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
    by_q: ResultsOut,
    by_qd: ResultsOut,
    by_forces: ResultsOut,
    by_controls: Annotated[Array, Out("contact_results", "controls")],
) -> None:
    """A step's mean accelerations and wrenches, and their Jacobians, with rows in that order."""
    total, added = driven(tree, q, qd, forces, controls, dt)
    solver, nv = step_solver(tree, q, qd, added, active, dt), tree.nv
    results = by_q, by_qd, by_forces
    solution, rows = acceleration_derivatives(solver, total, loads, *(x[:nv] for x in results))
    qdd.copy_from(solution.x)
    write_wrenches(tree, solution.multipliers, wrenches)
    for multipliers, result in zip(rows, results, strict=True):
        write_wrenches(tree, multipliers, result[nv:].reshaped(len(active), 6, nv))
    if has_drives(tree):
        add_drive_derivatives(tree, WITH_CONTACTS, q, qd, controls, dt, qdd, *results, by_controls)
