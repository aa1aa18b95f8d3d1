"""The range-space method for the KKT system, unrolled with the tree's zeros.

With M = Lᵀ D L and Y = G L⁻¹, the Delassus matrix G M⁻¹ Gᵀ is Y D⁻¹ Yᵀ (Featherstone, 8.2). It
needs independent rows, and checks its pivots. Where one is too small, `gauss` takes over.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Annotated

import sympy as sp

from kinegen.derive.algebra import ldl
from kinegen.derive.algebra.dense import add_scaled, inner, inverse_if, vector
from kinegen.derive.algebra.ldl import EliminationTree, Unrolled, sparse_dot
from kinegen.derive.dynamics.constraints.partition import scaled_jacobian
from kinegen.derive.dynamics.mass_matrix import UNROLLED
from kinegen.derive.dynamics.split_mass import MassMatrix, is_split, solve_split_mass
from kinegen.derive.items.contacts import row_owners
from kinegen.derive.rigid.factorization import Square, elimination_tree
from kinegen.derive.tree.signatures import SquareOut
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array, Table, scratch
from kinegen.program.operands import Index, Scalar
from kinegen.program.recorder import let, loop, note, round_off
from kinegen.program.routine import In, Out, Routine

#: Past this many rows, the unrolled code would take too long to compile.
_MOST_ROWS = 48
#: The least ratio of a pivot to its diagonal entry, which bounds the digits that a solve loses: a
#: constant, and for float32 a number of round-offs.
_LEAST_PIVOT, _LEAST_PIVOT_ROUND_OFFS = 1e-4, 1e4
#: Without pivoting, the factors can overestimate the least singular value by this factor.
_SINGULAR_VALUE_MARGIN = 5


def factored(
    M: MassMatrix, kind: str, G: Array, active: Array | None, regular: Array
) -> Callable[[Array, Array], None] | None:
    """The solve, if it is worth trying. It holds in the lanes where this sets `regular` to one."""
    tree, count = M.tree, len(G)
    if is_split(tree):
        return _WithCables(M, G, active, regular).solve
    is_small = count <= _MOST_ROWS and tree.path_total <= UNROLLED
    # More constraints than coordinates are always redundant.
    can_hold = tree.sizes["rows"] <= tree.nv and not tree.flexible
    if not (tree.tries_range_space and is_small and can_hold):
        return None
    L, Y = scratch("L", tree.nv, tree.nv), scratch("Y", count, tree.nv)
    factors = L, Y, scratch("delassus", count, count)
    flags = scratch("no_contacts", 0) if active is None else active
    factor_range_space(tree, kind, M.varying, G, flags, *factors, regular)
    return lambda f, b: solve_range_space(tree, kind, f.shape[1], *factors, f, b)


def _least_pivot_ratio() -> Scalar:
    return let(_LEAST_PIVOT + _LEAST_PIVOT_ROUND_OFFS * round_off())


def _least_gram_pivot(tree: Tree) -> float:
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
            least = _least_pivot_ratio() * let(entry(k, k)) if out else _least_gram_pivot(tree)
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
    idle = [0] * tree.sizes["rows"] + [1 - active[n] for n in row_owners(tree) if active.size]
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


class _WithCables:
    """The method in loops, at a cost linear in the elements: G M⁻¹ Gᵀ = W Gᵀ with W = G M⁻¹."""

    def __init__(self, M: MassMatrix, G: Array, active: Array | None, regular: Array) -> None:
        self.tree = tree = M.tree
        self.G, self._regular = G, regular.booleans
        regular[0] = 1
        self.L = self._factor("L", len(M.varying) - 1, lambda k, i: M.varying[k][i])

        note("W = G M⁻¹.")
        self.W = W = scratch("W", *G.shape)
        W.flat.copy_from(G)
        with loop(0, len(G)) as r:
            solve_split_mass(tree, len(self.L), self.L, W[r])

        note("Factor the Delassus matrix. An inactive contact's rows get a pivot of one.")
        idle = [] if active is None else [1 - active[n] for n in row_owners(tree)]
        self.delassus = self._factor("delassus", len(G), lambda r, s: inner(W[r], G[s]), idle)

        note("Factor the scaled G Gᵀ: the constraints must be independent whatever the masses.")
        A = scaled_jacobian(tree, G[: tree.sizes["rows"]])
        self._factor("gram", len(A), lambda r, s: inner(A[r], A[s]), least=_least_gram_pivot(tree))

    def solve(self, f: Array, b: Array) -> None:
        """Replace each column of f and b by the x and λ with M x + Gᵀλ + f = 0 and G x + b = 0."""
        with loop(0, f.shape[1]) as column:
            x = vector("x", len(f), lambda k: -f[k][column])
            solve_split_mass(self.tree, len(self.L), self.L, x)
            multipliers = vector("errors", len(b), lambda r: b[r][column] + inner(self.G[r], x))
            ldl.solve(EliminationTree(len(b)), self.delassus, multipliers)
            with loop(0, len(b)) as r:
                b[r][column] = multiplier = multipliers[r]
                add_scaled(x, -multiplier, self.W[r])
            with loop(0, len(x)) as k:
                f[k][column] = x[k]

    def _factor(
        self,
        name: str,
        size: int,
        entry: Callable[[Index, Index], Scalar],
        idle: Sequence[Scalar] = (),
        least: float = 0,
    ) -> Array:
        """`idle` adds to the end of the diagonal. Without `least`, a pivot's bound is relative."""
        A = scratch(name, size, size)
        with loop(0, size) as r, loop(0, r + 1) as s:
            A[r][s] = entry(r, s)
        for row, addend in enumerate(idle, start=size - len(idle)):
            A[row].add_at(row, addend)
        bounds = vector("least_pivots", size, lambda r: least or _least_pivot_ratio() * A[r][r])

        def invert(k: Index, pivot: Scalar) -> Scalar:
            is_large = let(pivot > bounds[k])
            self._regular[0] = self._regular[0] & is_large
            return inverse_if(is_large, pivot)

        ldl.factor(EliminationTree(size), A, invert)
        return A
