"""Kernels for the derivatives of `integrate` and `difference`, along tangents.

Every coordinate but a quaternion simply adds, so each is the identity or its negative, with a
3 x 3 block for each quaternion. The blocks are those of SO(3), with turns applied from the left.
"""

from __future__ import annotations

from collections.abc import Iterator

from kinegen.derive.algebra.quaternions import Quaternion, angular_velocity
from kinegen.derive.algebra.vectors import Matrix, Vector
from kinegen.derive.tree.tree import Tree


def quaternions(tree: Tree) -> Iterator[tuple[slice, slice]]:
    """Where each quaternion is in q, and its angular velocity in qd."""
    for joint in tree.layout.independent:
        if joint.has_quaternion:
            drive = tree.layout.drives[joint.child]
            end = drive.position + joint.position_count
            yield slice(end - 4, end), slice(drive.velocity, drive.velocity + 3)


def turn_derivatives(theta: Vector) -> tuple[Matrix, Matrix]:
    """Those of exp(θ) R: by R it is exp(θ), and by θ it is the left Jacobian T(θ)."""
    T = Matrix(angular_velocity(theta, Vector.unit(axis)) for axis in range(3)).T
    return Quaternion.exp(theta).matrix(), T
