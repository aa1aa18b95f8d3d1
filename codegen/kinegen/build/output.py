"""Puts generated files in a user's folder, and replaces only what kinegen recorded writing."""

from __future__ import annotations

import fcntl
import filecmp
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from kinegen_runtime import BuildError
from kinegen_runtime.package.files import BUILD_RECORD, MANIFEST, build_record

#: Inside the output folder, since files cannot be renamed on to another file system.
_DRAFT = ".kinegen-draft"
#: Lists the files of both the old output and the new one, while the folder holds a mixture.
_JOURNAL = ".kinegen-journal"
#: A folder that holds only these is empty. The last is at the root of a new file system.
_IGNORED = {_DRAFT, _JOURNAL, "lost+found"}
#: Every package and export has this file, which tells their manifests from other tools'.
_HALLMARK = "kinegen_abi.h"
_UNREADABLE = FileNotFoundError, IsADirectoryError, ValueError, KeyError, TypeError, AttributeError


def write_files(files: Mapping[str, str], folder: Path) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8", newline="\n")


@contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """Gives an empty draft folder, whose files then take the place of an earlier output.

    The draft must hold a manifest that lists its files. An exception leaves the folder as it was.
    """
    try:
        with _locked(folder) as root:
            ours, draft = _own_files(root), root / _DRAFT
            with suppress(FileNotFoundError):
                shutil.rmtree(draft)  # A killed run left it.
            draft.mkdir()
            try:
                yield draft
                _move_in(draft, root, ours)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
    except OSError as error:
        raise BuildError(f"{folder} cannot be written: {error.strerror or error}") from None


@contextmanager
def _locked(folder: Path) -> Iterator[Path]:
    """Gives the folder's real path, to one run at a time. A new one that stays empty is removed."""
    folder = Path(os.path.realpath(folder))
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield folder
    finally:
        if is_new and not any(folder.iterdir()):
            folder.rmdir()
        os.close(descriptor)


def _move_in(draft: Path, folder: Path, ours: set[str]) -> None:
    new = {path.relative_to(draft).as_posix() for path in draft.rglob("*") if path.is_file()}
    for name in sorted(new - ours):
        _refuse_obstacle(folder, name, draft / name)
    write_files({_JOURNAL: json.dumps(sorted(new | ours))}, draft)
    (draft / _JOURNAL).replace(folder / _JOURNAL)
    for name in sorted(new):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (draft / name).replace(folder / name)  # Never writes into a library that is loaded.
    for name in ours - new:
        (folder / name).unlink(missing_ok=True)
    (folder / _JOURNAL).unlink()


def _refuse_obstacle(folder: Path, name: str, replacement: Path) -> None:
    """Only real folders may lead to a new file, and only a copy of it may be in its place."""
    target = folder / name
    for path in [*target.parents[: name.count("/")], target]:
        if path.is_symlink():
            is_obstacle = True
        elif path == target:
            is_obstacle = path.exists() and not filecmp.cmp(path, replacement, shallow=False)
        else:
            is_obstacle = path.exists() and not path.is_dir()
        if is_obstacle:
            raise BuildError(
                f"{path} was not written by kinegen and is in the way. "
                "Move it, or choose another folder"
            )


def _own_files(folder: Path) -> set[str]:
    """The recorded files that are still plain files inside the folder."""
    recorded = _listed_in_manifest(folder)
    with suppress(FileNotFoundError):
        recorded.update(json.loads((folder / _JOURNAL).read_bytes()))
    if not recorded and {path.name for path in folder.iterdir()} - _IGNORED:
        raise BuildError(
            f"{folder} holds files that kinegen did not write. Choose another folder or name"
        )
    files = {name: folder / name for name in recorded if (folder / name).is_file()}
    return {
        name for name, path in files.items() if path == path.resolve() and folder in path.parents
    }


def _listed_in_manifest(folder: Path) -> set[str]:
    with suppress(*_UNREADABLE):
        manifest = json.loads((folder / MANIFEST).read_bytes())
        # A CUDA export has that file's text within its one header.
        hallmark = f"{manifest['name']}.cuh" if manifest.get("lang") == "cuda" else _HALLMARK
        if manifest["fingerprint"] and hallmark in map(os.path.basename, manifest["files"]):
            compiled = _listed_in_build_record(folder) if "kernels" in manifest else set()
            return {MANIFEST, *manifest["files"], *compiled}
    return set()


def _listed_in_build_record(folder: Path) -> set[str]:
    with suppress(*_UNREADABLE):
        record = build_record(folder)
        extensions = {record.extension, *(tuned.extension for tuned in record.tuned)}
        if record.checksums.keys() == {*extensions, MANIFEST}:
            return {BUILD_RECORD, *extensions}
    return set()
