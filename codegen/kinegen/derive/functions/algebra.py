"""The routines behind the methods of matrices and poses in a user's function."""

from __future__ import annotations

from typing import Annotated

import sympy as sp

from kinegen.derive.algebra.dense import inverse_if
from kinegen.derive.algebra.quaternions import Quaternion, rotation_vector_rate
from kinegen.derive.algebra.vectors import Matrix, Vector
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array, scratch, stored
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, loop, note
from kinegen.program.routine import In, Out, Routine

Rotation = Annotated[Array, In(3, 3)]


@Routine
def linear_solve(
    tree: Tree,
    n: int,
    m: int,
    A: Annotated[Array, In("n", "n")],
    B: Annotated[Array, In("n", "m")],
    X: Annotated[Array, Out("n", "m")],
    determinant: Annotated[Array, Out()],
) -> None:
    """A⁻¹ B and det A, by Householder's QR, which is stable without pivoting."""
    R = scratch("R", n, n)
    R.flat.copy_from(A)
    X.flat.copy_from(B)
    determinant[0] = 1
    with loop(0, n - 1) as k:
        note("Reflect column k on to its diagonal entry, along v = x + sign(x₀) |x| e₀.")
        squares = stored("squares", [0])
        with loop(k, n) as i:
            squares.add_at(0, R[i][k] * R[i][k])
        length = let(Select(R[k][k] < 0, -1, 1) * let(sp.sqrt(squares[0])))
        R[k].add_at(k, length)
        half_square = let(length * R[k][k])
        scale = inverse_if(half_square > 0, half_square)
        for matrix, first, stop in (R, k + 1, n), (X, 0, m):
            with loop(first, stop) as j:
                along = stored("along", [0])
                with loop(k, n) as i:
                    along.add_at(0, R[i][k] * matrix[i][j])
                weight = let(scale * along[0])
                with loop(k, n) as i:
                    matrix[i].add_at(j, -weight * R[i][k])
        R[k][k] = -length
        determinant[0] = determinant[0] * length  # A reflection's own is -1.
    determinant[0] = determinant[0] * R[n - 1][n - 1]
    note("Back substitution.")
    with loop(0, n, reverse=True) as k:
        inverse = let(1 / R[k][k])
        with loop(0, m) as j:
            with loop(k + 1, n) as i:
                X[k].add_at(j, -R[k][i] * X[i][j])
            X[k][j] = X[k][j] * inverse


@Routine
def rotation_xyzw(tree: Tree, R: Rotation, out: Annotated[Array, Out(4)]) -> None:
    """The unit quaternion of a rotation matrix, with w ≥ 0."""
    out.write(_quaternion(R).normalized())


@Routine
def rotation_error(
    tree: Tree, R: Rotation, desired: Rotation, out: Annotated[Array, Out(3)]
) -> None:
    """The rotation vector log(desired Rᵀ). A matrix that is no rotation stands for a near one."""
    out.write((_quaternion(desired) * _quaternion(R).conjugate()).normalized().log())


@Routine
def rotation_error_jacobian(
    tree: Tree, error: Annotated[Array, In(3)], out: Annotated[Array, Out(3, 3)]
) -> None:
    """The matrix from the angular velocity of R to the rate of `rotation_error`."""
    out.flat.write(error_jacobian(Vector(error)))


def error_jacobian(error: Vector) -> Matrix:
    """A turn ω of R changes exp(e) to exp(e) exp(-ω), so ė = -T(-e)⁻¹ ω."""
    return Matrix(-rotation_vector_rate(-error, Vector.unit(axis)) for axis in range(3)).T


def _quaternion(R: Array) -> Quaternion:
    return Quaternion.of_matrix(Matrix([list(row) for row in R]))


ROUTINES = {
    x.name: x for x in (linear_solve, rotation_xyzw, rotation_error, rotation_error_jacobian)
}
