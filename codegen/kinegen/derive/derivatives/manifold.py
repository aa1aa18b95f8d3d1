"""Kernels for the derivatives of `integrate` and `difference`, along tangents.

Every coordinate but a quaternion simply adds, so each is the identity or its negative, with a
3 x 3 block for each quaternion. The blocks are those of SO(3), with turns applied from the left.
A ball joint's are applied from the right, which negates the rotation vector in each block.
"""

from __future__ import annotations

from collections.abc import Iterator

from kinegen.derive.algebra.quaternions import Quaternion, angular_velocity, rotation_vector_rate
from kinegen.derive.algebra.vectors import Matrix, Vector
from kinegen.derive.joints.multi_axis import Ball, Spherical
from kinegen.derive.tree.signatures import Positions, Rates, SquareOut
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array, each
from kinegen.program.routine import Routine


@Routine
def integrate_derivatives(
    tree: Tree, q: Positions, dq: Rates, by_q: SquareOut, by_dq: SquareOut
) -> None:
    """The derivatives of integrate, each along tangents."""
    write_diagonal(by_q, 1)
    write_diagonal(by_dq, 1)
    for _, axes, joint in quaternions(tree):
        R, T = turn_derivatives(Vector(dq[axes]) * joint.handedness)
        _write_block(by_q, axes, R)
        _write_block(by_dq, axes, T)


@Routine
def difference_derivatives(
    tree: Tree, q0: Positions, q1: Positions, by_q0: SquareOut, by_q1: SquareOut
) -> None:
    """The derivatives of difference, each along tangents."""
    write_diagonal(by_q0, -1)
    write_diagonal(by_q1, 1)
    for place, axes, joint in quaternions(tree):
        # With θ = log(R₁R₀ᵀ) and the left Jacobian T: T(θ)⁻¹ by R₁, and -T(θ)⁻ᵀ by R₀.
        theta = (Vector(joint.difference(q0[place], q1[place])) * joint.handedness).bound()
        columns = [rotation_vector_rate(theta, Vector.unit(axis)) for axis in range(3)]
        _write_block(by_q0, axes, Matrix(-column for column in columns))
        _write_block(by_q1, axes, Matrix(columns).T)


def quaternions(tree: Tree) -> Iterator[tuple[slice, slice, Spherical | Ball]]:
    """Where each quaternion is in q, where its angular velocity is in qd, and their convention."""
    for joint in tree.layout.independent:
        if joint.has_quaternion:
            drive = tree.layout.drives[joint.child]
            end = drive.position + joint.position_count
            kind = Ball() if joint.type == "ball" else Spherical()
            yield slice(end - 4, end), slice(drive.velocity, drive.velocity + 3), kind


def turn_derivatives(theta: Vector) -> tuple[Matrix, Matrix]:
    """Those of exp(θ) R: by R it is exp(θ), and by θ it is the left Jacobian T(θ)."""
    T = Matrix(angular_velocity(theta, Vector.unit(axis)) for axis in range(3)).T
    return Quaternion.exp(theta).matrix(), T


def write_diagonal(matrix: Array, value: int) -> None:
    matrix.clear()
    for k in each(len(matrix)):
        matrix[k][k] = value


def _write_block(matrix: Array, axes: slice, block: Matrix) -> None:
    for row, values in zip(matrix[axes], block.rows, strict=True):
        row[axes].write(values)
