from typing import SupportsIndex, final

@final
class Targets:
    names: tuple[str, ...]
    ids: tuple[int, ...]
    def index(self, target: str | SupportsIndex) -> int: ...
