"""Solves with a mass matrix as M = Lᵀ D L, which keeps a tree's zeros (Featherstone, 6.5)."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated

from kinegen.derive.algebra.vectors import dot
from kinegen.derive.joints.base import Values
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array, chain, each, zeros
from kinegen.program.operands import Index, Scalar
from kinegen.program.recorder import let, loop, note, require, round_off
from kinegen.program.routine import In, Out, Routine
from kinegen_runtime.package.abi import Status

#: Up to this `Tree.path_total`, factoring and the solve for a matrix's column are unrolled.
_UNROLLED_SOLVE = 300


def inverse_pivot(pivot: Scalar, scale: Scalar, coordinate: Index) -> Scalar:
    """1 / pivot, after stopping the program if the pivot is round-off beside its scale.

    A negative pivot passes: unphysical inertias are used as given.
    """
    pivot = let(pivot)
    require(pivot**2 - let(round_off() * let(scale)) ** 2, Status.SINGULAR, coordinate)
    return let(1 / pivot) if pivot != 0 else pivot


def solve_unrolled(tree: Tree, M: list[list[Scalar]], efforts: Values) -> list[Scalar]:
    """M⁻¹ efforts. This overwrites M."""
    order, x = tree.tables.elimination_order.values.tolist(), list(efforts)
    L: dict[int, dict[int, Scalar]] = {}
    for position, k in reversed(list(enumerate(order))):
        note(f"Eliminate coordinate {k}.")
        inverse = inverse_pivot(M[k][k], tree.inertia_scales[k], k)
        coupled = [i for i in order[:position] if M[k][i] != 0]
        L[k] = {i: let(let(M[k][i]) * inverse) for i in coupled}
        for count, i in enumerate(coupled, start=1):
            x[i] = let(x[i] - L[k][i] * let(x[k]))
            for j in coupled[:count]:
                M[i][j] = let(M[i][j] - L[k][i] * M[k][j])
        x[k] = let(x[k]) * inverse
    note("Substitute back.")
    for k in order:
        x[k] = let(x[k] - dot(L[k].values(), [x[i] for i in L[k]]))
    return x


@Routine
def factor(tree: Tree, M: Annotated[Array, Out("nv", "nv")]) -> None:
    """Replace a mass matrix by L, with the inverse of D on the diagonal."""
    if _is_unrolled(tree):
        _factor_unrolled(tree, M)
        return
    tables = tree.tables
    inboard = tables.inboard_coordinate
    note("Eliminate each coordinate from those inboard of it, outermost first.")
    with loop(0, tree.nv, reverse=True) as position:
        k = tables.elimination_order[position]
        M[k][k] = inverse = inverse_pivot(M[k][k], tables.inertia_scale[k], k)
        with chain(inboard[k], inboard) as i:
            ratio = let(M[k][i] * inverse)
            with chain(i, inboard) as j:
                M[i].add_at(j, -ratio * M[k][j])
            M[k][i] = ratio


@Routine
def solve_factored(
    tree: Tree,
    width: int,
    L: Annotated[Array, In("nv", "nv")],
    x: Annotated[Array, Out("nv", "width")],
) -> None:
    """Multiply a matrix of some width by the inverse of a factored mass matrix."""
    order, inboard = tree.tables.elimination_order, tree.tables.inboard_coordinate
    if width > 1 and _is_unrolled(tree):
        _solve_columns(tree, L, lambda k, column: x[k][column], x)
        return
    note("Inward: divide by L'.")
    with loop(0, tree.nv, reverse=True) as position:
        k = order[position]
        with chain(inboard[k], inboard) as i, loop(0, width) as column:
            x[i].add_at(column, -L[k][i] * x[k][column])
    note("Outward: divide by D, then by L.")
    with loop(0, tree.nv) as position:
        k = order[position]
        with loop(0, width) as column:
            x[k][column] = L[k][k] * x[k][column]
        with chain(inboard[k], inboard) as i, loop(0, width) as column:
            x[k].add_at(column, -L[k][i] * x[i][column])


@Routine
def cancel_columns(
    tree: Tree,
    L: Annotated[Array, In("nv", "nv")],
    efforts: Annotated[Array, In("nv", "nv")],
    x: Annotated[Array, Out("nv", "nv")],
) -> None:
    """The x with M x + efforts = 0, for a factored mass matrix."""
    if _is_unrolled(tree):
        _solve_columns(tree, L, lambda k, column: -efforts[k][column], x)
        return
    for i in each(x.size):
        x.flat[i] = -efforts.flat[i]
    solve_factored(tree, tree.nv, L, x)


@Routine
def invert_factored(
    tree: Tree, L: Annotated[Array, In("nv", "nv")], x: Annotated[Array, Out("nv", "nv")]
) -> None:
    """The inverse of a factored mass matrix."""
    if _is_unrolled(tree):
        # Each row of the identity is a stretch of this.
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


def _inboard(tree: Tree) -> dict[int, list[int]]:
    """In the order of elimination, inboard first: the columns in each row of L."""
    inboard: dict[int, list[int]] = {}
    for k in tree.tables.elimination_order.values.tolist():
        parent = tree.tables.inboard_coordinate[k]
        inboard[k] = [*inboard[parent], parent] if parent >= 0 else []
    return inboard


def _factor_unrolled(tree: Tree, M: Array) -> None:
    """A row at a time, each from the finished rows outboard of it."""
    inboard = _inboard(tree)
    L: dict[int, dict[int, Scalar]] = {}
    DL: dict[int, dict[int, Scalar]] = {}
    for k in reversed(inboard):
        note(f"Eliminate coordinate {k}.")
        outboard = [n for n in L if k in L[n]]
        DL[k] = {
            i: let(M[k][i] - dot([L[n][k] for n in outboard], [DL[n][i] for n in outboard]))
            for i in (k, *inboard[k])
        }
        M[k][k] = inverse = inverse_pivot(DL[k][k], tree.inertia_scales[k], k)
        L[k] = {i: let(DL[k][i] * inverse) for i in inboard[k]}
        for i, entry in L[k].items():
            M[k][i] = entry


def _solve_columns(tree: Tree, L: Array, given: Callable[[int, Index], Scalar], x: Array) -> None:
    """With the loop over columns outermost, where the compiler can vectorise it."""
    inboard = _inboard(tree)
    order = list(inboard)
    with loop(0, x.shape[1]) as column:
        y = [given(k, column) for k in range(tree.nv)]
        for k in reversed(order):
            for i in inboard[k]:
                y[i] = let(y[i] - L[k][i] * y[k])
        for k in order:
            y[k] = let(
                L[k][k] * y[k] - dot([L[k][i] for i in inboard[k]], [y[i] for i in inboard[k]])
            )
            x[k][column] = y[k]
