"""The types of the arguments that many of a robot's methods share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import SupportsIndex, TypeAlias

from numpy.typing import ArrayLike

from kinegen_runtime.native.load_buffer import LoadBuffer
from kinegen_runtime.native.loads import AnyLoad
from kinegen_runtime.native.poses import Pose
from kinegen_runtime.package.coordinates import Array

#: The name or id of a link or marker.
Target: TypeAlias = str | SupportsIndex
#: A frame in a target's, as a Pose or a 4x4 matrix.
Tool: TypeAlias = Pose | ArrayLike | None
Loads: TypeAlias = Iterable[AnyLoad] | AnyLoad | LoadBuffer | None
#: An array, or None for its default.
Given: TypeAlias = ArrayLike | None
Out: TypeAlias = Array | None
Outs: TypeAlias = Sequence[Array] | None
