from typing import Any

from numpy.typing import ArrayLike

from kinegen_runtime.native.arguments import Given
from kinegen_runtime.package.coordinates import Array

def short_run(
    robot: Any, q0: ArrayLike, qd0: Given, grid: Any, method: str, forces: Any, controls: Any
) -> tuple[Array, Array, Array, Array] | None: ...
