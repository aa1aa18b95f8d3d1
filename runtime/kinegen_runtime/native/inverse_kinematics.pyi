from numpy.typing import ArrayLike

from kinegen_runtime.native.library import Library
from kinegen_runtime.native.settings import Settings
from kinegen_runtime.package.coordinates import Array

def minimize(
    library: Library,
    settings: Settings,
    options: object,
    goals: tuple[bytes, Array],
    q0: ArrayLike,
    posture: ArrayLike | None,
    free: Array | None,
    alignment: Array | None,
    clearance: Array | None = None,
    spheres: object = None,
    limits: tuple[ArrayLike, ArrayLike] | None = None,
) -> tuple[Array, Array]: ...
