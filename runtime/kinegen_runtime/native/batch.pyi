from collections.abc import Callable
from typing import Any, Self, final

import numpy as np
from numpy.typing import NDArray

from kinegen_runtime.native.library import Kernel
from kinegen_runtime.native.load_buffer import LoadBuffer
from kinegen_runtime.native.settings import Settings
from kinegen_runtime.package.coordinates import Array

@final
class Batch:
    def __init__(
        self,
        kernel: Kernel,
        settings: Settings,
        inputs: dict[str, Array],
        loads: LoadBuffer,
        body: int = 0,
        step_count: int | None = None,
        bound: float = 0,
    ) -> None: ...
    def writing(self, outputs: list[Array]) -> Self: ...
    def marking(self, failed_steps: NDArray[np.intp]) -> None: ...
    def __call__(self) -> None: ...
    @property
    def failed_step(self) -> int: ...
    @property
    def failed_row(self) -> tuple[int, ...]: ...
    def cause(self) -> Any: ...

def for_each(
    work: Callable[[Any], None], items: list[Any], thread_count: int, stop: Callable[[], None]
) -> None: ...
