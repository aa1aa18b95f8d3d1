"""The factorization A = Lᵀ D L of a symmetric matrix whose blocks are sparse at run time.

Each block has a flag that says whether it may differ from zero. The others are neither written nor
read. Elimination, from the last block to the first, flags its fill-in. The flags are the same in
all lanes. A lane that does not need a flagged block has zeros there, so its result is the same.

The loops run over the blocks, and the arithmetic is unrolled once for each two sizes of block.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import sympy as sp

from kinegen.derive.algebra import ldl
from kinegen.derive.algebra.vectors import dot
from kinegen.program.arrays import Array, Table
from kinegen.program.operands import Index, Scalar
from kinegen.program.recorder import branch, let, loop, note, when


@dataclass(frozen=True)
class Block:
    """Some consecutive rows, or the same columns."""

    number: Index
    start: Index
    size: int

    def of(self, vector: Array) -> Array:
        return replace(vector, shape=(self.size,), offset=vector.offset + self.start)


class BlockLayout:
    """A matrix in memory: the flags of its blocks, and then its lower triangle by rows."""

    def __init__(self, sizes: Sequence[int]) -> None:
        self.sizes, self.order = sizes, sum(sizes)
        *row_starts, self.length = accumulate(range(1, self.order + 1), initial=len(sizes) ** 2)
        blocks = [k for k, size in enumerate(sizes) for _ in range(size)]
        starts = list(accumulate(sizes, initial=0))
        self.row_start = Table("row_start", "In the packed triangle.", row_starts, noun="offset")
        self.block_of = Table("block_of_row", "The block of each row.", blocks, noun="block")
        self.start = Table("block_start", "The first row of each block.", starts, noun="row")
        self.size = Table("block_size", "The number of rows in each block.", sizes, noun="size")

    def entries(self, blocks: Iterable[tuple[int, int]]) -> Iterator[tuple[int, int]]:
        """The row and column of each entry of these blocks that is in the lower triangle."""
        for i, j in blocks:
            rows, columns = (range(self.start[k], self.start[k + 1]) for k in (i, j))
            yield from ((r, c) for r in rows for c in columns if c <= r)


class BlockMatrix:
    """The lower triangle of A, or L with D⁻¹ on its diagonal. All diagonal blocks are flagged."""

    def __init__(self, layout: BlockLayout, numbers: Array) -> None:
        self._layout, self._numbers = layout, numbers
        self.flags = numbers.reshaped(len(layout.sizes), len(layout.sizes))

    def couple(self, row: Index, column: Index) -> None:
        """Flag the block of an entry in the lower triangle."""
        self._flag(self._layout.block_of[row], self._layout.block_of[column])

    def _flag(self, i: Index, j: Index) -> None:
        start = self._layout.start
        with branch(sp.Eq(self.flags[i][j], 0)):
            self.flags[i][j] = 1
            with loop(start[i], start[i + 1]) as r, loop(start[j], start[j + 1]) as c:
                self._row(r)[c] = 0

    def add(self, row: Index, column: Index, values: Sequence[Scalar]) -> None:
        """Add to a row's entries from `column` on, within a flagged block."""
        Block(0, column, len(values)).of(self._row(row)).add(values)

    def add_symmetric(self, i: Index, j: Index, value: Scalar) -> None:
        """A += value (eᵢeⱼᵀ + eⱼeᵢᵀ)."""
        value = let(value)
        for row, column in (i, j), (j, i):
            with when(row, ">=", column):
                self.couple(row, column)
                self.add(row, column, [value])

    def factor(self, invert: ldl.PivotRule) -> None:
        for k in self._blocks(reverse=True):
            note(f"Factor a diagonal block of {k.size}.")
            A = self._entries(k, k)
            own = ldl.Unrolled.factor(
                ldl.EliminationTree(k.size),
                lambda a, b: A[a][b],  # noqa: B023
                lambda a, pivot: invert(k.start + a, pivot),  # noqa: B023
            )
            for a, row in own.L.items():
                A[a][: a + 1].write((*row.values(), own.inverse_D[a]))
            for j in self._coupled(k):
                self._eliminate(k, j, own)

    def _eliminate(self, k: Block, j: Block, own: ldl.Unrolled) -> None:
        """Replace A_kj by L_kj, and subtract L_kiᵀ D_k L_kj from each A_ij with j ≤ i < k."""
        note(f"Eliminate its coupling with a block of {j.size}.")
        layout, A_kj, span = self._layout, self._entries(k, j), range(k.size)
        DL: list[list[Scalar]] = []
        for b, row in enumerate(self._entries(j, j)):
            DL.append([*own.inward({a: A_kj[a][b] for a in span}).values()])
            L = [let(own.inverse_D[a] * DL[b][a]) for a in span]
            for a in span:
                A_kj[a][b] = L[a]
            row[: b + 1].write([row[c] - dot(L, column) for c, column in enumerate(DL)])
        with loop(j.number + 1, k.number) as i, branch(self.flags[k.number].booleans[i]):
            self._flag(i, j.number)
            with loop(layout.start[i], layout.start[i + 1]) as r:
                L_kr = [self._row(k.start + a)[r] for a in span]
                row = j.of(self._row(r))
                row.write(entry - dot(L_kr, column) for entry, column in zip(row, DL, strict=True))

    def solve(self, x: Array) -> None:
        """Multiply a vector by A⁻¹, once A is factored."""
        note("x = D⁻¹ L⁻ᵀ x.")
        for k in self._blocks(reverse=True):
            own = ldl.Unrolled.read(ldl.EliminationTree(k.size), self._entries(k, k))
            y = own.inward(dict(enumerate(k.of(x))))
            k.of(x).write(own.scaled(y).values())
            for j in self._coupled(k):
                j.of(x).add(
                    -dot(column, y.values()) for column in zip(*self._entries(k, j), strict=True)
                )
        note("x = L⁻¹ x.")
        for k in self._blocks():
            for j in self._coupled(k):
                x_j = list(j.of(x))
                k.of(x).add(-dot(row, x_j) for row in self._entries(k, j))
            own = ldl.Unrolled.read(ldl.EliminationTree(k.size), self._entries(k, k))
            k.of(x).write(own.outward(dict(enumerate(k.of(x)))).values())

    def _row(self, row: Index) -> Array:
        offset = self._numbers.offset + self._layout.row_start[row]
        return replace(self._numbers, shape=(self._layout.order,), offset=offset)

    def _entries(self, rows: Block, columns: Block) -> list[Array]:
        return [columns.of(self._row(rows.start + a)) for a in range(rows.size)]

    def _blocks(self, *, reverse: bool = False) -> Iterator[Block]:
        """In a loop of the program: each block."""
        with loop(0, len(self._layout.sizes), reverse=reverse) as k:
            yield from self._by_size(k, self._layout.sizes)

    def _coupled(self, k: Block) -> Iterator[Block]:
        """In a loop of the program: each flagged block left of the diagonal, nearest first."""
        sizes = self._layout.sizes
        last = max(n for n, size in enumerate(sizes) if size == k.size)
        with loop(0, k.number, reverse=True) as j, branch(self.flags[k.number].booleans[j]):
            yield from self._by_size(j, sizes[:last])

    def _by_size(self, number: Index, sizes: Sequence[int]) -> Iterator[Block]:
        """A branch of the program for each size that a block may have."""
        for size in sorted(set(sizes)):
            with when(self._layout.size[number], "==", size):
                yield Block(number, self._layout.start[number], size)
