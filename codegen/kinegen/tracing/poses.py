"""`Pose` on SymPy's matrices."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import sympy as sp

from kinegen.tracing.matrices import Matrix, as_matrix, column, computed
from kinegen_runtime import Pose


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

    @staticmethod
    def is_needed(value: Any) -> bool:
        """Whether it holds any of SymPy's objects, which `Pose` then leaves to this class."""
        value = getattr(value, "matrix", value)
        if isinstance(value, np.ndarray):
            value = value.tolist() if value.dtype == object else ()
        if isinstance(value, list | tuple):
            return any(map(SymbolicPose.is_needed, value))
        return isinstance(value, sp.Basic | sp.MatrixBase)

    @staticmethod
    def made(translation: Any, form: str, given: Any) -> SymbolicPose:
        """`Pose(translation, **{form: given})`. `Pose` checks a part that has no symbols."""
        if form == "matrix":
            return SymbolicPose.of(given, form)
        if form == "rotation":
            part = as_matrix(given, form)
            if part.shape != (3, 3):
                raise ValueError(f"rotation must be a 3x3 matrix, not {part.shape}")
        else:
            part = column(given, form, 3 if form == "rpy" else 4)
        if all(x.is_number for x in part):
            numbers = np.array(part.tolist(), float).squeeze()
            R = as_matrix(Pose(**{form: numbers}).rotation, form)
        else:
            R = part if form == "rotation" else _ROTATIONS[form](*part)
        return _pose(R, column(translation, "translation", 3))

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


def _of_quaternion(x: Any, y: Any, z: Any, w: Any) -> Any:
    s = 2 / (x * x + y * y + z * z + w * w)
    return Matrix(
        [
            [1 - s * (y * y + z * z), s * (x * y - z * w), s * (x * z + y * w)],
            [s * (x * y + z * w), 1 - s * (x * x + z * z), s * (y * z - x * w)],
            [s * (x * z - y * w), s * (y * z + x * w), 1 - s * (x * x + y * y)],
        ]
    )


def _of_angles(roll: Any, pitch: Any, yaw: Any) -> Any:
    return Matrix(sp.rot_ccw_axis3(yaw)) * sp.rot_ccw_axis2(pitch) * sp.rot_ccw_axis1(roll)


_ROTATIONS: dict[str, Callable[..., Any]] = {"rotation_xyzw": _of_quaternion, "rpy": _of_angles}


def _pose(R: Any, p: Any) -> SymbolicPose:
    return SymbolicPose(R.row_join(p).col_join(Matrix([[0, 0, 0, 1]])))
