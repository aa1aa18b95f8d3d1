"""The adjoint of the projection that ends a step.

Each of Newton's steps is the least for the rows where it starts, so their end solves no equation of
its own. The gradient goes back through them all.
"""

from __future__ import annotations

from typing import Annotated

from kinegen.derive.dynamics.constraints import rank
from kinegen.derive.dynamics.constraints.equations import Equations
from kinegen.derive.dynamics.constraints.projection import NEWTON_STEPS, last_step
from kinegen.derive.dynamics.constraints.saddle import Saddle
from kinegen.derive.dynamics.mass_matrix import mass_matrix
from kinegen.derive.gradients.constrained import Solution
from kinegen.derive.tree import manifold
from kinegen.derive.tree.signatures import Positions, PositionsOut, Rates, RatesOut
from kinegen.derive.tree.tree import Tree
from kinegen.program.adjoint import Adjoints
from kinegen.program.arrays import Array, each, scratch, stored
from kinegen.program.primitives import Select
from kinegen.program.recorder import loop, note, unless
from kinegen.program.routine import In, Routine

PerRow = Annotated[Array, In("rows")]


def project_state_adjoint(tree: Tree, bar: Adjoints, *arguments: Array) -> None:
    bar.through(projected.call(tree, *arguments))


@Routine
def projected(tree: Tree, q: Positions, qd: Rates, q_out: PositionsOut, qd_out: RatesOut) -> None:
    """As project_state where that succeeds at a regular position, with a plain loop."""
    equations = Equations(tree)
    M, change = scratch("M", tree.nv, tree.nv), scratch("change", tree.nv)
    mass_matrix(tree, q, M)
    q_out.copy_from(q)
    equations.evaluate(q_out, qd)
    is_done, moved, residual = stored("is_done", [0]), scratch("moved", len(q)), equations.residual
    note("Newton's method. A lane that has finished stays where it is.")
    with loop(0, NEWTON_STEPS), unless(was_done := is_done[0]):
        least_change(tree, residual, M, equations.gradient, residual, change)
        manifold.integrate(tree, q_out, change, moved)
        for i in each(len(q)):
            q_out[i] = Select(was_done, q_out[i], moved[i])
        equations.evaluate(q_out, qd)
        is_short = last_step() - rank.scaled_length(tree, change)
        is_done[0] = Select(was_done, 1, Select(is_short, 1, 0))
    with Saddle(tree, M, equations.G).if_irregular():
        rank.require_one_branch(tree, q_out, qd)
    least_change(tree, residual, M, equations.G, equations.velocity_residual, change)
    for k in each(tree.nv):
        qd_out[k] = qd[k] + change[k]


@Routine
def least_change(
    tree: Tree,
    residual: PerRow,
    M: Annotated[Array, In("nv", "nv")],
    G: Annotated[Array, In("rows", "nv")],
    error: PerRow,
    x: RatesOut,
) -> None:
    """The x with G x = -error that is least in the norm of M. The residual decides the rank."""
    _solution(tree, residual, M, G, error, x)


def least_change_adjoint(
    tree: Tree,
    bar: Adjoints,
    residual: Array,
    M: Array,
    G: Array,
    error: Array,
    x: Array,
) -> None:
    solution = _solution(tree, residual, M, G, error, scratch("change", tree.nv))
    bar(error).add(solution.pull_back(bar, bar(x)))
    with loop(0, tree.nv) as i, loop(0, tree.nv) as k:
        bar(M)[i].add_at(k, bar(x)[i] * solution.x[k])
    bar(x).clear()


def _solution(tree: Tree, residual: Array, M: Array, G: Array, error: Array, x: Array) -> Solution:
    saddle, multipliers = Saddle(tree, M, G), scratch("multipliers", len(G))
    with saddle.if_irregular():
        saddle.partition.factor(G, rank.resolution(tree, rank.scaled_error(tree, residual)))
    x.clear()
    multipliers.copy_from(error)
    saddle.cancel(x, multipliers)
    return Solution(saddle, error, x, multipliers)
