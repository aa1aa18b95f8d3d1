"""Solves M x + Gᵀλ = f and G x = b for independent rows, in code that keeps a tree's zeros.

With M = Lᵀ D L and Y = G L⁻¹, the Delassus matrix G M⁻¹ Gᵀ is Y D⁻¹ Yᵀ (Featherstone, 8.2). This is
the quick way. It says when it cannot be trusted, and `gauss` then takes over.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from typing import Annotated

from kinegen.derive.algebra.vectors import dot
from kinegen.derive.dynamics.mass_matrix import UNROLLED
from kinegen.derive.items.contacts import row_owners
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array
from kinegen.program.operands import Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, loop, note, round_off
from kinegen.program.routine import In, Out, Routine

#: Past this many rows, the unrolled code would take too long to compile.
_MOST_ROWS = 48
#: A pivot is trusted if it is this part of its diagonal entry, and for the sake of single precision
#: this many round-offs. The solution then loses about as many digits, and no more.
_LEAST_PIVOT, _LEAST_PIVOT_ROUND_OFFS = 1e-4, 1e4
#: Without pivoting, a constraint's weight can come out this many times too large.
_WEIGHT_MARGIN = 5

#: By rows, the entries left of the diagonal that are not zero.
Triangle = dict[int, dict[int, Scalar]]


def applies_to(tree: Tree, kind: str) -> bool:
    """More constraints than coordinates are always redundant."""
    is_small = tree.sizes[kind] <= _MOST_ROWS and tree.path_total <= UNROLLED
    can_hold = tree.sizes["rows"] <= tree.nv and not tree.flexible
    return tree.tries_range_space and is_small and can_hold


def least_pivot_part() -> Scalar:
    return let(_LEAST_PIVOT + _LEAST_PIVOT_ROUND_OFFS * round_off())


def least_weight(tree: Tree) -> float:
    return _WEIGHT_MARGIN * tree.redundancy.distinct


@Routine
def factor_range_space(
    tree: Tree,
    kind: str,
    M: Annotated[Array, In("nv", "nv")],
    G: Annotated[Array, In("{kind}", "nv")],
    active: Annotated[Array, In("contacts_in_{kind}")],
    L: Annotated[Array, Out("nv", "nv")],
    Y: Annotated[Array, Out("{kind}", "nv")],
    delassus: Annotated[Array, Out("{kind}", "{kind}")],
    is_regular: Annotated[Array, Out(1)],
) -> None:
    """The factors, with the inverse of D on each diagonal, and a positive number if they hold."""
    inboard, supports, pivots = _inboard(tree), _supports(tree, kind), _Pivots()
    note("Factor M, outermost coordinate first.")
    outboard = {k: [i for i in inboard if k in inboard[i]] for k in inboard}
    order = list(inboard)[::-1]
    lower, inverse_D = pivots.factor(order, outboard, lambda k, i: M[k][i])
    for k, row in lower.items():
        L[k][k] = inverse_D[k]
        for i, entry in row.items():
            L[i][k] = entry

    note("Take each row of G through L.")
    y = [_forward(lower, {k: G[r][k] for k in order if k in S}) for r, S in enumerate(supports)]
    for r, row in enumerate(y):
        for k, entry in row.items():
            Y[r][k] = entry

    note("Factor the Delassus matrix. An inactive contact's rows are zero, and get a pivot of one.")
    weighted = [{k: let(entry * inverse_D[k]) for k, entry in row.items()} for row in y]
    idle = [0] * tree.sizes["rows"] + [1 - active[n] for n, _ in row_owners(tree) if active.size]
    lower, inverse_D = pivots.factor_dense(
        len(G), lambda r, s: _product(weighted[r], y[s]) + (idle[r] if r == s else 0)
    )
    for r, row in lower.items():
        delassus[r][: r + 1].write([*row.values(), inverse_D[r]])

    _require_distinct_constraints(tree, G, supports, pivots)
    is_regular[0] = pivots.margin


def _require_distinct_constraints(
    tree: Tree, G: Array, supports: list[set[int]], pivots: _Pivots
) -> None:
    """Light links could hide an equation that only rounding keeps from repeating the others."""
    note("Geometry alone must make the constraints independent too.")
    scales = tree.redundancy
    A = [
        {k: let(G[r][k] * let(scales.coordinate_scales[k] / scale)) for k in sorted(supports[r])}
        for r, scale in enumerate(scales.equation_scales)
    ]
    least = least_weight(tree) ** 2
    pivots.factor_dense(len(A), lambda r, s: _product(A[r], A[s]), least)


@Routine
def cancel_in_range_space(
    tree: Tree,
    kind: str,
    width: int,
    L: Annotated[Array, In("nv", "nv")],
    Y: Annotated[Array, In("{kind}", "nv")],
    delassus: Annotated[Array, In("{kind}", "{kind}")],
    efforts: Annotated[Array, Out("nv", "width")],
    errors: Annotated[Array, Out("{kind}", "width")],
) -> None:
    """Replace each column of f and b by the x and lambda with M x + G' lambda = -f and G x = -b."""
    inboard, supports = _inboard(tree), _supports(tree, kind)
    of_mass = {k: {i: L[i][k] for i in inboard if k in inboard[i]} for k in reversed(inboard)}
    of_rows = {r: {s: delassus[r][s] for s in range(r)} for r in range(len(Y))}
    with loop(0, width) if width > 1 else nullcontext(0) as column:
        z = _forward(of_mass, {k: efforts[k][column] for k in of_mass})
        free = {k: let(L[k][k] * entry) for k, entry in z.items()}
        misses = {
            r: errors[r][column] - _product({k: Y[r][k] for k in support}, free)
            for r, support in enumerate(supports)
        }
        shares = _forward(of_rows, misses)
        multipliers = _backward(of_rows, {r: delassus[r][r] * x for r, x in shares.items()})
        for r, multiplier in multipliers.items():
            errors[r][column] = multiplier
        for k in z:
            carried = _product({r: Y[r][k] for r, S in enumerate(supports) if k in S}, multipliers)
            z[k] = -L[k][k] * let(z[k] + carried)
        for k, x in _backward(of_mass, z).items():
            efforts[k][column] = x


class _Pivots:
    """Factors symmetric matrices as U D Uᵀ, and keeps count of whether the pivots are sound."""

    def __init__(self) -> None:
        #: Positive while they all are.
        self.margin: Scalar = 1
        self._part = least_pivot_part()

    def factor(
        self,
        order: Iterable[int],
        earlier: dict[int, list[int]],
        entry: Callable[[int, int], Scalar],
        least: float = 0,
    ) -> tuple[Triangle, dict[int, Scalar]]:
        """U and the inverse of D. Each row of U has entries only in its `earlier` columns."""
        U: Triangle = {}
        inverse_D: dict[int, Scalar] = {}
        for k in order:
            UD: dict[int, Scalar] = {}
            for i in (i for i in U if i in earlier[k]):
                UD[i] = let(entry(k, i) - _product(U[i], UD))
            U[k] = {i: let(x * inverse_D[i]) for i, x in UD.items()}
            pivot = let((diagonal := let(entry(k, k))) - _product(U[k], UD))
            self.margin = let(Select(self.margin, pivot - (least or self._part * diagonal), 0))
            inverse_D[k] = let(1 / pivot) if pivot != 0 else pivot
        return U, inverse_D

    def factor_dense(
        self, size: int, entry: Callable[[int, int], Scalar], least: float = 0
    ) -> tuple[Triangle, dict[int, Scalar]]:
        return self.factor(range(size), {r: list(range(r)) for r in range(size)}, entry, least)


def _product(a: dict[int, Scalar], b: dict[int, Scalar]) -> Scalar:
    shared = sorted(a.keys() & b.keys())
    return dot([a[k] for k in shared], [b[k] for k in shared])


def _forward(U: Triangle, b: dict[int, Scalar]) -> dict[int, Scalar]:
    """U⁻¹ b, for entries in the order of U's rows."""
    x: dict[int, Scalar] = {}
    for k, entry in b.items():
        x[k] = let(entry - _product(U[k], x))
    return x


def _backward(U: Triangle, b: dict[int, Scalar]) -> dict[int, Scalar]:
    """U⁻ᵀ b."""
    x: dict[int, Scalar] = {}
    for k in reversed(U):
        x[k] = let(b[k] - _product({i: U[i][k] for i in x if k in U[i]}, x))
    return x


def _inboard(tree: Tree) -> dict[int, set[int]]:
    """For each coordinate, inboard ones first: those that elimination couples it to."""
    inboard: dict[int, set[int]] = {}
    for k in tree.tables.elimination_order.values.tolist():
        parent = tree.tables.inboard_coordinate[k]
        inboard[k] = inboard[parent] | {parent} if parent >= 0 else set()
    return inboard


def _supports(tree: Tree, kind: str) -> list[set[int]]:
    """For each row, the coordinates at which it can be other than zero once it is through L."""
    inboard = _inboard(tree)

    def moving(targets: Sequence[str]) -> set[int]:
        if any("position" not in tree.provides[target] for target in targets):
            return set(inboard)
        bodies = (i for target in targets for i in tree.path(tree.targets[target].body))
        return {j for i in bodies for k in tree.bodies[i].coordinates for j in inboard[k] | {k}}

    held = [(item.ends, tree.constraint_rows[str(item.name)]) for item in tree.constraints]
    held += [((str(item.target),) * 2, len(item.axes)) for item in tree.contacts]
    return [moving(targets) for targets, count in held for _ in range(count)][: tree.sizes[kind]]
