"""The sources of a robot's Python package: the C library, its binding and its manifest."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence

from kinegen.emit.c_interface import table_call
from kinegen.emit.c_library import CLibrary
from kinegen.emit.manifest import manifest
from kinegen.emit.render import as_json, render
from kinegen_runtime.loader import MANIFEST


def sources(library: CLibrary, features: Sequence[str]) -> dict[str, str]:
    """The text of each file, by its path. The same model always gives the same bytes."""
    tree, kernels, context = library.tree, library.kernels, library.interface
    files = library.sources() | {
        "__init__.py": render("python/init.py", **context),
        "kernels.py": render("python/kernels.py"),
        "constants.pxd": render("cython/constants.pxd", **context),
        "kernels.pxd": render("cython/kernels.pxd", **context),
        "kernels.pyx": render("cython/kernels.pyx", **context),
    }
    description = manifest(tree, features, kernels, library.units)
    # The compiled table repeats this hash, which ties it to the manifest.
    content = hashlib.sha256(repr((files, description)).encode()).hexdigest()[:32]
    calls = [(kernel.name, table_call(kernel)) for kernel in kernels]
    files["src/table.c"] = render("c/table.c", calls=calls, content=content, **context)
    files["pyproject.toml"] = render("python/pyproject.toml", content=content, **context)
    files["setup.py"] = render("python/setup.py", **context)
    files[MANIFEST] = as_json(description | {"content": content, "files": sorted(files)})
    return files
