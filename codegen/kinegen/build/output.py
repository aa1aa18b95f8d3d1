"""Puts generated files in a user's folder, and replaces only what kinegen put there."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kinegen_runtime import BuildError
from kinegen_runtime.loader import BUILD_RECORD, MANIFEST


@contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """Gives an empty draft folder, whose files then take the place of an earlier output.

    The draft must hold a manifest that lists its files.
    """
    try:
        ours = _own_files(folder)
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=f".{folder.name}.", dir=folder.parent) as draft:
            yield Path(draft)
            new = {folder / p.relative_to(draft): p for p in Path(draft).rglob("*") if p.is_file()}
            for path in new.keys() - ours:
                if path.exists():
                    raise BuildError(f"{path} was not written by kinegen and is in the way")
            for path, source in new.items():
                path.parent.mkdir(parents=True, exist_ok=True)
                source.replace(path)  # Never writes into a library that a process has loaded.
            for path in ours - new.keys():
                path.unlink()
    except OSError as error:
        raise BuildError(f"{folder} cannot be written: {error.strerror}") from None


def _own_files(folder: Path) -> set[Path]:
    if not folder.exists() or not any(folder.iterdir()):
        return set()
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        listed = {MANIFEST, BUILD_RECORD, *manifest["files"]} if manifest["fingerprint"] else set()
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        raise BuildError(
            f"{folder} holds files that kinegen did not write. Choose another folder or name"
        ) from None
    present = (path for path in folder.rglob("*") if path.is_file())
    named = {path for path in present if path.relative_to(folder).as_posix() in listed}
    return named | set(folder.glob("_kernels_*"))
