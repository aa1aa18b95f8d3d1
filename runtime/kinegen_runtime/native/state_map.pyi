from collections.abc import Iterable, Sequence
from typing import Any

from numpy.typing import ArrayLike

from kinegen_runtime.native.arguments import Given
from kinegen_runtime.native.conventions import Convention

class StateMap:
    def __init__(
        self,
        to_theirs: bool,
        sizes: tuple[int, int, int],
        copied: Sequence[ArrayLike],
        conventions: Iterable[Convention],
        spans: ArrayLike,
    ) -> None: ...
    def convert(self, q: ArrayLike, qd: Given, qdd: Given, forces: Given) -> list[Any]: ...
