from typing import final

from kinegen_runtime.native.targets import Targets
from kinegen_runtime.package import manifest
from kinegen_runtime.package.coordinates import Coordinates
from kinegen_runtime.package.files import Package
from kinegen_runtime.package.manifest import Manifest

@final
class Kernel:
    description: manifest.Kernel
    name: str

@final
class Library:
    package: Package
    manifest: Manifest
    coordinates: Coordinates
    targets: Targets
    def __init__(self, package: Package) -> None: ...
    def __contains__(self, name: str) -> bool: ...
    def kernel(self, name: str) -> Kernel: ...
