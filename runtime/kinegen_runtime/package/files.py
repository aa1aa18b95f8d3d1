"""Opens a generated package, after checking that it is whole and fits this machine."""

from __future__ import annotations

import hashlib
import importlib.machinery
import importlib.util
import json
import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, Protocol

from kinegen_runtime.errors import BuildError, listing
from kinegen_runtime.package.catalog import absent_kernel
from kinegen_runtime.package.documents import from_document
from kinegen_runtime.package.machine import cpu_features, missing_cpu_features
from kinegen_runtime.package.manifest import FORMAT, BuildRecord, Kernel, Manifest
from kinegen_runtime.package.migrations import migrated

MANIFEST = "manifest.json"
BUILD_RECORD = "build.json"
MODULE = "kinegen_kernels"


class LoadedKernel(NamedTuple):
    description: Kernel
    #: The `kinegen_table` that holds it, as a capsule or an address, and its place there.
    table: object
    place: int


class KernelSource(Protocol):
    """Where a robot's kernels come from: a generated package, or the compiler."""

    @property
    def manifest(self) -> Manifest:
        """It lists the kernels that are compiled already."""

    @property
    def identity(self) -> str:
        """A key: sources with equal keys have the same kernels."""

    def __contains__(self, name: str) -> bool: ...

    def load(self, names: Sequence[str]) -> Sequence[LoadedKernel]:
        """It raises `absent_kernel` for one that it cannot give."""

    def pickled(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        """The function that unpickles a robot of it, and the arguments before the settings."""


@dataclass(frozen=True)
class Package:
    location: Path
    manifest: Manifest
    module: ModuleType

    @property
    def identity(self) -> str:
        return f"{self.location} {self.manifest.content}"

    def __contains__(self, name: str) -> bool:
        return any(kernel.name == name for kernel in self.manifest.kernels)

    def load(self, names: Sequence[str]) -> Sequence[LoadedKernel]:
        kernels = enumerate(self.manifest.kernels)
        held = {kernel.name: LoadedKernel(kernel, self.module.table, i) for i, kernel in kernels}
        for name in names:
            if name not in held:
                raise absent_kernel(self.manifest, name)
        return [held[name] for name in names]

    def pickled(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        restore = pkgutil.resolve_name("kinegen_runtime.loader:restore")  # Part of the format.
        return restore, (str(self.location), self.manifest.fingerprint)


def checksum(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def build_record(location: Path) -> BuildRecord:
    return from_document(BuildRecord, json.loads((location / BUILD_RECORD).read_bytes()))


def usable_extensions(record: BuildRecord) -> list[str]:
    """The fastest first. The last is the one that the package cannot do without."""
    fitting = (tuned for tuned in record.tuned if cpu_features().issuperset(tuned.cpu_features))
    return [*(tuned.extension for tuned in fitting), record.extension]


def open_package(location: Path, choice: int = 0) -> Package:
    """`choice` is an index into `usable_extensions`."""
    location = location.absolute()
    try:
        return _open(location, choice)
    except FileNotFoundError as error:
        problem = (
            f"{Path(error.filename).name} is missing" if location.exists() else "it is missing"
        )
        for inner in sorted(location.glob(f"*/{MANIFEST}"))[:1]:
            raise BuildError(f"{location} is not a package. Did you mean {inner.parent}?") from None
    except (OSError, ImportError, ValueError, KeyError, TypeError, AttributeError) as error:
        problem = f"it is damaged ({error})"
    raise BuildError(
        f"the package at {location} cannot be loaded: {problem}. "
        "Make it again with kinegen generate"
    )


def _open(location: Path, choice: int) -> Package:
    manifest = json.loads((location / MANIFEST).read_bytes())
    if manifest["format"] > FORMAT:
        raise BuildError(
            f"the package at {location} has format {manifest['format']}, and this kinegen reads up "
            f"to {FORMAT}. Upgrade kinegen"
        )
    record = build_record(location)
    if missing := missing_cpu_features(record.cpu_features):
        raise BuildError(
            f"the package at {location} was built for a CPU with {listing(missing)}, which this "
            "one lacks. Generate it here, or without --native and without CPU flags in CC or "
            "KINEGEN_CFLAGS"
        )
    if record.extension.partition(".")[2] != importlib.machinery.EXTENSION_SUFFIXES[0][1:]:
        raise BuildError(
            f"{location / record.extension} was built for another Python or platform. "
            "Generate the package here"
        )
    for name, expected in record.checksums.items():  # A library that is cut short can crash.
        if checksum(location / name) != expected:
            raise ValueError(f"{name} has changed since it was built")
    extension = location / usable_extensions(record)[choice]
    loader = importlib.machinery.ExtensionFileLoader(MODULE, str(extension))
    spec = importlib.machinery.ModuleSpec(MODULE, loader, origin=str(extension))
    module = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return Package(location, from_document(Manifest, migrated(manifest)), module)
