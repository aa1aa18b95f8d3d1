from collections.abc import Callable, Iterable
from typing import TypeVar, final

from kinegen_runtime.package.coordinates import Array

T = TypeVar("T")

class Operation: ...

@final
class Script:
    @property
    def current(self) -> Operation | None: ...
    def append(self, operation: Operation) -> None: ...
    def run(self, now: float, dt: float) -> None: ...

@final
class Call(Operation):
    def __init__(self, function: Callable[[], object]) -> None: ...
    @property
    def function(self) -> Callable[[], object]: ...

@final
class Add(Operation):
    def __init__(
        self, out: Array, start: Array, x: Array, *, plain: float = 0, weight: float = 0
    ) -> None: ...

@final
class Bound(Operation):
    def __init__(
        self, arrays: Iterable[Array], bound: float, refuse: Callable[[], None]
    ) -> None: ...

@final
class Ask(Operation):
    def __init__(
        self,
        function: Callable[[float, Array, Array], T],
        fraction: float,
        q: Array,
        qd: Array,
        take: Callable[[float, T], None],
        out: Array | None = None,
    ) -> None: ...
