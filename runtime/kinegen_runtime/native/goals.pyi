from numpy.typing import ArrayLike

from kinegen_runtime.native.arguments import Target, Tool
from kinegen_runtime.native.library import Library
from kinegen_runtime.native.poses import Pose
from kinegen_runtime.package.coordinates import Array

def goal_rows(
    library: Library,
    goals: list[tuple[str, Target, Tool, Pose | ArrayLike, ArrayLike | None]],
    in_goal_axes: bool,
) -> tuple[bytes, Array]: ...
