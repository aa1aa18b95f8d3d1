"""The range-space method for the KKT system, unrolled with the tree's zeros.

With M = Lᵀ D L and Y = G L⁻¹, the Delassus matrix G M⁻¹ Gᵀ is Y D⁻¹ Yᵀ (Featherstone, 8.2). It
needs independent rows, and checks its pivots. Where one is too small, `gauss` takes over.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Annotated

import sympy as sp

from kinegen.derive.algebra.ldl import EliminationTree, Unrolled, sparse_dot
from kinegen.derive.dynamics.mass_matrix import UNROLLED
from kinegen.derive.items.contacts import row_owners
from kinegen.derive.rigid.factorization import Square, elimination_tree
from kinegen.derive.tree.signatures import SquareOut
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array, Table
from kinegen.program.operands import Scalar
from kinegen.program.recorder import let, loop, note, round_off
from kinegen.program.routine import In, Out, Routine

#: Past this many rows, the unrolled code would take too long to compile.
_MOST_ROWS = 48
#: The least ratio of a pivot to its diagonal entry, which bounds the digits that a solve loses: a
#: constant, and for float32 a number of round-offs.
_LEAST_PIVOT, _LEAST_PIVOT_ROUND_OFFS = 1e-4, 1e4
#: Without pivoting, the factors can overestimate the least singular value by this factor.
_SINGULAR_VALUE_MARGIN = 5


def applies_to(tree: Tree, kind: str) -> bool:
    """More constraints than coordinates are always redundant."""
    is_small = tree.sizes[kind] <= _MOST_ROWS and tree.path_total <= UNROLLED
    can_hold = tree.sizes["rows"] <= tree.nv and not tree.flexible
    return tree.tries_range_space and is_small and can_hold


def least_pivot_ratio() -> Scalar:
    return let(_LEAST_PIVOT + _LEAST_PIVOT_ROUND_OFFS * round_off())


def least_gram_pivot(tree: Tree) -> float:
    """For the scaled G Gᵀ. In G M⁻¹ Gᵀ, light links could hide a nearly redundant equation."""
    return (_SINGULAR_VALUE_MARGIN * tree.redundancy.distinct) ** 2


@Routine
def factor_range_space(
    tree: Tree,
    kind: str,
    M: Square,
    G: Annotated[Array, In("{kind}", "nv")],
    active: Annotated[Array, In("contacts_in_{kind}")],
    L: SquareOut,
    Y: Annotated[Array, Out("{kind}", "nv")],
    delassus: Annotated[Array, Out("{kind}", "{kind}")],
    regular: Annotated[Array, Out(1)],
) -> None:
    """Y, the factors of M and of the Delassus matrix, and whether every pivot is large enough."""
    supports, is_regular = _supports(tree, kind), sp.true

    def factor(
        rows: EliminationTree, entry: Callable[[int, int], Scalar], out: Array | None
    ) -> Unrolled:
        def invert(k: int, pivot: Scalar) -> Scalar:
            nonlocal is_regular
            least = least_pivot_ratio() * let(entry(k, k)) if out else least_gram_pivot(tree)
            is_regular = let(is_regular & (pivot > least))
            return 1 / pivot if pivot != 0 else pivot

        return Unrolled.factor(rows, entry, invert, out)

    note("Factor M.")
    mass = factor(elimination_tree(tree), lambda k, i: M[k][i], L)
    note("Y = G L⁻¹.")
    y = [mass.inward({k: G[r][k] for k in support}) for r, support in enumerate(supports)]
    for r, row in enumerate(y):
        for k, entry in row.items():
            Y[r][k] = entry

    note("Factor the Delassus matrix. An inactive contact's rows are zero, and get a pivot of one.")
    YD = [mass.scaled(row) for row in y]
    idle = [0] * tree.sizes["rows"] + [1 - active[n] for n, _ in row_owners(tree) if active.size]
    rows = _in_order(len(G))
    factor(rows, lambda r, s: let(sparse_dot(YD[r], y[s]) + (idle[r] if r == s else 0)), delassus)

    note("Factor the scaled G Gᵀ: the constraints must be independent whatever the masses.")
    scales = tree.redundancy
    A = [
        {k: let(G[r][k] * let(scales.coordinate_scales[k] / scale)) for k in supports[r]}
        for r, scale in enumerate(scales.equation_scales)
    ]
    factor(_in_order(len(A)), lambda r, s: sparse_dot(A[r], A[s]), None)
    regular.booleans[0] = is_regular


@Routine
def solve_range_space(
    tree: Tree,
    kind: str,
    width: int,
    L: Square,
    Y: Annotated[Array, In("{kind}", "nv")],
    delassus: Annotated[Array, In("{kind}", "{kind}")],
    f: Annotated[Array, Out("nv", "width")],
    b: Annotated[Array, Out("{kind}", "width")],
) -> None:
    """Replace each column of f and b by the x and λ with M x + Gᵀλ + f = 0 and G x + b = 0."""
    mass, rows = Unrolled.read(elimination_tree(tree), L), range(len(Y))
    y = [{k: Y[r][k] for k in support} for r, support in enumerate(_supports(tree, kind))]
    with loop(0, width) if width > 1 else nullcontext(0) as column:
        z = mass.inward({k: f[k][column] for k in mass.L})
        free = mass.scaled(z)
        errors = {r: b[r][column] - sparse_dot(y[r], free) for r in rows}
        multipliers = Unrolled.read(_in_order(len(Y)), delassus).solve(errors)
        for r, multiplier in multipliers.items():
            b[r][column] = multiplier
        for k in z:
            z[k] = -let(z[k] + sparse_dot({r: y[r][k] for r in rows if k in y[r]}, multipliers))
        for k, x in mass.outward(mass.scaled(z)).items():
            f[k][column] = x


def _in_order(count: int) -> EliminationTree:
    """A dense matrix whose first row is eliminated first. The order decides the pivots' sizes."""
    order = Table("row", "The rows, last first.", range(count)[::-1], noun="row")
    parent = Table("next_row", "The row after.", [*range(1, count), -1], noun="row")
    return EliminationTree(count, order, parent)


def _supports(tree: Tree, kind: str) -> list[list[int]]:
    """For each row of Y, the columns in which it can be other than zero."""
    ancestors = elimination_tree(tree).ancestors

    def support(targets: Sequence[str]) -> list[int]:
        if any("position" not in tree.provides[target] for target in targets):
            return sorted(ancestors)
        bodies = (i for target in targets for i in tree.path(tree.targets[target].body))
        moving = (k for i in bodies for k in tree.bodies[i].coordinates)
        return sorted({j for k in moving for j in (k, *ancestors[k])})

    held = [(item.ends, tree.constraint_rows[str(item.name)]) for item in tree.constraints]
    held += [((str(item.target),) * 2, len(item.axes)) for item in tree.contacts]
    return [support(targets) for targets, count in held for _ in range(count)][: tree.sizes[kind]]
