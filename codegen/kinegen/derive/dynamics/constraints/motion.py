"""The accelerations of a constrained model, and the multipliers that go with them."""

from __future__ import annotations

from kinegen.derive.dynamics.constraints import rank
from kinegen.derive.dynamics.constraints.equations import Equations
from kinegen.derive.dynamics.constraints.gauss import least_constrained, require_inertia
from kinegen.derive.dynamics.constraints.partition import Partition
from kinegen.derive.dynamics.mass_matrix import mass_matrix
from kinegen.derive.tree.signatures import Positions, Rates, RatesOut
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array, scratch
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, loop, note
from kinegen.program.reductions import total
from kinegen.program.routine import Routine


@Routine
def constrained_accelerations(
    tree: Tree, q: Positions, qd: Rates, surplus: Rates, out: RatesOut
) -> None:
    """Those that efforts cause, beyond the efforts which the open tree needs for zero qdd."""
    partition, bias = rank.acceleration_equations(tree, q, qd)
    M = scratch("M", tree.nv, tree.nv)
    mass_matrix(tree, q, M)
    with loop(0, len(bias)) as i:
        bias[i] = -bias[i]
    require_inertia(least_constrained(partition, M, surplus, bias, out))


def least_multipliers(tree: Tree, equations: Equations, efforts: Array, out: Array) -> None:
    """The least λ with Gᵀλ = efforts. This overwrites the efforts.

    Each pivot gives one equation b·λ = y, and λ is least in the span of those b.
    """
    partition, rows = Partition(tree), len(out)
    error = rank.scaled_error(tree, equations.residual)
    partition.factor(equations.G, rank.resolution(tree, error))
    b, y = scratch("spans", partition.count, rows), scratch("shares", partition.count)
    inverse_squares = scratch("inverse_squares", partition.count)
    out.clear()
    with loop(0, partition.count) as s:
        note("The part of the efforts that this pivot's row carries.")
        carried = total(tree.nv, lambda k: partition.pivots[s][k] * efforts[k])
        with loop(0, tree.nv) as k:
            efforts.add_at(k, -carried * partition.rows[s][k])
        y[s] = carried * partition.inverse_weight(s)
        with loop(0, rows) as i:
            b[s][i] = partition.blends[s][i] * tree.tables.equation_scale[i]
        note("Make its equation orthogonal to the earlier ones, and add its own solution.")
        with loop(0, s) as r:
            overlap = let(total(rows, lambda i: b[s][i] * b[r][i]) * inverse_squares[r])
            y.add_at(s, -overlap * y[r])
            with loop(0, rows) as i:
                b[s].add_at(i, -overlap * b[r][i])
        squares = total(rows, lambda i: b[s][i] ** 2)
        inverse_squares[s] = Select(squares, 1 / let(Select(squares, squares, 1)), 0)
        with loop(0, rows) as i:
            out.add_at(i, b[s][i] * y[s] * inverse_squares[s])
