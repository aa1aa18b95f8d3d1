from collections.abc import Sequence
from typing import Any, final

from numpy.typing import NDArray

from kinegen_runtime.native.library import Kernel
from kinegen_runtime.native.load_buffer import LoadBuffer

APPLY_ADDRESS: int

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
    @property
    def address(self) -> int: ...
    def allow_threads(self, count: int) -> None: ...
    def __call__(self, arrays: list[NDArray[Any]]) -> Exception | None: ...
