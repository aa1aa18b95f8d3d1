from typing import SupportsIndex, final

from kinegen_runtime.package.manifest import Manifest

@final
class Targets:
    names: tuple[str, ...]
    ids: tuple[int, ...]
    def __init__(self, manifest: Manifest) -> None: ...
    def index(self, target: str | SupportsIndex) -> int: ...
