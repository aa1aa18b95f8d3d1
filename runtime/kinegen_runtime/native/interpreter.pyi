from collections.abc import Callable, Iterable
from typing import TypeVar, final

from kinegen_runtime.package.coordinates import Array

T = TypeVar("T")

class Operation: ...

@final
class Interpreter:
    current: object
    def append(self, operation: Operation | Callable[[], object]) -> None: ...
    def run(self, now: float, dt: float) -> None: ...

@final
class Axpy(Operation):
    def __init__(
        self, out: Array, start: Array, x: Array, *, scale: float = 0, dt_scale: float = 0
    ) -> None: ...

@final
class CheckBounds(Operation):
    def __init__(
        self, arrays: Iterable[Array], bound: float, refuse: Callable[[], None]
    ) -> None: ...

@final
class CallController(Operation):
    def __init__(
        self,
        function: Callable[[float, Array, Array], T],
        fraction: float,
        q: Array,
        qd: Array,
        take: Callable[[float, T], None],
        out: Array | None = None,
    ) -> None: ...
