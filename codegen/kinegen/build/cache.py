"""Keeps compiled robots. A hit needs no lock, write, compiler or SymPy."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import shutil
import sysconfig
import tempfile
import warnings
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import kinegen_templates
import platformdirs

import kinegen_runtime
from kinegen.build import toolchain
from kinegen.model.builder import BaseModel
from kinegen_runtime import BuildError, Robot
from kinegen_runtime.loader import load_robot
from kinegen_runtime.package.machine import cpu_features

_ENTRY = re.compile(r"robot-[0-9a-f]{32}")


def location() -> Path:
    chosen = os.environ.get("KINEGEN_CACHE")
    return (
        Path(chosen).expanduser().absolute() if chosen else platformdirs.user_cache_path("kinegen")
    )


def entries() -> list[Path]:
    return sorted(path for path in location().glob("*") if _ENTRY.fullmatch(path.name))


def clear() -> int:
    """Remove the entries, and nothing else that the folder holds. Returns how many there were."""
    count = len(entries())
    for key in {match[0] for path in location().glob("*") if (match := _ENTRY.match(path.name))}:
        with _lock(location() / key):
            _remove(location() / key)
    return count


def robot(model: BaseModel, features: Sequence[str]) -> Robot:
    """Load the model's robot, after building it if it is missing or damaged."""
    ingredients = (
        model.fingerprint,
        list(features),
        _generator(),
        toolchain.flags(native=True),
        sysconfig.get_config_var("EXT_SUFFIX"),
        sorted(cpu_features()),
    )
    key = "robot-" + hashlib.sha256(repr(ingredients).encode()).hexdigest()[:32]
    with contextlib.suppress(BuildError):
        return load_robot(location() / key)
    try:
        return _build(model, features, location() / key)
    except OSError as error:
        warnings.warn(
            f"the cache at {location()} cannot be written ({error.strerror}), so this build lasts "
            "only for this process. Set KINEGEN_CACHE to a folder that can be.",
            RuntimeWarning,
            stacklevel=3,
        )
        return _build(model, features, Path(_fallback().name) / key)


def _build(model: BaseModel, features: Sequence[str], entry: Path) -> Robot:
    entry.parent.mkdir(parents=True, exist_ok=True)
    with _lock(entry):
        with contextlib.suppress(BuildError):  # Another process may have built it meanwhile.
            return load_robot(entry)
        from kinegen.pipeline import make_package

        _remove(entry)
        with tempfile.TemporaryDirectory(
            prefix=f"{entry.name}.building.", dir=entry.parent
        ) as draft:
            make_package(model, Path(draft, "robot"), "robot", features, native=True)
            Path(draft, "robot").rename(entry)
        return load_robot(entry)


def _lock(entry: Path) -> contextlib.AbstractContextManager[object]:
    import filelock

    return filelock.FileLock(entry.with_suffix(".lock"))


def _remove(entry: Path) -> None:
    """Remove an entry, and what killed builds of it left. The caller holds its lock."""
    if entry.is_file():
        entry.unlink()
    for path in entry, *entry.parent.glob(f"{entry.name}.building.*"):
        shutil.rmtree(path, ignore_errors=True)


@cache
def _fallback() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="kinegen-")


@cache
def _generator() -> str:
    """A hash of everything that shapes generated code."""
    compiler = Path(__file__).parents[1]
    paths = [
        *(
            p
            for part in ("model", "derive", "program", "emit", "build")
            for p in sorted((compiler / part).rglob("*.py"))
        ),
        *sorted(Path(kinegen_templates.__file__).parent.rglob("*.jinja")),
        Path(kinegen_runtime.__file__).with_name("abi.h"),
        compiler / "pipeline.py",
        *sorted(Path(kinegen_runtime.__file__).with_name("package").glob("*.py")),
    ]
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()
