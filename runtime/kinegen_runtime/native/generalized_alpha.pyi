from collections.abc import Callable, Mapping
from typing import Any, Final

from numpy.typing import ArrayLike

from kinegen_runtime.native.load_buffer import LoadBuffer
from kinegen_runtime.native.residual import Residual
from kinegen_runtime.package.coordinates import Array

class GeneralizedAlpha:
    def __init__(
        self, model: Residual, scales: Any, q: Array, qd: Array, aux: Array, bound: float
    ) -> None: ...
    time: Final[float]
    def stop(self) -> None: ...
    def roll_out(
        self,
        inputs: Mapping[str, Array],
        ends: Mapping[str, Array],
        controller: Callable[[float, Array, Array], ArrayLike] | None = None,
        load_function: Callable[[float, Array, Array], LoadBuffer] | None = None,
    ) -> None: ...
