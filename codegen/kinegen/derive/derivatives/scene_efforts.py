"""The kernel for the derivatives of the actuators' and soft constraints' efforts."""

from __future__ import annotations

from kinegen.derive.derivatives.directional import Linearization
from kinegen.derive.soft.efforts import efforts_and_powers
from kinegen.derive.tree.signatures import Controls, Duration, Positions, Rates, SquareOut
from kinegen.derive.tree.tree import Tree
from kinegen.model.soft.friction_sources import source_count
from kinegen.program.arrays import scratch
from kinegen.program.routine import Routine


@Routine
def scene_efforts_derivatives(
    tree: Tree,
    q: Positions,
    qd: Rates,
    qdd: Rates,
    controls: Controls,
    dt: Duration,
    by_q: SquareOut,
    by_qd: SquareOut,
    by_qdd: SquareOut,
) -> None:
    """The derivatives of the efforts of the actuators and soft constraints."""
    assert tree.scene
    count = source_count(tree.scene)
    outputs = scratch("efforts", tree.nv), scratch("powers", count)
    call = Linearization(tree, efforts_and_powers, count, q, qd, qdd, controls, dt, *outputs)
    call.write_jacobians("efforts", q, by_q, qd=by_qd, qdd=by_qdd)
