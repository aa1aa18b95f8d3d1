"""`Pose` on SymPy's matrices."""

from __future__ import annotations

from typing import Any

import sympy as sp

from kinegen.tracing.matrices import Matrix, as_matrix, computed


class SymbolicPose:
    """It has the members of `Pose`. Another pose may be a `Pose` too, or a 4x4 matrix."""

    def __init__(self, matrix: Matrix) -> None:
        self.matrix = matrix

    @staticmethod
    def of(pose: Any, name: str) -> SymbolicPose:
        matrix = as_matrix(getattr(pose, "matrix", pose), name)
        if matrix.shape != (4, 4):
            raise ValueError(f"{name} must be a Pose or a 4x4 matrix, not {matrix.shape}")
        return SymbolicPose(matrix)

    @property
    def translation(self) -> Any:
        return self.matrix[:3, 3]

    @property
    def rotation(self) -> Any:
        return self.matrix[:3, :3]

    @property
    def rotation_xyzw(self) -> Matrix:
        return Matrix(computed("rotation_xyzw", [self.rotation], 4))

    def __matmul__(self, other: Any) -> SymbolicPose:
        other = SymbolicPose.of(other, "the other pose")
        R, p = self.rotation, self.translation
        return _pose(R * other.rotation, p + R * other.translation)

    def __rmatmul__(self, other: Any) -> SymbolicPose:
        return SymbolicPose.of(other, "the other pose") @ self

    def inverse(self) -> SymbolicPose:
        return _pose(self.rotation.T, -self.rotation.T * self.translation)

    def error(self, desired: Any) -> Matrix:
        desired = SymbolicPose.of(desired, "desired")
        turn = computed("rotation_error", [self.rotation, desired.rotation], 3)
        return Matrix([*turn, *(desired.translation - self.translation)])

    def error_jacobian(self, desired: Any) -> Matrix:
        turning = computed("rotation_error_jacobian", [self.error(desired)[:3]], 9)
        return Matrix(sp.diag(Matrix(3, 3, turning), -sp.eye(3)))

    def __repr__(self) -> str:
        return "<Pose of symbols>"


def _pose(R: Any, p: Any) -> SymbolicPose:
    return SymbolicPose(R.row_join(p).col_join(Matrix([[0, 0, 0, 1]])))
