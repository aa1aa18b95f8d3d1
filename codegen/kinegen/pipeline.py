"""The whole compiler: model, tree, programs, sources, extension."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from kinegen.build import toolchain
from kinegen.build.extension import compile_package
from kinegen.build.output import write_files
from kinegen.build.progress import steps
from kinegen.derive.kernels.catalog import kernels, search_kernel
from kinegen.derive.tree.tree import Tree
from kinegen.emit import python_package
from kinegen.emit.c_library import CLibrary
from kinegen.model.builder import BaseModel


def package_sources(
    model: BaseModel,
    name: str,
    features: Sequence[str],
    *,
    float32: bool = False,
    only: str | None = None,
) -> dict[str, str]:
    tree = Tree(model)
    every = *kernels(tree, features), search_kernel(tree)
    wanted = steps([kernel for kernel in every if only in (None, kernel.name)], "deriving")
    library = CLibrary(tree, name, wanted, float32=float32)
    return python_package.sources(library, features)


def make_package(
    model: BaseModel,
    folder: Path,
    name: str,
    features: Sequence[str],
    *,
    native: bool,
    float32: bool = False,
    bare: bool = False,
    only: str | None = None,
) -> None:
    """Fill an empty folder with a package that loads. Only the runtime can use a `bare` one.

    With `only`, it holds just the kernel of that name, and is no robot by itself.
    """
    toolchain.compiler()  # Say what is missing before the long part.
    toolchain.python_headers()
    write_files(package_sources(model, name, features, float32=float32, only=only), folder)
    binding = python_package.bare_binding() if bare else None
    compile_package(folder, native=native, bare_binding=binding)
