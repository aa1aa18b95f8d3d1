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
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TypeVar

import kinegen_templates
import platformdirs

import kinegen_runtime
from kinegen.build import toolchain
from kinegen_runtime import BuildError, Robot
from kinegen_runtime.loader import load_robot
from kinegen_runtime.package.machine import cpu_features, cpu_model

#: A hash of the recipe, then a shorter one of the compiler's files.
_ENTRY = re.compile(r"robot-[0-9a-f]{32}")
_RECIPE_DIGITS, _COMPILER_DIGITS = 24, 8
#: Follows an entry's name while it is built.
_DRAFT = ".building."
#: The parts of kinegen that come before a model's fingerprint, or after the kernels.
_NOT_GENERATOR = {
    "bindings",
    "casadi_backend",
    "cli",
    "export",
    "formats",
    "reference",
    "symbolic",
    "verify",
    "viewer",
}

#: Writes a package into a new folder.
Make = Callable[[Path], None]
T = TypeVar("T")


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


def robot(subject: object, make: Make) -> Robot:
    return entry(subject, make, load_robot)


def entry(subject: object, make: Make, load: Callable[[Path], T]) -> T:
    """Load a folder, after making it if `load` raises BuildError for one missing or damaged.

    The repr of `subject` must cover all that `make` is given.
    """
    recipe, programs = _recipe(subject), toolchain.compiler_files()
    key = recipe + _digest(programs, _COMPILER_DIGITS)
    # Where no compiler is installed, the work of any will do.
    for folder in [location() / key] if programs else sorted(location().glob(recipe + "*")):
        with contextlib.suppress(BuildError):
            if _ENTRY.fullmatch(folder.name):
                return load(folder)
    try:
        return _build(location() / key, make, load)
    except OSError as error:
        problem = f"the cache at {location()} cannot be written ({error.strerror})"
    cure = "Set KINEGEN_CACHE to a folder that can be."
    try:
        built = _build(Path(_fallback().name) / key, make, load)
    except OSError as error:
        raise BuildError(f"{problem}, nor can a temporary one ({error.strerror}). {cure}") from None
    message = f"{problem}, so this build lasts only for this process. {cure}"
    warnings.warn(message, RuntimeWarning, stacklevel=4)
    return built


def generator_files() -> list[Path]:
    """Every file that can shape generated code."""
    compiler, runtime = Path(__file__).parents[1], Path(kinegen_runtime.__file__).parent
    modules = compiler.rglob("*.py")
    return [
        *sorted(p for p in modules if p.relative_to(compiler).parts[0] not in _NOT_GENERATOR),
        *sorted(Path(kinegen_templates.__file__).parent.rglob("*.jinja")),
        *sorted(runtime.glob("package/*.py")),
    ]


def _recipe(subject: object) -> str:
    """The start of an entry's name, which is known even where no compiler is installed."""
    ingredients = (
        subject,
        _generator(),
        toolchain.chosen_compiler(),
        toolchain.flags(native=True),
        sysconfig.get_config_var("EXT_SUFFIX"),
        cpu_model(),
        sorted(cpu_features()),
    )
    return f"robot-{_digest(ingredients, _RECIPE_DIGITS)}"


def _digest(value: object, digits: int) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:digits]


@cache
def _generator() -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in generator_files())).hexdigest()


def _build(entry: Path, make: Make, load: Callable[[Path], T]) -> T:
    entry.parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned_drafts(entry.parent)
    with _lock(entry):
        with contextlib.suppress(BuildError):  # Another process may have built it meanwhile.
            return load(entry)
        _remove(entry)
        with tempfile.TemporaryDirectory(prefix=entry.name + _DRAFT, dir=entry.parent) as draft:
            make(Path(draft, "robot"))
            Path(draft, "robot").rename(entry)
        return load(entry)


def _lock(entry: Path, *, wait: bool = True) -> contextlib.AbstractContextManager[object]:
    """Without `wait`, a lock that another build holds raises TimeoutError."""
    import filelock

    return filelock.FileLock(entry.with_suffix(".lock"), timeout=-1 if wait else 0)


def _remove(entry: Path) -> None:
    """Remove an entry, and what killed builds of it left. The caller holds its lock."""
    if entry.is_file():
        entry.unlink()
    for path in entry, *entry.parent.glob(f"{entry.name}{_DRAFT}*"):
        shutil.rmtree(path, ignore_errors=True)


def _remove_abandoned_drafts(folder: Path) -> None:
    for draft in folder.glob(f"*{_DRAFT}*"):
        if _ENTRY.fullmatch(key := draft.name.partition(_DRAFT)[0]):
            # Its build may be running, or belong to another user.
            with (
                contextlib.suppress(TimeoutError, PermissionError),
                _lock(folder / key, wait=False),
            ):
                shutil.rmtree(draft, ignore_errors=True)


@cache
def _fallback() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="kinegen-")
