"""The rows of hard constraints: independent equations R a = c that stand for G a + bias = 0.

They are the rows of G's rank-revealing QR factorization, so redundant equations and singular
positions are treated as in forward dynamics. Past the rank, R and c are zero.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Annotated

from kinegen.derive.algebra.dense import add_scaled, inner, vector
from kinegen.derive.dynamics.constraints import rank
from kinegen.derive.dynamics.constraints.equations import Equations
from kinegen.derive.dynamics.constraints.partition import Partition
from kinegen.derive.soft import laws
from kinegen.derive.soft.damping import DampingInputs
from kinegen.derive.soft.rows import ConstraintKind, Inputs, Rows, Source
from kinegen.derive.soft.softness import RowInputs
from kinegen.derive.tree.signatures import Positions, Rates
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array, scratch, zeros
from kinegen.program.implicit import Root, implicit
from kinegen.program.recorder import loop, note
from kinegen.program.routine import In, Out, Routine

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
    R.flat.copy_from(partition.R)
    c.write(-entry for entry in partition.right_side(equations.bias))


@implicit(independent_rows)
def _(tree: Tree, q: Array, qd: Array, R: Array, c: Array) -> Root:
    """R = T G, where T may be held constant: mixing the rows does not change what they allow.

    So no pivot of the factorization matters, which round-off picks among columns that tie.
    """
    rank.require_one_branch(tree, q, qd)
    equations, partition, scale = Equations(tree), Partition(tree), tree.tables.equation_scale
    call, count = equations.evaluate(q, qd), len(equations.bias)
    partition.factor(equations.G, rank.tolerance_at(equations))
    T, V = zeros("T", len(R), count), scratch("V", *R.shape)
    with loop(0, len(R)) as s:
        rest, scaled = vector("rest", tree.nv, R[s].__getitem__), zeros("scaled", count)
        with loop(0, partition.count) as r:
            add_scaled(rest, -(part := inner(partition.pivots[r], rest)), partition.R[r])
            add_scaled(scaled, part * partition.inverse_sigma(r), partition.Q[r])
        with loop(0, count) as i:
            T[s][i] = scaled[i] / scale[i]
        V[s].copy_from(partition.solve(vector("right", count, lambda i: scaled[i] * scale[i])))
    conflict = vector("conflict", count, lambda i: equations.bias[i] / scale[i])
    partition.keep_redundant_part(conflict)
    e = vector("e", count, lambda i: conflict[i] / scale[i])
    mixed = scratch("mixed_R", *R.shape), scratch("mixed_c", len(c))
    calls = call, mixed_rows.call(tree, T, V, e, equations.G, equations.bias, *mixed)
    return Root([R, c], mixed, calls, lambda *_: None)


@Routine
def mixed_rows(
    tree: Tree,
    T: Annotated[Array, In("pivots_of_rows", "rows")],
    V: Annotated[Array, In("pivots_of_rows", "nv")],
    e: Annotated[Array, In("rows")],
    G: Annotated[Array, In("rows", "nv")],
    bias: Annotated[Array, In("rows")],
    R: RowsOut,
    c: PerRowOut,
) -> None:
    """R = T G and c = -T bias - V Gᵀe. The last term is zero, but if redundant equations conflict
    by e, its derivative is that of their least-squares solution.
    """
    R.clear()
    c.clear()
    with loop(0, len(R)) as s, loop(0, len(G)) as i:
        c.add_at(s, -T[s][i] * bias[i])
        with loop(0, tree.nv) as k:
            R[s].add_at(k, T[s][i] * G[i][k])
            c.add_at(s, -V[s][k] * e[i] * G[i][k])
