from collections.abc import Callable, Sequence
from typing import Any, Final, Self, final

import numpy as np
from numpy.typing import NDArray

from kinegen_runtime.native.library import Kernel
from kinegen_runtime.native.load_buffer import LoadBuffer
from kinegen_runtime.native.settings import Settings
from kinegen_runtime.package.coordinates import Array

APPLY_ADDRESS: int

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
        earlier: Kernel | None = None,
    ) -> None: ...
    def writing(self, outputs: list[Array]) -> Self: ...
    def marking(self, failed_steps: NDArray[np.intp]) -> None: ...
    def __call__(self) -> None: ...
    failed_step: Final[int]
    failed_in_function: Final[bool]
    failed_row: Final[tuple[int, ...]]
    def cause(self) -> Any: ...

@final
class Plan:
    def __init__(
        self,
        kernel: Kernel,
        target: int | tuple[int, ...],
        loads: LoadBuffer,
        streams: Sequence[tuple[str, int, int]],
        constants: Sequence[NDArray[Any]],
    ) -> None: ...
    address: Final[int]
    def allow_threads(self, count: int) -> None: ...
    def __call__(self, arrays: list[NDArray[Any]]) -> Exception | None: ...

def advanced(
    earlier: Kernel,
    last: Kernel,
    settings: Settings,
    inputs: dict[str, Any],
    loads: LoadBuffer,
    step_count: int,
    bound: float,
) -> tuple[list[Array], NDArray[np.bool_]]: ...
def for_each(
    work: Callable[[Any], None], items: list[Any], thread_count: int, stop: Callable[[], None]
) -> None: ...
def refuse_misaligned(settings: Settings, loads: LoadBuffer, states: tuple[Array, ...]) -> None: ...
