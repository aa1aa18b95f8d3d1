"""Rigid mountings whose poses are set at run time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from kinegen.derive.algebra.quaternions import Quaternion
from kinegen.derive.algebra.rotations import Attitude, Turn
from kinegen.derive.algebra.spatial import Pose, Transform
from kinegen.derive.algebra.vectors import Matrix, Vector, dot
from kinegen.derive.joints.base import Joint, Values
from kinegen.program.primitives import Select
from kinegen.program.recorder import let
from kinegen.program.settings import SettingArrays

#: A quaternion with a smaller squared norm cannot be normalised in float32.
_LEAST_SQUARED_NORM = 1e-30


@dataclass(frozen=True)
class Mount(Joint):
    """Holds a fixed base where the settings put it."""

    settings: SettingArrays

    def transform(self, q: Values) -> Transform:
        return Pose.of((*self.settings.base_rotation, *self.settings.base_translation)).transform


@dataclass(frozen=True)
class Adjustable(Joint):
    """A joint's origin that has parameters, or that of a mocap body."""

    #: Gives the position, a constant rotation, and a further roll, pitch and yaw.
    origin: Callable[[], tuple[Values, Sequence[Values], Values]]
    #: The length of that position at the parameters' defaults.
    distance: float

    def transform(self, q: Values) -> Transform:
        xyz, rotation, rpy = self.origin()
        turns = (Turn.by(axis, rpy[axis]) for axis in (2, 1, 0))
        return Transform(Vector(xyz), (Attitude(Matrix(rotation)), *turns))


def mocap_rotation(xyzw: Values) -> list[Values]:
    """By rows. The quaternion may have any length, and as in MuJoCo a zero one is no rotation."""
    *v, w = xyzw
    is_usable = let(dot(xyzw, xyzw)) > _LEAST_SQUARED_NORM
    R = Quaternion.xyzw((*v, Select(is_usable, w, 1))).matrix()
    return [[R[i, j] for j in range(3)] for i in range(3)]
