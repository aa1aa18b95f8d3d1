"""A rigid mounting whose pose is set at run time."""

from __future__ import annotations

from dataclasses import dataclass

from kinegen.derive.joints.base import Joint, Values
from kinegen.derive.spatial import Pose, Transform
from kinegen.program.arrays import Array


@dataclass(frozen=True)
class Mount(Joint):
    #: The twelve settings that hold the pose.
    pose: Array

    def transform(self, q: Values) -> Transform:
        return Pose.of(self.pose).transform
