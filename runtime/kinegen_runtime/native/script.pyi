from collections.abc import Iterable
from typing import Any, Final, final

from kinegen_runtime.native.library import Kernel

MEMORY: int

def can_join(first: Kernel, second: Kernel) -> bool: ...

@final
class Script:
    def __init__(self, kernel: Kernel, operations: Iterable[Any], dt: Any, memory: int) -> None: ...
    kernel: Final[Kernel]
