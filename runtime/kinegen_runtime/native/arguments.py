"""The arguments that many of a robot's methods share."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any, SupportsIndex, TypeAlias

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
#: Run-time parameters by name.
Parameters: TypeAlias = Mapping[str, ArrayLike] | None


#: Why `forward_kinematics` refuses a tool for a list of targets.
ONE_TOOL = "tool= is for a single target. Multiply the poses of a list by the tool's pose"


def listed_targets(targets: Any) -> tuple[Target, ...]:
    if isinstance(targets, str | bytes | Set) or not isinstance(targets, Iterable):
        raise TypeError(f"targets must be a list of names or ids, not {type(targets).__name__}")
    return tuple(targets)


def listed_loads(loads: Any, *, is_array: bool) -> list[AnyLoad]:
    """For a library of arrays, whose own arrays are iterable but no list of loads."""
    loads = [loads] if isinstance(loads, AnyLoad) else loads
    if is_array or isinstance(loads, str) or not isinstance(loads, Iterable):
        raise TypeError(f"loads must be a list of loads, not {type(loads).__name__}")
    for load in (listed := list(loads)):
        if not isinstance(load, AnyLoad):
            kind = type(load).__name__
            raise TypeError(f"loads must be Load, Force, Torque and their like, not {kind}")
    return listed
