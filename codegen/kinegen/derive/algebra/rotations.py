"""Rotations, kept as sparse factors. Each takes vectors from a child's axes to its parent's."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

import sympy as sp

from kinegen.derive.algebra.vectors import CYCLE, Matrix, Vector
from kinegen.program.operands import Scalar
from kinegen.program.recorder import let


@dataclass(frozen=True)
class Turn:
    """A rotation about a coordinate axis."""

    axis: int
    cos: Scalar
    sin: Scalar

    @staticmethod
    def by(axis: int, angle: Scalar) -> Turn:
        angle = let(angle)
        return Turn(axis, let(sp.cos(angle, evaluate=False)), let(sp.sin(angle, evaluate=False)))

    def to_parent(self, v: Vector) -> Vector:
        k, i, j = CYCLE[self.axis]
        c, s, x, y = map(let, (self.cos, self.sin, v[i], v[j]))
        turned = {k: v[k], i: c * x - s * y, j: s * x + c * y}
        return Vector(turned[axis] for axis in range(3))

    def to_child(self, v: Vector) -> Vector:
        return Turn(self.axis, self.cos, -self.sin).to_parent(v)

    def tensor_to_parent(self, A: Matrix, *, symmetric: bool) -> Matrix:
        k, i, j = CYCLE[self.axis]
        c, s, A = let(self.cos), let(self.sin), A.bound()
        column, row = self.to_parent(A.column(k)), self.to_parent(A.rows[k])
        entries = {(n, k): column[n] for n in range(3)} | {(k, n): row[n] for n in range(3)}
        # The 2x2 block keeps its trace and its skew part; the rest turns by twice the angle.
        ss, cs, gap = let(s * s), let(c * s), A[i, i] - A[j, j]
        if cs == 0:
            diagonal, off_diagonal = ss * gap, -ss * (A[i, j] + A[j, i])
        elif symmetric:
            diagonal = let(ss * let(gap) + let(2 * cs) * A[i, j])
            off_diagonal = cs * let(gap) + let(1 - 2 * ss) * A[i, j] - A[i, j]
        else:
            both = let(A[i, j] + A[j, i])
            diagonal, off_diagonal = let(ss * let(gap) + cs * both), let(cs * let(gap) - ss * both)
        entries[i, i], entries[j, j] = A[i, i] - diagonal, A[j, j] + diagonal
        entries[i, j], entries[j, i] = A[i, j] + off_diagonal, A[j, i] + off_diagonal
        return Matrix.of(lambda m, n: entries[m, n], symmetric=symmetric)


@dataclass(frozen=True)
class Attitude:
    """Any rotation, as a full matrix."""

    R: Matrix

    def to_parent(self, v: Vector) -> Vector:
        """R v"""
        return self.R @ v

    def to_child(self, v: Vector) -> Vector:
        """Rᵀ v"""
        return self.R.T @ v

    def tensor_to_parent(self, A: Matrix, *, symmetric: bool) -> Matrix:
        """R A Rᵀ"""
        return self.R.times(A).times(self.R.T, symmetric=symmetric)


Rotation: TypeAlias = Turn | Attitude
