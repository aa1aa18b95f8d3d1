"""The derivatives of the accelerations at a stage of a step, for a model with drives.

With the drives' efforts τ and the added inertia Δ, a change of the state or the controls acts on
the accelerations a like the change of efforts dτ - dΔ a, on top of its effect at fixed τ and Δ.
"""

from __future__ import annotations

from typing import Annotated

from kinegen.derive.derivatives.constrained import acceleration_derivatives
from kinegen.derive.derivatives.directional import Linearization
from kinegen.derive.derivatives.dynamics import open_tree_derivatives
from kinegen.derive.dynamics.constraints.solver import Solver
from kinegen.derive.dynamics.drives import added_inertias, efforts_of_drives, total_efforts
from kinegen.derive.dynamics.split_mass import MassMatrix
from kinegen.derive.tree.signatures import (
    CallerLoads,
    Controls,
    Duration,
    Positions,
    Rates,
    RatesOut,
    SquareOut,
)
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array, scratch, stored, zeros
from kinegen.program.operands import Scalar
from kinegen.program.recorder import let, loop, note
from kinegen.program.routine import Out, Routine
from kinegen.program.tangent import Tangent


def _net(efforts: list[Scalar], inertias: list[Scalar], a: Array) -> list[Scalar]:
    return [let(tau - added * x) for tau, added, x in zip(efforts, inertias, a, strict=True)]


@Routine
def net_efforts(
    tree: Tree,
    method: str,
    q: Positions,
    qd: Rates,
    controls: Controls,
    dt: Duration,
    a: Rates,
    out: RatesOut,
) -> None:
    """τ - Δ a: the drives' efforts, less those that accelerate the added inertia."""
    inertias = added_inertias(tree, method, q, qd, controls, dt[0])
    out.write(_net(efforts_of_drives(tree, q, qd, controls, dt[0]), inertias, a))


@Routine
def stage_derivatives(
    tree: Tree,
    method: str,
    q: Positions,
    qd: Rates,
    forces: Rates,
    controls: Controls,
    dt: Duration,
    loads: CallerLoads,
    a: Rates,
    by_q: SquareOut,
    by_qd: SquareOut,
    by_forces: SquareOut,
    by_controls: Annotated[Array, Out("nv", "controls")],
) -> None:
    """The derivatives of a stage's accelerations a."""
    inertias = added_inertias(tree, method, q, qd, controls, dt[0])
    added = stored("added", inertias) if tree.damping.scaling(method) else None
    if tree.sizes["rows"]:
        solver = Solver(tree, q, qd, M=MassMatrix.at(tree, q, added))
        total = total_efforts(tree, q, qd, forces, controls, dt[0])
        acceleration_derivatives(solver, total, loads, by_q, by_qd, by_forces)
    else:
        open_tree_derivatives(tree, (q, qd, a), loads, by_q, by_qd, by_forces, added)
    add_drive_derivatives(tree, method, q, qd, controls, dt, a, by_q, by_qd, by_forces, by_controls)


def add_drive_derivatives(
    tree: Tree,
    method: str,
    q: Array,
    qd: Array,
    controls: Array,
    dt: Array,
    a: Array,
    *jacobians: Array,
) -> None:
    """Add the effect of τ - Δ a to the Jacobians of some results by q and qd, and write that by the
    controls, given that by the efforts.
    """
    by_q, by_qd, by_forces, by_controls = jacobians
    by_controls.clear()
    actuators = tree.scene.actuators if tree.scene else ()
    driven = [actuator.length for actuator in actuators]
    damped = [damper.length for damper in tree.damping.scaling(method).dampers]
    has_muscles = not all(actuator.is_affine for actuator in actuators)
    if has_muscles or not all(isinstance(length, tuple) for length in driven + damped):
        note("The Jacobians of τ - Δ a, a column at a time, times ∂a/∂τ.")
        arguments = q, qd, controls, dt, a, scratch("net", tree.nv)
        call = Linearization(tree, net_efforts, method, *arguments)
        for out, direction, at in (
            (by_q, zeros("direction", tree.nv), q),
            (by_qd, call.tangents["qd"], None),
            (by_controls, call.tangents["controls"], None),
        ):
            for j in call.columns(direction, at):
                with loop(0, len(out)) as i, loop(0, tree.nv) as k:
                    out[i].add_at(j, by_forces[i][k] * call.tangents["out"][k])
        return
    note("The sparse Jacobians of τ - Δ a, times ∂a/∂τ.")
    inertias = added_inertias(tree, method, q, qd, controls, dt[0])
    net = _net(efforts_of_drives(tree, q, qd, controls, dt[0]), inertias, a)
    terms = (term for length in driven if isinstance(length, tuple) for term in length)
    lengths = {term.velocity: q[term.position] for term in terms}
    columns: list[tuple[Array, int, list[tuple[int, Scalar]]]] = []
    for out, inputs in (
        (by_q, lengths.items()),
        (by_qd, enumerate(qd)),
        (by_controls, enumerate(controls)),
    ):
        for j, symbol in inputs:
            entries = enumerate(map(Tangent({symbol: 1}), net))
            columns.append((out, j, [(k, entry) for k, entry in entries if entry != 0]))
    with loop(0, len(by_q)) as i:
        for out, j, column in columns:
            out[i].add_at(j, sum(by_forces[i][k] * entry for k, entry in column))
