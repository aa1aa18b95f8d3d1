from collections.abc import Mapping
from typing import Any

from numpy.typing import ArrayLike

from kinegen_runtime.native.arguments import Tool
from kinegen_runtime.native.library import Library
from kinegen_runtime.native.poses import Pose
from kinegen_runtime.package.coordinates import Array

def packed_goals(
    library: Library,
    goals: Mapping[Any, Pose | ArrayLike],
    weighting: Mapping[int, ArrayLike] | None,
    tools: Mapping[int, Tool] | None,
    in_goal_axes: bool,
    name: str,
) -> tuple[bytes, Array]: ...
