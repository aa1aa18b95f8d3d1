"""H = M + JᵀDJ as a block-sparse matrix, for rows that couple branches of the tree.

A block is a free body, or a chain of a few coordinates such as a finger. Limbs are eliminated from
their tips, and free bodies last, so fingers that hold an object do not fill in between them.
The contacts between two bodies sum to one 6x6 stiffness K, which adds Jᵀ K J for the relative
motion J of those bodies. Only the joints between them take part.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated

from kinegen.derive.algebra.block_ldl import BlockLayout, BlockMatrix
from kinegen.derive.algebra.spatial import Force, Motion
from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.rigid.factorization import inverse_pivot
from kinegen.derive.soft.columns import (
    NO_COLUMN,
    UPPER,
    Columns,
    columns_to,
    symmetric_times,
    unit_columns,
)
from kinegen.derive.soft.laws import LinearizedLaw
from kinegen.derive.soft.rows import Constraint
from kinegen.derive.soft.system import Axes, Inertias, SoftSystem
from kinegen.derive.tree.signatures import Rates, RatesOut
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array, Table, chain, scratch, stored
from kinegen.program.operands import Index, Scalar
from kinegen.program.recorder import let, loop, note, when
from kinegen.program.routine import INDEX, In, Out, Routine

#: Larger blocks in a limb spill registers, and smaller ones spend their time in loops.
_LIMB_BLOCK = 4

MassEntries = Annotated[Array, In("mass_entries")]
HessianOut = Annotated[Array, Out("hessian")]


class JointSpace:
    """The layout of H, which the routines here are derived for."""

    def __init__(self, soft: SoftSystem) -> None:
        self.tree = tree = soft.tree
        self.settings, self.programs = tree.settings, tree.programs
        self.has_own_origins, bodies = soft.contacts.has_own_origins, soft.contacts.bodies
        blocks, coordinate = _blocks(tree), tree.tables.coordinate
        self.layout = layout = BlockLayout([len(block) for block in blocks])
        order = [k for block in blocks for k in block]
        rows = [order.index(k) for k in range(tree.nv)]
        self.coordinate = Table("dof_of_row", "Of each row of H.", order, noun="dof")
        self.row = Table("row_of_dof", "Each coordinate's row of H.", rows, noun="row")
        of_columns = [rows[k] for k in coordinate.values]
        self.row_of_column = Table("row_of_column", "Each axis's row of H.", of_columns, noun="row")
        #: Without them, a column's row of H comes after those of the columns inboard.
        self.has_mimics = len(of_columns) > tree.nv

        columns = range(tree.sizes["columns"])
        in_mass = (
            self.lower(coordinate[i], coordinate[j]) for i in columns for j in columns_to(tree, i)
        )
        mass_blocks = sorted({(layout.block_of[r], layout.block_of[c]) for r, c in in_mass})
        #: The row and column of each entry in the blocks of M.
        self.mass_pattern = sorted(layout.entries(mass_blocks))
        places = [layout.row_start[row] + column for row, column in self.mass_pattern]
        flags = [i * len(blocks) + j for i, j in mass_blocks]
        self.mass_place = Table("mass_place", "Of each entry of M in H.", places, noun="offset")
        self.mass_flag = Table("mass_flag", "Of each block of M in H.", flags, noun="offset")
        self.sizes = tree.sizes | {"hessian": layout.length, "mass_entries": len(places)}
        self.sizes["upper"] = len(UPPER)

        # A body's path is a limb, and then perhaps a free joint whose axes are the unit motions.
        unit, paths = unit_columns(tree), [[*columns_to(tree, j)] for j in bodies]
        bases = [rows[coordinate[path[-1]]] if path[-1] in unit else -1 for path in paths]
        tips, inboard = (
            [NO_COLUMN if j in unit else j for j in columns]
            for columns in (bodies, tree.tables.previous.values.tolist())
        )
        shared = [max({*a} & {*b}, default=NO_COLUMN) for a in paths for b in paths]
        self.base = Table("base_row", "Of each contact body's free joint.", bases, noun="row")
        self.tip = Table("limb_tip", "The last column of each one's limb.", tips, noun="column")
        self.inboard = Table("inboard_in_limb", "The next column.", inboard, noun="column")
        self.shared = Table("last_shared", "Of each two contact bodies.", shared, noun="column")

    @staticmethod
    def of(soft: SoftSystem) -> JointSpace:
        """The same one each time, so that its tables are emitted once."""
        if JointSpace not in soft.tree.companions:
            soft.tree.companions[JointSpace] = JointSpace(soft)
        return soft.tree.companions[JointSpace]  # type: ignore[no-any-return]

    def lower(self, k: int, m: int) -> tuple[int, int]:
        """The row and column in the lower triangle of the entry between two coordinates."""
        return max(self.row[k], self.row[m]), min(self.row[k], self.row[m])

    def add_row(self, H: Array, row: Constraint, law: LinearizedLaw) -> None:
        """H += JᵀDJ / R, for one row on several coordinates."""
        matrix, J, group = BlockMatrix(self.layout, H), stored("J", *row.J), row.group
        D, first = let(row.stiffness * law.D[0][0]), row.index * group.width
        with loop(0, group.width) as m:
            i, DJ = self.row[group.table[first + m]], let(D * J[m])
            matrix.add(i, i, [DJ * J[m]])
            with loop(0, m) as n:
                matrix.add_symmetric(i, self.row[group.table[first + n]], DJ * J[n])


def _blocks(tree: Tree) -> list[list[int]]:
    """The coordinates of each block, in the reverse of the order of elimination."""
    previous, first, unit = tree.tables.previous, tree.tables.first_column, unit_columns(tree)
    columns = [j for i, _ in tree.owners for j in range(first[i], first[i + 1])]
    children = Counter(previous[j] for j in columns)
    blocks: list[list[int]] = []
    ending_at: dict[int, list[int]] = {}
    for j in sorted(columns, key=lambda j: j not in unit):
        block = ending_at.get(previous[j])
        is_full = j not in unit and len(block or ()) >= _LIMB_BLOCK
        if block is None or is_full or children[previous[j]] > 1:
            blocks.append(block := [])
        block.append(tree.tables.coordinate[j])
        ending_at[j] = block
    return blocks


@Routine
def mass_entries(
    space: JointSpace, axes: Axes, inertias: Inertias, out: Annotated[Array, Out("mass_entries")]
) -> None:
    """The entries in the blocks of M, by the composite-rigid-body algorithm."""
    M = Columns(space.tree, axes, inertias).mass_matrix()
    lower = {space.lower(*coordinates): entry for coordinates, entry in M.items()}
    out.write(lower.get(entry, 0) for entry in space.mass_pattern)


@Routine
def start_hessian(space: JointSpace, M: MassEntries, H: HessianOut) -> None:
    """H = M."""
    BlockMatrix(space.layout, H).flags.flat.clear()
    with loop(0, len(M)) as n:
        H[space.mass_place[n]] = M[n]
    with loop(0, len(space.mass_flag.values)) as n:
        H[space.mass_flag[n]] = 1


@dataclass(frozen=True)
class _End:
    """One of two bodies in contact. Its motion counts relative to the other, and about the origin
    of the first one's subtree, to which `shift` leads from its own.
    """

    space: JointSpace
    body: Index
    #: The columns up to this one move both bodies alike.
    last_shared: Index
    sign: int
    shift: Vector

    def relative(self, motion: Motion) -> Motion:
        return (motion.at(self.shift) * self.sign).bound()

    def own(self, wrench: Force) -> Force:
        """The transpose of `relative`."""
        return (wrench.about(-self.shift) * self.sign).bound()

    def limb(self, start: Index | None = None) -> Iterator[tuple[Index, Index]]:
        """In a loop of the program: each unshared column of its limb, and its row of H."""
        space = self.space
        start = space.tip[self.body] if start is None else start
        with chain(start, space.inboard) as j, when(j, ">", self.last_shared):
            yield j, space.row_of_column[j]

    def base(self) -> Iterator[Index]:
        """In a branch of the program: the first row of its free joint, if that is not shared."""
        row = self.space.base[self.body]
        if max(self.space.base.values) >= 0:
            with when(row, ">=", 0), when(self.last_shared, "<", 0):
                yield row


@Routine
def add_body_stiffness(
    space: JointSpace,
    axes: Axes,
    K: Annotated[Array, In("upper")],
    body: Annotated[Index, INDEX],
    H: HessianOut,
) -> None:
    """H += Jᵀ K J, where J gives the motion of a body."""
    _add_stiffness(space, axes, K, [_End(space, body, NO_COLUMN, 1, Vector())], H)


@Routine
def add_pair_stiffness(
    space: JointSpace,
    axes: Axes,
    K: Annotated[Array, In("upper")],
    first: Annotated[Index, INDEX],
    second: Annotated[Index, INDEX],
    shift: Annotated[Array, In(3)],
    H: HessianOut,
) -> None:
    """H += Jᵀ K J, where J gives the motion of one body relative to a second."""
    shared = space.shared[first * len(space.tip.values) + second]
    offset = Vector(shift) if space.has_own_origins else Vector()
    ends = _End(space, first, shared, 1, Vector()), _End(space, second, shared, -1, offset)
    _add_stiffness(space, axes, K, ends, H)


def _add_stiffness(
    space: JointSpace, axes: Array, K: Array, ends: Sequence[_End], H: Array
) -> None:
    matrix, stiffness = BlockMatrix(space.layout, H), dict(zip(UPPER, K, strict=True))

    def wrenches(end: _End, motion: Motion) -> list[Force]:
        """On each end, for a motion of one of them."""
        wrench = symmetric_times(stiffness, end.relative(motion)).bound()
        return [other.own(wrench) for other in ends]

    for n, end in enumerate(ends):
        note("Each axis of a body's limb, with those inboard and with the other body's.")
        for i, row in end.limb():
            F = wrenches(end, S := Motion.of(axes[i]))
            matrix.add(row, row, [S.dot(F[n])])
            for j, column in end.limb(space.inboard[i]):
                entry = Motion.of(axes[j]).dot(F[n])
                if space.has_mimics:
                    matrix.add_symmetric(row, column, entry)
                else:
                    matrix.add(row, column, [entry])
            for j, column in ends[0].limb() if n else ():
                matrix.add_symmetric(row, column, Motion.of(axes[j]).dot(F[0]))
            for other, wrench in zip(ends, F, strict=True):
                for column in other.base():
                    if other is not end:
                        matrix.couple(row, column)
                    matrix.add(row, column, [*wrench])
        note("The axes of its free joint, with themselves and with the other body's.")
        for row in end.base():
            by_axis = [wrenches(end, Motion.unit(a)) for a in range(6)]
            for a, F in enumerate(by_axis):
                matrix.add(row + a, row, [*F[n]][: a + 1])
            for m in {*range(len(ends))} - {n}:
                for column in ends[m].base():
                    with when(row, ">", column):
                        matrix.couple(row, column)
                        for a, F in enumerate(by_axis):
                            matrix.add(row + a, column, [*F[m]])


@Routine
def factor_hessian(space: JointSpace, diagonal: Rates, H: HessianOut) -> None:
    """Replace H by the factors Lᵀ D L of H plus a diagonal."""

    def invert(row: Index, pivot: Scalar) -> Scalar:
        k = space.coordinate[row]
        return inverse_pivot(pivot + diagonal[k], space.tree.tables.inertia_scale[k], k)

    BlockMatrix(space.layout, H).factor(invert)


@Routine
def solve_hessian(space: JointSpace, factors: Annotated[Array, In("hessian")], x: RatesOut) -> None:
    """Replace x by H⁻¹ x."""
    ordered = scratch("ordered", len(x))
    with loop(0, len(x)) as k:
        ordered[space.row[k]] = x[k]
    BlockMatrix(space.layout, factors).solve(ordered)
    with loop(0, len(x)) as k:
        x[k] = ordered[space.row[k]]
