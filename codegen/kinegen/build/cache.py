"""Keeps what builds make, in files named by a hash of their recipe. A hit needs no lock.

Each file ends with the SHA-256 of the rest, and appears by a rename, so one that is damaged or half
written is a miss. A file's date is that of its last use, and the oldest go when the cache is full.
"""

from __future__ import annotations

import ctypes
import fcntl
import gc
import hashlib
import os
import re
import shutil
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TypeVar

import kinegen_templates
import platformdirs

import kinegen_runtime
from kinegen_runtime import BuildError

T = TypeVar("T")

DEFAULT_MEGABYTES = 1000
#: A process looks at the cache's size each time that it has written this fraction of the limit.
_TRIM_EVERY = 1 / 16
_CHECKSUM_BYTES = 32
_FILE, _DRAFT = re.compile(r"[0-9a-f]{32}\.(robot|kernel|o|so)"), re.compile(r"[0-9a-f]{32}\.draft")
#: A whole package that an earlier release built. Its pickles load it, so only `clear` removes it.
_PACKAGE = re.compile(r"robot-[0-9a-f]{32}(\.lock)?")
#: The parts of kinegen that come before a model's fingerprint, or after the kernels.
_NOT_GENERATOR = {
    *("formats", "cli", "tracing"),
    *("bindings", "casadi_backend", "export", "reference", "symbolic", "verify", "viewer"),
}

#: Threads build one at a time, since derivations share state. A fork waits for the build in
#: progress, or the child would inherit half-imported modules and locks that nothing releases.
_building = threading.RLock()
os.register_at_fork(
    before=_building.acquire, after_in_parent=_building.release, after_in_child=_building.release
)
#: By folder, the bytes that this process may write before it next trims.
_allowances: dict[Path, float] = {}


@dataclass(frozen=True)
class Cache:
    folder: Path
    #: In bytes.
    limit: float

    @staticmethod
    def chosen() -> Cache:
        """The one that the environment names."""
        named, size = os.environ.get("KINEGEN_CACHE"), os.environ.get("KINEGEN_CACHE_MB")
        folder = Path(named).expanduser() if named else platformdirs.user_cache_path("kinegen")
        if size and not re.fullmatch(r"\d+(\.\d+)?", size):
            raise BuildError(f"KINEGEN_CACHE_MB must be a number of megabytes, not {size!r}")
        return Cache(folder.absolute(), 1e6 * float(size or DEFAULT_MEGABYTES))

    def read(self, name: str) -> bytes | None:
        try:
            stored = (self.folder / name).read_bytes()
        except OSError:
            return None
        content, checksum = stored[:-_CHECKSUM_BYTES], stored[-_CHECKSUM_BYTES:]
        with suppress(OSError):  # The cache may be read-only.
            os.utime(self.folder / name)
        return content if hashlib.sha256(content).digest() == checksum else None

    def library(self, name: str) -> ctypes.CDLL | None:
        """A library that is cut short can crash, so its checksum comes first."""
        with suppress(OSError):  # Another process may have removed it since.
            return ctypes.CDLL(str(self.folder / name)) if self.read(name) else None
        return None

    def find_or_make(
        self, subject: object, find: Callable[[], T | None], make: Callable[[Draft], T]
    ) -> T:
        """Of the threads and processes that miss the same `subject` at once, only one makes it."""
        if (found := find()) is not None:
            return found
        with _building, _rare_garbage_collection():
            try:
                with self._drafting(key(subject)) as folder:
                    return make(Draft(folder, self)) if (found := find()) is None else found
            except OSError as error:
                problem = f"the cache at {self.folder} cannot be written ({error.strerror})"
            cure = "Set KINEGEN_CACHE to a folder that can be."
            try:
                with tempfile.TemporaryDirectory(prefix="kinegen-") as temporary:
                    made = make(Draft(Path(temporary), None))
            except OSError as error:
                problem += f", nor can a temporary one ({error.strerror})"
                raise BuildError(f"{problem}. {cure}") from None
        message = f"{problem}, so this build lasts only for this process. {cure}"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
        return made

    def files(self) -> dict[str, os.stat_result]:
        found = {}
        for name in self._named(_FILE):
            with suppress(FileNotFoundError):
                found[name] = os.stat(os.path.join(self.folder, name))
        return found

    def clear(self) -> None:
        """Remove what kinegen put in the folder, and nothing else."""
        for name in self._named(_FILE) + self._named(_PACKAGE):
            shutil.rmtree(self.folder / name, ignore_errors=True)
            (self.folder / name).unlink(missing_ok=True)
        if (self.folder / "drafts").is_dir():
            with _building, self._drafting(key("clear")):  # It removes what killed builds left.
                pass

    def _named(self, pattern: re.Pattern[str]) -> list[str]:
        names = os.listdir(self.folder) if self.folder.is_dir() else []
        return list(filter(pattern.fullmatch, names))

    @contextmanager
    def _drafting(self, subject: str) -> Iterator[Path]:
        """Gives an empty folder to one process at a time, and removes what killed builds left.

        Each subject locks one byte of a shared file. The system frees it if the process dies.
        """
        drafts = self.folder / "drafts"
        drafts.mkdir(parents=True, exist_ok=True)
        with open(drafts / "lock", "a") as lock:
            for name in filter(_DRAFT.fullmatch, os.listdir(drafts)):
                with suppress(BlockingIOError, PermissionError):  # Its build is still running.
                    fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, int(name[:7], 16))
                    shutil.rmtree(drafts / name, ignore_errors=True)
                    fcntl.lockf(lock, fcntl.LOCK_UN)
            fcntl.lockf(lock, fcntl.LOCK_EX, 1, int(subject[:7], 16))
            shutil.rmtree(folder := drafts / f"{subject}.draft", ignore_errors=True)
            folder.mkdir(exist_ok=True)
            try:
                yield folder
            finally:
                shutil.rmtree(folder, ignore_errors=True)
        if _allowances.get(self.folder, 0) <= 0:
            self._trim()

    def _trim(self) -> None:
        """Remove the files that were used longest ago, until the next allowance fits."""
        files, allowance = self.files(), _TRIM_EVERY * self.limit
        excess = sum(file.st_size for file in files.values()) + allowance - self.limit
        for name in sorted(files, key=lambda name: files[name].st_mtime):
            if excess > 0:
                with suppress(OSError):  # It may be gone already, or another user's.
                    os.unlink(self.folder / name)
                excess -= files[name].st_size
        _allowances[self.folder] = allowance


@dataclass(frozen=True)
class Draft:
    """A folder to build in, and the cache that keeps the results, if one can be written."""

    folder: Path
    cache: Cache | None

    def fetch(self, name: str) -> bool:
        """Copy a file of the cache into the folder, and tell whether there was one."""
        if content := self.cache and self.cache.read(name):
            (self.folder / name).write_bytes(content)
        return bool(content)

    def keep(self, name: str) -> None:
        """Copy a file of the folder into the cache."""
        self.write(name, (self.folder / name).read_bytes())

    def write(self, name: str, content: bytes) -> bytes:
        if self.cache:
            (self.folder / "new").write_bytes(content + hashlib.sha256(content).digest())
            (self.folder / "new").replace(self.cache.folder / name)
            _allowances[self.cache.folder] = _allowances.get(self.cache.folder, 0) - len(content)
        return content


def load_library(path: Path) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(str(path))
    except OSError as error:
        raise BuildError(
            f"what was compiled cannot be loaded ({error}). CC must compile for this computer, "
            "and KINEGEN_CACHE must be on a file system that may hold programs"
        ) from None


def key(*ingredients: object) -> str:
    """The repr of the ingredients must cover all that shapes the file."""
    return hashlib.sha256(repr(ingredients).encode()).hexdigest()[:32]


@cache
def generator() -> str:
    """A hash of all that turns a model into C."""
    sources = hashlib.sha256(b"".join(path.read_bytes() for path in generator_files()))
    return key(sources.hexdigest(), version("sympy"))


def generator_files() -> list[Path]:
    compiler, runtime = Path(__file__).parents[1], Path(kinegen_runtime.__file__).parent
    modules = compiler.rglob("*.py")
    return [
        *sorted(p for p in modules if p.relative_to(compiler).parts[0] not in _NOT_GENERATOR),
        *sorted(Path(kinegen_templates.__file__).parent.rglob("*.jinja")),
        *sorted(runtime.glob("package/*.py")),
    ]


@contextmanager
def _rare_garbage_collection() -> Iterator[None]:
    """A derivation makes millions of small objects and few cycles, so collecting is wasted."""
    thresholds = gc.get_threshold()
    gc.set_threshold(thresholds[0] and 1_000_000)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
