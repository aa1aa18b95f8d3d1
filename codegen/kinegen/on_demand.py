"""A robot from `kinegen.build`, which compiles each kernel when it is first called."""

from __future__ import annotations

import ctypes
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

from kinegen.build import cache, objects
from kinegen.build.progress import steps
from kinegen.build.toolchain import Toolchain
from kinegen.model.builder import BaseModel
from kinegen_runtime import Robot
from kinegen_runtime.native.library import Library
from kinegen_runtime.package import catalog, optimize
from kinegen_runtime.package.documents import from_document, to_document
from kinegen_runtime.package.files import LoadedKernel
from kinegen_runtime.package.manifest import Kernel, Manifest

if TYPE_CHECKING:
    from kinegen.pipeline import Derivation


class OnDemand:
    """The `KernelSource` of such a robot. Nothing else may change its model.

    It keeps the cache, the compiler and the flags that the environment named when it was made.
    """

    def __init__(self, model: BaseModel, *, float32: bool, features: Sequence[str] = ()) -> None:
        self.model, self.float32 = model, float32
        self._cache, self._toolchain = cache.Cache.chosen(), Toolchain.chosen()
        self.identity = cache.key(model.fingerprint, float32, cache.generator())
        self._mechanics = cache.key(model._mechanics_fingerprint, float32, cache.generator())
        name = f"{self.identity}.robot"

        def describe(draft: cache.Draft) -> bytes:
            self._toolchain.command()  # Say that it is missing now, and not at the first call.
            return draft.write(name, _as_json(to_document(_derivation(self).manifest)))

        document = json.loads(
            self._cache.find_or_make(name, lambda: self._cache.read(name), describe)
        )
        self.manifest = replace(from_document(Manifest, document), features=tuple(features))

    def __contains__(self, name: str) -> bool:
        if name not in self._offered and (formulation := optimize.formulation_of(name)):
            kernels = catalog.optimizer_kernels(self.manifest, formulation)
            self._offered.update((kernel.name, kernel) for kernel in kernels)
        return name in self._offered

    def load(self, names: Sequence[str]) -> list[LoadedKernel]:
        """Those that the cache lacks are compiled together, into one library."""
        for name in names:
            if name not in self:
                raise catalog.absent_kernel(self.manifest, name)
        loaded: dict[str, LoadedKernel] = {}
        library = lru_cache(self._cache.library)  # Kernels that were compiled together share one.

        def find() -> list[LoadedKernel] | None:
            for name in names:
                if kernel := loaded.get(name) or self._cached(name, library):
                    loaded[name] = kernel
            return [loaded[name] for name in names] if loaded.keys() >= set(names) else None

        def make(draft: cache.Draft) -> list[LoadedKernel]:
            loaded.update(self._compile([name for name in names if name not in loaded], draft))
            return [loaded[name] for name in names]

        return self._cache.find_or_make((self.identity, *names), find, make)

    def pickled(self) -> tuple[Callable[..., Robot], tuple[Any, ...]]:
        return restore, (self.model, self.float32)

    @cached_property
    def _offered(self) -> dict[str, catalog.KernelSpec]:
        return {kernel.name: kernel for kernel in catalog.kernels(self.manifest)}

    def _entry(self, name: str) -> str:
        """It says which library holds the kernel. Many models may share that library."""
        functions = [self.manifest.functions[i].digest for i in self._offered[name].functions]
        return f"{cache.key(self._mechanics, name, *functions, self._toolchain.request)}.kernel"

    def _cached(self, name: str, library: Callable[[str], Any]) -> LoadedKernel | None:
        if not (content := self._cache.read(self._entry(name))):
            return None
        description, file, place, programs = json.loads(content)
        # Where no compiler is installed, the work of any will do.
        if self._toolchain.programs not in (programs, ""):
            return None
        compiled = library(file)
        return _loaded(from_document(Kernel, description), compiled, place) if compiled else None

    def _compile(self, names: list[str], draft: cache.Draft) -> Iterable[tuple[str, LoadedKernel]]:
        self._toolchain.command()
        title = names[0] if len(names) == 1 else f"{len(names)} kernels"
        kernels = steps([self._offered[name] for name in names], f"deriving {title}")
        descriptions, sources = _derivation(self).library(kernels)
        path = objects.link(sources, self._toolchain, draft, f"compiling {title}")
        library = cache.load_library(path)
        for place, (name, description) in enumerate(zip(names, descriptions, strict=True)):
            entry = to_document(description), path.name, place, self._toolchain.programs
            draft.write(self._entry(name), _as_json(entry))
            yield name, _loaded(description, library, place)


def restore(model: BaseModel, float32: bool, settings: list[float]) -> Robot:
    """Unpickles a robot, so stored pickles name this function."""
    return Robot._of(Library(OnDemand(model, float32=float32)), settings)


@lru_cache(maxsize=2)
def _derivation(source: OnDemand) -> Derivation:
    """It can take hundreds of megabytes, so only those of the last two robots are kept."""
    from kinegen.pipeline import Derivation

    return Derivation(source.model, float32=source.float32)


def _loaded(description: Kernel, library: ctypes.CDLL, place: int) -> LoadedKernel:
    table = ctypes.c_void_p.in_dll(library, "kinegen_table_address").value
    return LoadedKernel(description, table, place)


def _as_json(document: object) -> bytes:
    return json.dumps(document).encode()
