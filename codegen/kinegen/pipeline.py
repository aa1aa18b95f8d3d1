"""The whole compiler: model, tree, programs, C, machine code."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from kinegen.build import toolchain
from kinegen.build.extension import compile_package
from kinegen.build.objects import Sources
from kinegen.build.output import write_files
from kinegen.build.progress import steps
from kinegen.derive.kernels.programs import program
from kinegen.derive.tree.tree import Tree
from kinegen.emit import python_package
from kinegen.emit.c_kernels import CKernels, UnitCache
from kinegen.emit.c_library import CLibrary
from kinegen.emit.manifest import kernel_description, manifest
from kinegen.model.builder import BaseModel
from kinegen.selection import Selection
from kinegen_runtime.package.catalog import KernelSpec
from kinegen_runtime.package.manifest import Kernel


class Derivation:
    """A model's kernels a few at a time, for `kinegen.build`. They share the routines they call."""

    def __init__(self, model: BaseModel, *, float32: bool) -> None:
        self._tree, self._units = Tree(model), UnitCache()
        self.manifest = manifest(self._tree, float32=float32)

    def library(self, kernels: Iterable[KernelSpec]) -> tuple[list[Kernel], Sources]:
        """What the runtime needs to know of each kernel, and the C of them all."""
        tree = self._tree
        derived = {kernel: program(tree, kernel) for kernel in kernels}
        code = CKernels(
            list(derived.values()),
            tree.settings.layout,
            float32=self.manifest.float32,
            lanes_only=[own for kernel, own in derived.items() if kernel.family.is_lanes_only],
            laid_out=self._units,
        )
        described = [
            kernel_description(tree, k, own, code.units[own]) for k, own in derived.items()
        ]
        # These have a row for each target, so a new marker changes them.
        tables = tree.tables.target_body, tree.tables.target_offset, tree.tables.target_mass
        return described, Sources(*code.separate_sources([table.buffer for table in tables]))


def package_sources(
    model: BaseModel, name: str, selection: Selection, *, float32: bool = False
) -> dict[str, str]:
    tree = Tree(model)
    kernels = selection.of_robot(manifest(tree))
    library = CLibrary(tree, name, steps(kernels, "deriving"), float32=float32)
    return python_package.sources(library, selection.features)


def make_package(
    model: BaseModel, folder: Path, name: str, selection: Selection, *, native: bool, float32: bool
) -> None:
    """Fill an empty folder with a package that loads."""
    toolchain.compiler()  # Say what is missing before the long part.
    toolchain.python_headers()
    write_files(package_sources(model, name, selection, float32=float32), folder)
    compile_package(folder, native=native)
