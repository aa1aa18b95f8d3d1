"""What a model was read from, for the viewer to find its visuals. No fingerprint covers it."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self


@dataclass(frozen=True)
class UrdfDocument:
    """The text after any xacro, its file, and the other folders in which packages are."""

    content: bytes | str
    path: Path
    folders: list[Path]


@dataclass(frozen=True)
class MjcfDocument:
    #: A path, text or a `mujoco.MjModel`. None if a pickle has left the last out.
    source: Any

    @classmethod
    def of(cls, source: Any) -> Self:
        is_path = "<" not in source if isinstance(source, str) else hasattr(source, "__fspath__")
        return cls(Path(source).absolute() if is_path else source)

    def __reduce__(self) -> tuple[Any, ...]:
        """Only one release of MuJoCo can read a pickle of its model."""
        return MjcfDocument, (self.source if isinstance(self.source, str | Path) else None,)

    def __deepcopy__(self, memo: object) -> Self:
        return self
