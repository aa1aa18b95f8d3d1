"""Expands xacro files. This runs the Python expressions that they hold."""

from __future__ import annotations

import io
from collections.abc import Mapping
from pathlib import Path

from kinegen.model import xml_tree
from kinegen_runtime import ModelError


def expand(path: Path, arguments: Mapping[str, object]) -> str:
    import xacro  # These take longer to import than a cached build takes in all.
    import xacrodoc

    data = xml_tree.read_bytes(path)
    xml_tree.parse(data, str(path))  # Holds the source to the same limits as a URDF.
    texts = {
        name: str(value).lower() if isinstance(value, bool) else str(value)
        for name, value in arguments.items()
    }
    try:
        xacrodoc.packages.reset()  # Packages found for another file must not be found for this.
        xacrodoc.packages.walk_up_from(path.resolve())
        xacro.init_stacks(str(path.resolve()))  # Includes are relative to the file.
        document = xacrodoc.XacroDoc.from_string(
            io.BytesIO(data.lstrip()), subargs=texts, resolve_packages=False
        )
    except Exception as error:  # The file's expressions can raise anything.
        raise ModelError(f"{path}: xacro failed: {error}") from None
    return str(document.dom.toxml())
