"""Gauss's principle of least constraint: among the x with G x = b, minimise ½ xᵀ M x - fᵀ x.

The dependent coordinates are substituted away, so M only has to be regular on the motions that are
left. A link in a loop may be massless, and heavy and light parts of a model never meet in one sum.
"""

from __future__ import annotations

from typing import Annotated

import sympy as sp

from kinegen.derive.dynamics.constraints.partition import Partition
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array, scratch, zeros
from kinegen.program.operands import Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, loop, note, require, round_off
from kinegen.program.reductions import total
from kinegen.program.routine import In, Out, Routine
from kinegen_runtime.package.abi import Status

PerPivot = Annotated[Array, In("pivots_of_{kind}", "nv")]

#: A row's entries may be wrong by some round-offs. This is the square of how many.
_ROW_NOISE = 100


def least_constrained(
    partition: Partition, M: Array, forces: Array, right_side: Array, x: Array
) -> Array:
    """Find x. Returns a mark for each coordinate whose motion has no inertia, and is left zero."""
    tree, targets = partition.tree, partition.targets(right_side)
    massless = scratch("massless", tree.nv)
    reduced = partition.rows, partition.pivots, targets
    solve_reduced(tree, partition.kind, M, *reduced, forces, x, massless)
    partition.complete(x, targets)
    return massless


def least_multipliers(partition: Partition, efforts: Array, out: Array) -> None:
    """The least λ with Gᵀλ = efforts. This overwrites the efforts.

    Each pivot gives one equation b·λ = y, and λ is least in the span of those b.
    """
    tree, rows = partition.tree, len(out)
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


def require_inertia(massless: Array) -> None:
    with loop(0, len(massless)) as k:
        require(1 - massless[k], Status.SINGULAR, k)


@Routine
def solve_reduced(
    tree: Tree,
    kind: str,
    mass: Annotated[Array, In("nv", "nv")],
    rows: PerPivot,
    pivots: PerPivot,
    targets: Annotated[Array, In("pivots_of_{kind}")],
    forces: Annotated[Array, In("nv")],
    x: Annotated[Array, Out("nv")],
    massless: Annotated[Array, Out("nv")],
) -> None:
    """The independent coordinates of the solution, with zeros for the others."""
    M, scale = scratch("reduced_mass", tree.nv, tree.nv), scratch("inertia_bound", tree.nv)
    dependent = zeros("dependent", tree.nv)
    M.copy_from(mass)
    x.copy_from(forces)
    with loop(0, tree.nv) as k:
        scale[k] = tree.tables.inertia_scale[k] + sp.Abs(M[k][k], evaluate=False)
    with loop(0, len(rows)) as s:
        _substitute(M, x, rows[s], pivots[s], targets[s])
        _pass_bound_on(tree, scale, rows[s], pivots[s])
        with loop(0, tree.nv) as k:
            dependent.add_at(k, pivots[s][k])

    note("Gaussian elimination, last coordinate first, which passes over the dependent ones.")
    with loop(0, tree.nv, reverse=True) as k:
        pivot = M[k][k]
        is_regular = let(pivot**2 - let(round_off() * scale[k]) ** 2)
        massless[k] = Select(dependent[k], 0, Select(is_regular, 0, 1))
        counts = let(Select(dependent[k], 0, is_regular))
        M[k][k] = inverse = let(Select(counts, 1 / let(Select(counts, pivot, 1)), 0))
        with loop(0, k) as i:
            ratio = let(M[k][i] * inverse)
            x.add_at(i, -ratio * x[k])
            with loop(0, i + 1) as j:
                M[i].add_at(j, -ratio * M[k][j])
    with loop(0, tree.nv) as k:
        x[k] = M[k][k] * let(x[k] - total(k, lambda i: M[k][i] * x[i]))


def _substitute(M: Array, f: Array, row: Array, pivot: Array, target: Scalar) -> None:
    """With x = P y + pivot target and P = 1 - pivot rowᵀ, replace M by Pᵀ M P and f likewise."""
    count, momentum = len(f), zeros("momentum", len(f))
    note("The momentum of the pivot's motion, and that motion's own inertia and effort.")
    with loop(0, count) as i, loop(0, count) as k:
        momentum.add_at(k, M[i][k] * pivot[i])
    inertia = total(count, lambda k: pivot[k] * momentum[k])
    effort = let(total(count, lambda k: pivot[k] * f[k]) - inertia * target)
    note("Each coordinate in the row drags that motion along.")
    with loop(0, count) as k:
        entry = row[k]
        f.add_at(k, -momentum[k] * target - entry * effort)
        momentum.add_at(k, -let(inertia / 2) * entry)
    with loop(0, count) as i, loop(0, count) as k:
        M[i].add_at(k, -row[i] * momentum[k] - momentum[i] * row[k])


def _pass_bound_on(tree: Tree, bounds: Array, row: Array, pivot: Array) -> None:
    """The most inertia that each coordinate can move is what its round-off is measured by."""
    bound = total(len(row), lambda k: pivot[k] ** 2 * bounds[k])
    with loop(0, len(row)) as k:
        squared = let(row[k] ** 2)
        noise = _ROW_NOISE * round_off() / tree.tables.coordinate_scale[k] ** 2
        bounds.add_at(k, bound * let(Select(squared, squared + noise, 0)))
