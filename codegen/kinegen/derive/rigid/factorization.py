"""Solves with a mass matrix as M = Lᵀ D L, whose elimination tree is the robot's own."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated

from kinegen.derive.algebra import ldl
from kinegen.derive.joints.base import Values
from kinegen.derive.tree.signatures import SquareOut
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array, each, zeros
from kinegen.program.operands import Index, Scalar
from kinegen.program.recorder import let, loop, note, require, round_off
from kinegen.program.routine import In, Out, Routine
from kinegen_runtime.package.abi import Status

Square = Annotated[Array, In("nv", "nv")]

#: Up to this `Tree.path_total`, factoring and the solve for a matrix's column are unrolled.
_UNROLLED_SOLVE = 300


def elimination_tree(tree: Tree) -> ldl.EliminationTree:
    tables = tree.tables
    return ldl.EliminationTree(tree.nv, tables.elimination_order, tables.inboard_coordinate)


def inverse_pivot(pivot: Scalar, scale: Scalar, coordinate: Index) -> Scalar:
    """1 / pivot, after stopping the program if the pivot is round-off relative to its scale.

    A negative pivot passes: unphysical inertias are used as given.
    """
    pivot = let(pivot)
    require(pivot**2 > let(round_off() * let(scale)) ** 2, Status.SINGULAR, coordinate)
    return let(1 / pivot) if pivot != 0 else pivot


def _pivot_rule(tree: Tree) -> ldl.PivotRule:
    def invert(k: Index, pivot: Scalar) -> Scalar:
        scales = tree.inertia_scales if isinstance(k, int) else tree.tables.inertia_scale
        return inverse_pivot(pivot, scales[k], k)

    return invert


def solve_unrolled(tree: Tree, M: list[list[Scalar]], efforts: Values) -> list[Scalar]:
    """M⁻¹ efforts."""
    note("Factor the mass matrix as Lᵀ D L, and solve.")
    factors = ldl.Unrolled.factor(elimination_tree(tree), lambda k, i: M[k][i], _pivot_rule(tree))
    x = factors.solve(dict(enumerate(efforts)))
    return [x[k] for k in range(tree.nv)]


@Routine
def factor(tree: Tree, M: SquareOut) -> None:
    """Replace a mass matrix by L, with the inverse of D on the diagonal."""
    if _is_unrolled(tree):
        ldl.Unrolled.factor(elimination_tree(tree), lambda k, i: M[k][i], _pivot_rule(tree), M)
    else:
        ldl.factor(elimination_tree(tree), M, _pivot_rule(tree))


@Routine
def solve_factored(
    tree: Tree, width: int, L: Square, x: Annotated[Array, Out("nv", "width")]
) -> None:
    """Multiply a matrix of some width by the inverse of a factored mass matrix."""
    ldl.solve(elimination_tree(tree), L, x)


@Routine
def solve_negated(tree: Tree, L: Square, efforts: Square, x: SquareOut) -> None:
    """-M⁻¹ efforts, for a factored mass matrix."""
    if _is_unrolled(tree):
        _solve_columns(tree, L, lambda k, column: -efforts[k][column], x)
        return
    for i in each(x.size):
        x.flat[i] = -efforts.flat[i]
    solve_factored(tree, tree.nv, L, x)


@Routine
def invert_factored(tree: Tree, L: Square, x: SquareOut) -> None:
    """The inverse of a factored mass matrix."""
    if _is_unrolled(tree):
        # Each row of the identity is a slice of this.
        band = zeros("band", 2 * tree.nv + 1)
        band[tree.nv] = 1
        _solve_columns(tree, L, lambda k, column: band[tree.nv - k + column], x)
        return
    x.clear()
    for k in each(tree.nv):
        x[k][k] = 1
    solve_factored(tree, tree.nv, L, x)


def _is_unrolled(tree: Tree) -> bool:
    return tree.path_total <= _UNROLLED_SOLVE and not tree.flexible


def _solve_columns(tree: Tree, L: Array, given: Callable[[int, Index], Scalar], x: Array) -> None:
    """With the loop over columns outermost, where the compiler can vectorise it."""
    factors = ldl.Unrolled.read(elimination_tree(tree), L)
    with loop(0, tree.nv) as column:
        for k, entry in factors.solve({k: given(k, column) for k in range(tree.nv)}).items():
            x[k][column] = entry
