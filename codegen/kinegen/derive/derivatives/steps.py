"""Kernels for the matrices A and B of one integrator step. The state is (q, qd, aux)."""

from __future__ import annotations

from typing import Annotated

from kinegen.derive.derivatives.directional import Linearization, write_column
from kinegen.derive.dynamics import steps
from kinegen.derive.tree import manifold
from kinegen.derive.tree.signatures import CallerLoads, Duration, Positions, Rates
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array, scratch, zeros
from kinegen.program.routine import Out, Routine


@Routine
def step_derivatives(
    tree: Tree,
    method: str,
    q: Positions,
    qd: Rates,
    forces: Rates,
    dt: Duration,
    loads: CallerLoads,
    by_state: Annotated[Array, Out("state", "state")],
    by_forces: Annotated[Array, Out("state", "nv")],
) -> None:
    """A and B: the derivatives of the next state by this one, and by the efforts."""
    nv, q_next = tree.nv, scratch("q_next", len(q))
    ends = q_next, scratch("qd_next", nv), scratch("aux_next", tree.sizes["aux"])
    step = Linearization(tree, steps.METHODS[method], q, qd, forces, dt, loads, *ends)
    # The rate of the difference from q_next turns the rate of q_next into a tangent vector.
    tangent = Linearization(tree, manifold.difference, q_next, q_next, scratch("nothing", nv))
    for columns, out, start in (
        (step.columns(zeros("direction", nv), q), by_state, 0),
        (step.columns(step.rates["qd"]), by_state, nv),
        (step.columns(step.setting(tree.settings.aux)), by_state, 2 * nv),
        (step.columns(step.rates["forces"]), by_forces, 0),
    ):
        for j in columns:
            tangent.rates["q1"].copy_from(step.rates["q_next"])
            tangent.run()
            write_column(out[:nv], start + j, tangent.rates["out"])
            write_column(out[nv : 2 * nv], start + j, step.rates["qd_next"])
            write_column(out[2 * nv :], start + j, step.rates["aux_next"])
