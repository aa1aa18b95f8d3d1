"""Joints with one axis, which the choice of frames makes z."""

from __future__ import annotations

from dataclasses import dataclass

from kinegen.derive.algebra.rotations import Turn
from kinegen.derive.algebra.spatial import Transform
from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.joints.base import Joint, Values


@dataclass(frozen=True)
class Revolute(Joint):
    #: A constant angle costs one addition here, and a rotation anywhere else.
    offset: float = 0.0

    position_count = 1
    axes = (2,)

    def transform(self, q: Values) -> Transform:
        return Transform(rotations=(Turn.by(2, q[0] + self.offset if self.offset else q[0]),))


class Prismatic(Joint):
    position_count = 1
    axes = (5,)

    def transform(self, q: Values) -> Transform:
        return Transform(Vector.unit(2) * q[0])
