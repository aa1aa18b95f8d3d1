"""The sources of a robot's Python package: the C library, its binding and its manifest."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import replace

from kinegen.emit.c_library import CLibrary
from kinegen.emit.render import as_json, render
from kinegen_runtime.package.documents import to_document
from kinegen_runtime.package.files import MANIFEST


def sources(library: CLibrary, features: Sequence[str]) -> dict[str, str]:
    """The text of each file, by its path. The same model always gives the same bytes."""
    context = library.interface
    files = library.sources() | {
        "__init__.py": render("python/init.py", **context),
        "kernels.py": render("python/kernels.py"),
        "constants.pxd": render("cython/constants.pxd", **context),
        "kernels.pxd": render("cython/kernels.pxd", **context),
        "kernels.pyx": render("cython/kernels.pyx", **context),
    }
    description = library.manifest(features)
    # The compiled table repeats this hash, which ties it to the manifest.
    content = hashlib.sha256(repr((files, description)).encode()).hexdigest()[:32]
    files["src/table.c"] = library.code.table_source(library.name, library.banner, content)
    files["pyproject.toml"] = render("python/pyproject.toml", content=content, **context)
    files["setup.py"] = render("python/setup.py", **context)
    description = replace(description, content=content, files=tuple(sorted(files)))
    files[MANIFEST] = as_json(to_document(description))
    return files
