"""The kernel for the forces of hard constraints while soft constraints and actuators act too."""

from __future__ import annotations

from typing import Annotated

from kinegen.derive.algebra.dense import add_scaled
from kinegen.derive.dynamics.constraints.equations import PerRow
from kinegen.derive.dynamics.forward_dynamics import constraint_forces
from kinegen.derive.dynamics.inverse_dynamics import inverse_dynamics
from kinegen.derive.soft.accelerations import ConstraintSolve
from kinegen.derive.soft.newton import compute_z, hard_multipliers
from kinegen.derive.soft.system import CONSTRAINTS
from kinegen.derive.tree.signatures import CallerLoads, Controls, Duration, Positions, Rates
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array, scratch
from kinegen.program.recorder import note
from kinegen.program.routine import Out, Routine


@Routine
def soft_constraint_forces(
    tree: Tree,
    q: Positions,
    qd: Rates,
    forces: Rates,
    controls: Controls,
    dt: Duration,
    loads: CallerLoads,
    multipliers: PerRow,
    reactions: Annotated[Array, Out("constraints", 6)],
) -> None:
    """As constraint_forces, at the start of a step of dt, with contacts, limits, dry friction and
    actuators. An equality that is soft in a step has zeros.
    """
    a, applied, hard = scratch("a", tree.nv), scratch("applied", tree.nv), tree.stepped
    solve = ConstraintSolve(tree, (q, qd, forces, controls, dt, loads), a)
    soft, axes, problem = solve.soft, solve.world.axes, solve.soft.problems[CONSTRAINTS]
    compute_z(soft, CONSTRAINTS, axes, solve.rows, a, z := scratch("z", problem.row_count))
    given = soft, CONSTRAINTS, axes, solve.inertias, solve.rows
    of_rows = hard_multipliers(given, solve.efforts, a, z)
    note("All else that acts is the inverse dynamics plus Rᵀλ.")
    inverse_dynamics(tree, q, qd, a, loads, applied)
    for s, _, R in problem.hard_rows(solve.rows):
        add_scaled(applied, of_rows[s], R)
    multipliers.clear()
    reactions.clear()
    outputs = multipliers[: hard.sizes["rows"]], reactions[: hard.sizes["constraints"]]
    constraint_forces(hard, q, qd, applied, loads, *outputs)
