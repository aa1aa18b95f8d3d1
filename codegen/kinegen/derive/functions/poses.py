"""`Pose.error` and `Pose.error_jacobian` as kernels, which exports have in place of `Pose`."""

from __future__ import annotations

from typing import Annotated

from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.functions.algebra import error_jacobian, rotation_error
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array, scratch, stored
from kinegen.program.routine import In, Out, Routine
from kinegen_runtime.package.signature import Role

Pose = Annotated[Array, In(4, 4, role=Role.POSE)]


@Routine
def pose_error(tree: Tree, pose: Pose, desired: Pose, out: Annotated[Array, Out(6)]) -> None:
    """The rotation vector and the translation from `pose` to `desired`, in world axes."""
    out.write([*_turn(tree, pose, desired), *(desired[i][3] - pose[i][3] for i in range(3))])


@Routine
def pose_error_jacobian(
    tree: Tree, pose: Pose, desired: Pose, out: Annotated[Array, Out(6, 6)]
) -> None:
    """The matrix from the velocity of the frame at `pose` to the rate of pose_error."""
    out.flat.clear()
    for n, entry in enumerate(error_jacobian(_turn(tree, pose, desired))):
        out[n // 3][n % 3] = entry
    for i in range(3, 6):
        out[i][i] = -1


def _turn(tree: Tree, pose: Array, desired: Array) -> Vector:
    rotations = [
        stored("rotation", [x[i][j] for i in range(3) for j in range(3)]) for x in (pose, desired)
    ]
    rotation_error(tree, *rotations, turn := scratch("turn", 3))
    return Vector(turn)
