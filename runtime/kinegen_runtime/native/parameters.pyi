from collections.abc import Collection, Iterable, Mapping
from typing import Any, final

from numpy.typing import ArrayLike

from kinegen_runtime.native.settings import Settings
from kinegen_runtime.package.manifest import Manifest

def refuse_unknown(names: Iterable[str], known: Collection[str]) -> None: ...

@final
class ParameterTable:
    def __init__(self, manifest: Manifest) -> None: ...
    def applied(
        self, settings: Settings, values: Mapping[str, ArrayLike], refuses_negative: bool = True
    ) -> Settings: ...
    def refuse_negative(self, name: str) -> None: ...
    def read(self, settings: Settings) -> dict[str, Any]: ...
