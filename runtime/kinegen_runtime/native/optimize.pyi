from collections.abc import Mapping, Sequence
from typing import final

from kinegen_runtime.native.library import Kernel
from kinegen_runtime.native.load_buffer import LoadBuffer
from kinegen_runtime.package.coordinates import Array

@final
class Solver:
    def __init__(
        self,
        kernels: Sequence[Kernel],
        sizes: Mapping[str, int],
        steps: int,
        is_warm: bool,
        shift: int,
        max_iterations: int,
        tolerance: float,
    ) -> None: ...
    def stop(self) -> None: ...
    def solve(
        self,
        given: Sequence[Array],
        series: Sequence[Array],
        final_count: int,
        loads: LoadBuffer | None,
        plan: Sequence[Array],
    ) -> tuple[int, float, int, bool, int, bool]: ...
