from typing import Any, final

from kinegen_runtime.native.generalized_alpha import GeneralizedAlpha
from kinegen_runtime.native.residual import Residual
from kinegen_runtime.package.coordinates import Array

@final
class StabilizedAlpha(GeneralizedAlpha):
    def __init__(
        self,
        model: Residual,
        scales: Any,
        q: Array,
        qd: Array,
        aux: Array,
        bound: float,
        of_jacobian: Any,
        of_gradient: Any,
    ) -> None: ...
