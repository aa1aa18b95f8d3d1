"""The mass matrix of a model with cables, in a form whose cost is linear in their elements.

No body is mounted on a cable. So each cable's block of M stands alone, and is a constant band that
is factored while deriving. Only the block of the other coordinates is found in each call.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated, Any

from kinegen.derive.algebra import ldl
from kinegen.derive.algebra.vectors import dot
from kinegen.derive.dynamics.mass_matrix import fill_with_bodies, mass_matrix
from kinegen.derive.flexible.particles import add_mass_of, particles
from kinegen.derive.rigid.factorization import inverse_pivot
from kinegen.derive.tree.parts import CablePart
from kinegen.derive.tree.signatures import Positions, Rates, RatesOut
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array, Table, each, scratch, zeros
from kinegen.program.operands import Index, Scalar
from kinegen.program.recorder import let, loop, note
from kinegen.program.routine import In, Out, Routine


@dataclass(frozen=True)
class MassMatrix:
    """M at q, for a constrained solve."""

    tree: Tree
    q: Array
    #: The part that a call computes: the block beside the cables if M is split, or else all of it.
    varying: Array
    #: By coordinate, what a step adds to the diagonal for stiff damping. `varying` includes it.
    added: Array | None = None

    @staticmethod
    def at(tree: Tree, q: Array, added: Array | None = None) -> MassMatrix:
        return MassMatrix(tree, q, (_block if is_split(tree) else _whole)(tree, q, added), added)

    def whole(self) -> Array:
        return _whole(self.tree, self.q, self.added) if is_split(self.tree) else self.varying


@Routine
def multiply_by_mass(
    tree: Tree, size: int, M: Annotated[Array, In("size", "size")], x: Rates, out: RatesOut
) -> None:
    """The product of the varying part of the mass matrix with x."""
    coordinates = tree.tables.beside_cables if is_split(tree) else None
    count = size - 1 if coordinates else size
    out.clear()
    with loop(0, count) as i, loop(0, count) as j:
        row, column = (coordinates[i], coordinates[j]) if coordinates else (i, j)
        out.add_at(row, M[i][j] * x[column])


def is_split(tree: Tree) -> bool:
    return bool(tree.cables) and tree.tries_range_space


def _block(tree: Tree, q: Array, added: Array | None) -> Array:
    size = len(tree.tables.beside_cables.values) + 1
    mass_beside_cables(tree, size, q, block := scratch("M_beside_cables", size, size))
    if added is not None:
        with loop(0, size - 1) as i:
            block[i].add_at(i, added[tree.tables.beside_cables[i]])
    return block


def _whole(tree: Tree, q: Array, added: Array | None) -> Array:
    M = scratch("M", tree.nv, tree.nv)
    mass_matrix(tree, q, M)
    add_to_diagonal(M, added)
    return M


def add_to_diagonal(M: Array, added: Array | None) -> None:
    if added is not None:
        for k in each(len(M)):
            M[k].add_at(k, added[k])


def divide_by_split_mass(tree: Tree, q: Array, x: Array, added: Array | None = None) -> None:
    """Replace efforts by the accelerations that the mass matrix turns into them."""
    M, tables = _block(tree, q, added), tree.tables

    def invert(place: Index, pivot: Scalar) -> Scalar:
        k = tables.beside_cables[place]
        return inverse_pivot(pivot, tables.inertia_scale[k], k)

    ldl.factor(ldl.EliminationTree(len(M) - 1), M, invert)
    solve_split_mass(tree, len(M), M, x)


@dataclass(frozen=True, kw_only=True)
class _ByCoordinate(Array):
    """The block, indexed by coordinate like a whole mass matrix."""

    place: Table

    def __getitem__(self, index: Index) -> Any:
        return super().__getitem__(self.place[index])

    def add_at(self, index: Index, value: Scalar) -> None:
        super().add_at(self.place[index], value)


@Routine
def mass_beside_cables(
    tree: Tree, size: int, q: Positions, out: Annotated[Array, Out("size", "size")]
) -> None:
    """M without the cables. A last row and column take the zeros that their markers add."""
    if size > 1:
        M = _ByCoordinate(out.buffer, out.shape, place=tree.tables.place_beside_cables)
        fill_with_bodies(tree, q, M)
        add_mass_of(particles(tree, q, parts=tree.modal_links), M)


@Routine
def solve_split_mass(
    tree: Tree, size: int, L: Annotated[Array, In("size", "size")], x: RatesOut
) -> None:
    """Multiply by the inverse of the mass matrix, given the factor of the block beside cables."""
    coordinates = tree.tables.beside_cables
    y = scratch("y", len(coordinates.values))
    with loop(0, len(y)) as i:
        y[i] = x[coordinates[i]]
    ldl.solve(ldl.EliminationTree(len(y)), L, y)
    with loop(0, len(y)) as i:
        x[coordinates[i]] = y[i]
    for part in tree.cables:
        _solve_band(part, x[part.drive.velocity :])


def _solve_band(part: CablePart, x: Array) -> None:
    L = part.mass_factor
    width = L.values.shape[1] - 1
    count, near = len(L.values) - width, range(width, 0, -1)
    note("A cable's mass is L L' for a band L. Zeros pad the vector at both ends.")
    y = zeros("padded", count + 2 * width)[width:]
    with loop(0, count) as k:
        y[k] = L[k][0] * let(x[k] - dot([L[k][j] for j in near], [y[k - j] for j in near]))
    with loop(0, count, reverse=True) as k:
        known = dot([L[k + j][j] for j in near], [y[k + j] for j in near])
        x[k] = y[k] = let(L[k][0] * let(y[k] - known))
