from typing import Any, final

from numpy.typing import ArrayLike

from kinegen_runtime.package.coordinates import Array

@final
class EntryList:
    def arrays(self) -> tuple[Any, Any, Array]: ...

@final
class SaddleLU:
    def __init__(self, order: ArrayLike, most_rows: int) -> None: ...
    def factor_arrays(self, rows: Any, columns: Any, values: Array, G: Array, B: Array) -> None: ...
    def solved(self, right_side: Array) -> Array: ...
