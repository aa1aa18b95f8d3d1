"""Takes a drifted state back on to its constraints, by the least change in the norm of M."""

from __future__ import annotations

import math
from collections.abc import Iterator

from kinegen.derive.dynamics.constraints import rank
from kinegen.derive.dynamics.constraints.equations import Equations
from kinegen.derive.dynamics.constraints.saddle import Saddle
from kinegen.derive.dynamics.split_mass import mass_to_solve
from kinegen.derive.tree import manifold
from kinegen.derive.tree.signatures import Positions, PositionsOut, Rates, RatesOut
from kinegen.derive.tree.tree import Tree
from kinegen.model.items.constraints import ConnectorCoordinate
from kinegen.program.arrays import Array, each, scratch
from kinegen.program.iteration import iterate, until
from kinegen.program.operands import Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, note, require, round_off
from kinegen.program.routine import Routine
from kinegen_runtime.package.abi import Status

NEWTON_STEPS = 12
#: Newton's method ends with a scaled step this short, and for the sake of single precision this
#: many round-offs. What it leaves is of the order of its square.
_LAST_STEP, _LAST_STEP_ROUND_OFFS = 5e-10, 250


def last_step() -> Scalar:
    return let(_LAST_STEP + _LAST_STEP_ROUND_OFFS * round_off())


@Routine
def project_state(
    tree: Tree, q: Positions, qd: Rates, q_out: PositionsOut, qd_out: RatesOut
) -> None:
    """The nearby state that satisfies the constraints: Newton's method for q, one solve for qd."""
    equations = Equations(tree)
    M, change = mass_to_solve(tree, q), scratch("change", tree.nv)

    def find_change(G: Array, error: Array) -> None:
        """This overwrites the error."""
        saddle = Saddle(tree, M, G)
        with saddle.if_irregular():
            least = rank.resolution(tree, rank.scaled_error(tree, equations.residual))
            saddle.partition.factor(G, least)
            rank.straighten(q_out, qd, G, error, saddle.partition, least)
        change.clear()
        saddle.cancel(change, error, finds_multipliers=False)

    q_out.copy_from(q)
    equations.evaluate(q_out, qd)
    for row, jump in _jumps(tree):
        bound = let(let(jump / 2) ** 2)
        require(Select(bound, bound - equations.residual[row] ** 2, 1), Status.NOT_ASSEMBLED)
    short = last_step()
    note("Newton's method. Its last step starts from a tiny error, which makes its rate right too.")
    with iterate(NEWTON_STEPS, Status.OK, exact_derivatives=1):
        find_change(equations.gradient, equations.residual)
        moved = scratch("moved", len(q))
        manifold.integrate(tree, q_out, change, moved)
        q_out.copy_from(moved)
        equations.evaluate(q_out, qd)
        until(short - rank.scaled_length(tree, change))
    note("It must have settled, and redundant equations must agree up to the model's rounding.")
    for error in rank.scaled_length(tree, change), rank.scaled_error(tree, equations.residual):
        require(rank.negligible_weight(tree) + short - error, Status.NOT_ASSEMBLED)
    find_change(equations.G, equations.velocity_residual)
    for k in each(tree.nv):
        qd_out[k] = qd[k] + change[k]


@Routine
def require_assembled(tree: Tree, q: Positions, qd: Rates) -> None:
    """Refuse a start from which taking out the drift would move the mechanism visibly."""
    equations = Equations(tree)
    equations.evaluate(q, qd)
    error = rank.scaled_error(tree, equations.residual)
    require(tree.redundancy.farthest_start - error, Status.OFF_CONSTRAINTS)


def _jumps(tree: Tree) -> Iterator[tuple[int, Scalar]]:
    """The equations that jump when an angle wraps, and by how much.

    Newton's method would take that for drift, and spin the mechanism to another state.
    """
    row, markers = 0, tree.assembly.markers
    for name, count in tree.constraint_rows.items():
        item = tree.assembly.items[name]
        if isinstance(item, ConnectorCoordinate) and not item.velocity_level:
            for end, factor in zip(item.ends, (1, tree.value(item.factor1)), strict=True):
                if factor != 0 and markers[end].wraps:
                    yield row, 2 * math.pi * factor
        row += count
