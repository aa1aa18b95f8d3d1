"""Vectors and matrices of three dimensions, over SymPy expressions.

Products bind their operands and sums do not, so `a + w.cross(r)` stays one expression per entry,
which compiles to fused multiply-adds. Call `bound()` on a sum that is used more than once.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

import sympy as sp

from kinegen.program.operands import Scalar, constant
from kinegen.program.polynomials import add
from kinegen.program.recorder import let

#: Each axis with the two that follow it.
CYCLE = ((0, 1, 2), (1, 2, 0), (2, 0, 1))
#: The independent entries of a symmetric matrix.
UPPER = ((0, 0), (0, 1), (0, 2), (1, 1), (1, 2), (2, 2))


def dot(a: Iterable[Scalar], b: Iterable[Scalar]) -> Scalar:
    pairs = zip(a, b, strict=True)
    return add(let(x) * let(y) for x, y in pairs if x != 0 and y != 0)


class Vector:
    __slots__ = ("entries",)

    def __init__(self, entries: Iterable[Scalar] = (0, 0, 0)) -> None:
        self.entries = tuple(x if isinstance(x, sp.Basic) else constant(x) for x in entries)

    @staticmethod
    def unit(axis: int) -> Vector:
        return Vector(int(i == axis) for i in range(3))

    def __iter__(self) -> Iterator[Scalar]:
        return iter(self.entries)

    def __getitem__(self, axis: int) -> Scalar:
        return self.entries[axis]

    def __add__(self, other: Vector) -> Vector:
        return Vector(a + b for a, b in zip(self, other, strict=True))

    def __sub__(self, other: Vector) -> Vector:
        return Vector(a - b for a, b in zip(self, other, strict=True))

    def __neg__(self) -> Vector:
        return Vector(-a for a in self)

    def __mul__(self, scale: Scalar) -> Vector:
        scale = let(scale)
        return Vector(scale * a for a in self.bound()) if scale != 0 else Vector()

    def bound(self) -> Vector:
        return Vector(map(let, self))

    def dot(self, other: Vector) -> Scalar:
        return dot(self, other)

    def cross(self, other: Vector) -> Vector:
        return Vector(dot((self[j], self[k]), (other[k], -let(other[j]))) for _, j, k in CYCLE)


class Matrix:
    __slots__ = ("rows",)

    def __init__(self, rows: Iterable[Iterable[Scalar]]) -> None:
        self.rows = tuple(map(Vector, rows))

    @staticmethod
    def of(entry: Callable[[int, int], Scalar], *, symmetric: bool = False) -> Matrix:
        """From a formula for entry (i, j), which is asked only for i <= j if symmetric."""
        if not symmetric:
            return Matrix([entry(i, j) for j in range(3)] for i in range(3))
        return Matrix.symmetric(entry(i, j) for i, j in UPPER)

    @staticmethod
    def symmetric(upper: Iterable[Scalar]) -> Matrix:
        xx, xy, xz, yy, yz, zz = upper
        return Matrix([(xx, xy, xz), (xy, yy, yz), (xz, yz, zz)])

    @staticmethod
    def scaling(scale: Scalar = 1) -> Matrix:
        return Matrix.of(lambda i, j: scale if i == j else 0)

    @staticmethod
    def skew(v: Vector) -> Matrix:
        """The matrix that takes u to v.cross(u)."""
        x, y, z = v.bound()
        return Matrix([(0, -z, y), (z, 0, -x), (-y, x, 0)])

    def __getitem__(self, index: tuple[int, int]) -> Scalar:
        return self.rows[index[0]][index[1]]

    def __iter__(self) -> Iterator[Scalar]:
        """The entries, row by row."""
        return (entry for row in self.rows for entry in row)

    def __add__(self, other: Matrix) -> Matrix:
        return Matrix(a + b for a, b in zip(self.rows, other.rows, strict=True))

    def __matmul__(self, v: Vector) -> Vector:
        return Vector(row.dot(v) for row in self.rows)

    def times(self, other: Matrix, *, symmetric: bool = False) -> Matrix:
        """The matrix product. Say so if it is known to be symmetric."""
        return Matrix.of(lambda i, j: self.rows[i].dot(other.column(j)), symmetric=symmetric)

    def column(self, j: int) -> Vector:
        return Vector(row[j] for row in self.rows)

    @property
    def T(self) -> Matrix:
        return Matrix(map(self.column, range(3)))

    @property
    def upper(self) -> list[Scalar]:
        return [self[index] for index in UPPER]

    def bound(self) -> Matrix:
        return Matrix(row.bound() for row in self.rows)
