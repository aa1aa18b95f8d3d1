from collections.abc import Mapping

from numpy.typing import ArrayLike

from kinegen_runtime.native.library import Library
from kinegen_runtime.native.settings import Settings
from kinegen_runtime.package.coordinates import Array

def search(
    library: Library,
    settings: Settings,
    ids: bytes,
    inputs: Mapping[str, ArrayLike],
    options: object,
) -> tuple[Array, Array]: ...
