"""Writes a user's file so that a failure leaves the earlier one intact."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

File: TypeAlias = str | os.PathLike[str]


@contextmanager
def replacing_file(path: File) -> Iterator[Path]:
    """Gives a temporary path of the same name, and renames it to `path` if the block succeeds.

    As with `open`, a symbolic link is followed, permissions are kept and obeyed, and a pipe or
    device is written directly.
    """
    if os.path.exists(path) and not os.path.isfile(path):
        yield Path(path)
        return
    target = Path(os.path.realpath(path))
    try:
        with tempfile.TemporaryDirectory(prefix=".kinegen-", dir=target.parent) as folder:
            draft = Path(folder, Path(path).name)
            if target.exists():
                draft.touch()
                shutil.copymode(target, draft)
            yield draft
            with draft.open("ab") as file:
                os.fsync(file.fileno())
            draft.replace(target)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
