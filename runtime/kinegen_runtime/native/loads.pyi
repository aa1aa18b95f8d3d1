from typing import Any, SupportsIndex, final

from numpy.typing import ArrayLike

from kinegen_runtime.package.coordinates import Array

class AnyLoad:
    def _record(self) -> tuple[Any, ...]: ...

@final
class Load(AnyLoad):
    def __init__(
        self, link_id: str | SupportsIndex, torque: ArrayLike = ..., force: ArrayLike = ...
    ) -> None: ...
    @property
    def link_id(self) -> str | SupportsIndex: ...
    @property
    def torque(self) -> Array: ...
    @property
    def force(self) -> Array: ...

class AppliedLoad(AnyLoad):
    @property
    def target(self) -> str | SupportsIndex: ...

@final
class Force(AppliedLoad):
    def __init__(
        self,
        target: str | SupportsIndex,
        vector: ArrayLike,
        body_fixed: bool = False,
        point: ArrayLike = ...,
    ) -> None: ...
    @property
    def vector(self) -> Array: ...
    @property
    def body_fixed(self) -> bool: ...
    @property
    def point(self) -> Array: ...

@final
class Torque(AppliedLoad):
    def __init__(
        self, target: str | SupportsIndex, vector: ArrayLike, body_fixed: bool = False
    ) -> None: ...
    @property
    def vector(self) -> Array: ...
    @property
    def body_fixed(self) -> bool: ...

@final
class MassLoad(AppliedLoad):
    def __init__(self, target: str | SupportsIndex, acceleration: ArrayLike) -> None: ...
    @property
    def acceleration(self) -> Array: ...

@final
class CoordinateForce(AppliedLoad):
    def __init__(self, target: str | SupportsIndex, value: ArrayLike) -> None: ...
    @property
    def value(self) -> float | Array: ...
