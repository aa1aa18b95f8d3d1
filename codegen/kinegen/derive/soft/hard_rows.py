"""The rows of hard constraints: independent equations R a = c that stand for G a + bias = 0.

They are the rows of G's rank-revealing QR factorization, so redundant equations and singular
positions are treated as in forward dynamics. Past the rank, R and c are zero.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Annotated

from kinegen.derive.dynamics.constraints import rank
from kinegen.derive.dynamics.constraints.equations import Equations
from kinegen.derive.dynamics.constraints.partition import Partition
from kinegen.derive.soft import laws
from kinegen.derive.soft.damping import DampingInputs
from kinegen.derive.soft.rows import ConstraintKind, Inputs, Rows, Source
from kinegen.derive.soft.softness import RowInputs
from kinegen.derive.tree.signatures import Positions, Rates
from kinegen.derive.tree.tree import Tree
from kinegen.program.adjoint import Adjoints
from kinegen.program.arrays import Array, scratch
from kinegen.program.linearize import Differential
from kinegen.program.recorder import loop, note
from kinegen.program.routine import Out, Routine

_HARD = ConstraintKind("hard_constraint", laws.equality, is_hard=True)

RowsOut = Annotated[Array, Out("pivots_of_rows", "nv")]
PerRowOut = Annotated[Array, Out("pivots_of_rows")]


def sources(tree: Tree, write: Callable[[Inputs, Rows], None]) -> Iterator[Source[Inputs]]:
    if count := tree.stepped.sizes["pivots_of_rows"]:
        yield Source(_HARD, [tuple(range(tree.nv))] * count, write)


def of_changes(at: DampingInputs, rows: Rows) -> None:
    """R Δa = 0, for accelerations that satisfy the rows already."""
    for s, _, R in at.hard_rows():
        rows(s).write([[*R]], [0], 0)


def of_accelerations(at: RowInputs, rows: Rows) -> None:
    """R a = c."""
    note("The rows of the hard constraints.")
    tree = at.tree.stepped
    count = tree.sizes["pivots_of_rows"]
    R, c = scratch("R", count, tree.nv), scratch("c", count)
    independent_rows(tree, at.q, at.qd, R, c)
    with loop(0, count) as s:
        rows(s).write([[*R[s]]], [c[s]], 0)


@Routine
def independent_rows(tree: Tree, q: Positions, qd: Rates, R: RowsOut, c: PerRowOut) -> None:
    """R and c. At a singular position, they follow the branch that the velocity is on."""
    equations, partition = Equations(tree), Partition(tree)
    equations.evaluate(q, qd)
    rank.resolve_rank_deficiency(q, qd, equations, partition)
    _write(equations, partition, R, c)


@Routine
def regular_rows(tree: Tree, q: Positions, qd: Rates, R: RowsOut, c: PerRowOut) -> None:
    """R and c away from singular positions, where they have a derivative."""
    equations, partition = Equations(tree), Partition(tree)
    equations.evaluate(q, qd)
    partition.factor(equations.G, rank.tolerance_at(equations))
    _write(equations, partition, R, c)


@independent_rows.derivative
def _(tree: Tree, d: Differential, q: Array, qd: Array, R: Array, c: Array) -> None:
    rank.require_one_branch(tree, q, qd)
    d.through(regular_rows.call(tree, q, qd, R, c))


@independent_rows.adjoint
def _(tree: Tree, bar: Adjoints, q: Array, qd: Array, R: Array, c: Array) -> None:
    rank.require_one_branch(tree, q, qd)
    bar.through(regular_rows.call(tree, q, qd, R, c))


def _write(equations: Equations, partition: Partition, R: Array, c: Array) -> None:
    R.flat.copy_from(partition.R)
    c.write(-entry for entry in partition.right_side(equations.bias))
