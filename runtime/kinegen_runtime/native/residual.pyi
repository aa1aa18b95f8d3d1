from typing import Any, Final, final

from kinegen_runtime.native.arguments import Loads
from kinegen_runtime.native.library import Kernel, Library
from kinegen_runtime.native.settings import Settings
from kinegen_runtime.native.sparse import EntryList
from kinegen_runtime.package.coordinates import Array

@final
class Residual:
    def __init__(self, library: Library, settings: Settings, loads: Loads) -> None: ...
    order: Final[Any]
    changing_settings: Final[dict[str, Array]]
    def add_drives(self, kernel: Kernel) -> None: ...
    def tangent_at(
        self,
        q: Array,
        qd: Array,
        qdd: Array,
        multipliers: Array,
        factors: tuple[float, float, float],
    ) -> EntryList: ...
