from collections.abc import Sequence
from typing import final

from kinegen_runtime.native.targets import Targets
from kinegen_runtime.package import manifest as records
from kinegen_runtime.package.coordinates import Coordinates
from kinegen_runtime.package.files import KernelSource
from kinegen_runtime.package.manifest import Manifest
from kinegen_runtime.package.optimize import Formulation

@final
class Kernel:
    description: records.Kernel
    name: str
    def __init__(
        self, description: records.Kernel, manifest: Manifest, coordinates: Coordinates
    ) -> None: ...
    def error(self, status: int, subject: str | None = None, where: str = "") -> Exception: ...

@final
class Library:
    source: KernelSource
    manifest: Manifest
    coordinates: Coordinates
    targets: Targets
    loaded: list[records.Kernel]
    optimizers: dict[Formulation, tuple[list[Kernel], dict[str, int]]]
    def __init__(self, source: KernelSource) -> None: ...
    def __contains__(self, name: str) -> bool: ...
    def kernel(self, name: str) -> Kernel: ...
    def load(self, names: Sequence[str]) -> None: ...
