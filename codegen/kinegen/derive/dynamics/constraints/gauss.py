"""Gauss's principle of least constraint: among the x with G x = b, minimise ½ xᵀ M x - fᵀ x.

This is the null-space method: the dependent coordinates are substituted away, so M only has to be
regular on the motions that are left. A link in a loop may be massless, and heavy and light parts of
a model never meet in one sum.
"""

from __future__ import annotations

from typing import Annotated

import sympy as sp

from kinegen.derive.algebra import ldl
from kinegen.derive.algebra.dense import add_scaled, inner, inverse_if, vector
from kinegen.derive.dynamics.constraints.partition import Partition
from kinegen.derive.rigid.factorization import Square
from kinegen.derive.tree.signatures import Rates, RatesOut
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array, scratch, zeros
from kinegen.program.operands import Index, Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, loop, note, require, round_off
from kinegen.program.reductions import total
from kinegen.program.routine import In, Routine
from kinegen_runtime.package.abi import Status

PerPivot = Annotated[Array, In("pivots_of_{kind}", "nv")]

#: The square of the error in an entry of R, in round-offs.
_ROW_NOISE = 100


def minimize(partition: Partition, M: Array, f: Array, b: Array) -> Array:
    tree, c, x = partition.tree, partition.right_side(b), scratch("x", len(f))
    solve_reduced(tree, partition.kind, M, partition.R, partition.pivots, c, f, x)
    partition.back_substitute(x, c)
    return x


def least_multipliers(partition: Partition, efforts: Array) -> Array:
    """The λ of least norm with Gᵀλ = efforts. This overwrites the efforts.

    Each pivot gives one equation u·λ = y, where u is a column of Q in the equations' own units. λ
    lies in the span of those u, which Gram-Schmidt makes orthogonal.
    """
    scale, rows = partition.tree.tables.equation_scale, partition.Q.shape[1]
    u, y = scratch("basis", partition.count, rows), scratch("y", partition.count)
    inverse_squares, out = scratch("inverse_squares", partition.count), zeros("least", rows)
    with loop(0, partition.count) as s:
        note("Forward substitution with Rᵀ.")
        effort = inner(partition.pivots[s], efforts)
        add_scaled(efforts, -effort, partition.R[s])
        y[s] = effort * partition.inverse_sigma(s)
        with loop(0, rows) as i:
            u[s][i] = partition.Q[s][i] * scale[i]
        note("Make this equation orthogonal to the earlier ones, and add its own solution.")
        with loop(0, s) as r:
            overlap = let(inner(u[s], u[r]) * inverse_squares[r])
            y.add_at(s, -overlap * y[r])
            add_scaled(u[s], -overlap, u[r])
        squares = inner(u[s], u[s])
        inverse_squares[s] = inverse_if(squares > 0, squares)
        add_scaled(out, y[s] * inverse_squares[s], u[s])
    return out


@Routine
def solve_reduced(
    tree: Tree,
    kind: str,
    mass: Square,
    R: PerPivot,
    pivots: PerPivot,
    c: Annotated[Array, In("pivots_of_{kind}")],
    forces: Rates,
    x: RatesOut,
) -> None:
    """The independent coordinates of the solution, with zeros for the others."""
    M, dependent = scratch("reduced_mass", tree.nv, tree.nv), zeros("dependent", tree.nv)
    M.copy_from(mass)
    x.copy_from(forces)
    scale = tree.tables.inertia_scale
    bounds = vector("bounds", tree.nv, lambda k: scale[k] + sp.Abs(M[k][k], evaluate=False))
    with loop(0, len(R)) as s:
        _substitute(M, x, R[s], pivots[s], c[s])
        _update_bounds(tree, bounds, R[s], pivots[s])
        add_scaled(dependent, 1, pivots[s])

    def invert(k: Index, pivot: Scalar) -> Scalar:
        is_dependent = let(dependent[k] > 0)
        has_inertia = let(pivot**2 > let(round_off() * bounds[k]) ** 2)
        require(is_dependent | has_inertia, Status.SINGULAR, k)
        return inverse_if(has_inertia & ~is_dependent, pivot)

    note("Factor the reduced matrix, without its dependent coordinates, and solve.")
    ldl.factor(ldl.EliminationTree(tree.nv), M, invert, x=x)


def _substitute(M: Array, f: Array, row: Array, pivot: Array, c: Scalar) -> None:
    """With x = P y + pivot c and P = 1 - pivot rowᵀ, replace M by Pᵀ M P and f likewise."""
    note("Substitute for one dependent coordinate: a symmetric update of rank two.")
    momentum = zeros("momentum", len(f))
    with loop(0, len(f)) as i:
        add_scaled(momentum, pivot[i], M[i])
    inertia = inner(pivot, momentum)
    effort = let(inner(pivot, f) - inertia * c)
    with loop(0, len(f)) as k:
        entry = row[k]
        f.add_at(k, -momentum[k] * c - entry * effort)
        momentum.add_at(k, -let(inertia / 2) * entry)
    with loop(0, len(f)) as i, loop(0, len(f)) as k:
        M[i].add_at(k, -row[i] * momentum[k] - momentum[i] * row[k])


def _update_bounds(tree: Tree, bounds: Array, row: Array, pivot: Array) -> None:
    """They bound the diagonal of Pᵀ M P, and so give the size of each pivot's round-off."""
    bound = total(len(row), lambda k: pivot[k] ** 2 * bounds[k])
    with loop(0, len(row)) as k:
        squared = let(row[k] ** 2)
        noise = _ROW_NOISE * round_off() / tree.tables.coordinate_scale[k] ** 2
        bounds.add_at(k, bound * let(Select(squared > 0, squared + noise, 0)))
