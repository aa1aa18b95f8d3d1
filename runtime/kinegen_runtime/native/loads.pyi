from typing import Any, Final, SupportsIndex, final

from numpy.typing import ArrayLike

from kinegen_runtime.package.coordinates import Array

class AnyLoad:
    target: Final[str | SupportsIndex]
    def _record(self) -> tuple[Any, ...]: ...

@final
class Load(AnyLoad):
    def __init__(
        self, link_id: str | SupportsIndex, torque: ArrayLike = ..., force: ArrayLike = ...
    ) -> None: ...
    link_id: Final[str | SupportsIndex]
    torque: Final[Array]
    force: Final[Array]

@final
class Force(AnyLoad):
    def __init__(
        self,
        target: str | SupportsIndex,
        vector: ArrayLike,
        body_fixed: bool = False,
        point: ArrayLike = ...,
    ) -> None: ...
    vector: Final[Array]
    body_fixed: Final[bool]
    point: Final[Array]

@final
class Torque(AnyLoad):
    def __init__(
        self, target: str | SupportsIndex, vector: ArrayLike, body_fixed: bool = False
    ) -> None: ...
    vector: Final[Array]
    body_fixed: Final[bool]

@final
class MassLoad(AnyLoad):
    def __init__(self, target: str | SupportsIndex, acceleration: ArrayLike) -> None: ...
    acceleration: Final[Array]

@final
class CoordinateForce(AnyLoad):
    def __init__(self, target: str | SupportsIndex, value: ArrayLike) -> None: ...
    value: Final[float | Array]
