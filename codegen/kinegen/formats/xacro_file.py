"""Expands xacro files. This runs the Python expressions that they hold."""

from __future__ import annotations

import io
import threading
import warnings
from collections.abc import Mapping
from pathlib import Path

from kinegen.formats import xml_tree
from kinegen_runtime import ModelError, ModelWarning
from kinegen_runtime.errors import suggestion

#: xacro keeps its arguments and its stack of files in globals.
_LOCK = threading.Lock()


class _Arguments(dict[str, str]):
    """Notes which names the file asks for, since xacro ignores a misspelled one."""

    def __init__(self, given: Mapping[str, object]) -> None:
        for name, value in given.items():
            self[name] = str(value).lower() if isinstance(value, bool) else str(value)
        self.asked: set[str] = set()

    def __contains__(self, name: object) -> bool:
        self.asked.add(str(name))
        return super().__contains__(name)

    def __getitem__(self, name: str) -> str:
        self.asked.add(name)
        return super().__getitem__(name)


def expand(path: Path, arguments: Mapping[str, object]) -> str:
    import xacro  # These take longer to import than a cached build takes in all.
    import xacrodoc

    data = xml_tree.read_bytes(path)
    xml_tree.parse(data, str(path))  # Holds the source to the same limits as a URDF.
    texts = _Arguments(arguments)
    with _LOCK:
        xacrodoc.packages.reset()  # Packages found for another file must not be found for this.
        xacrodoc.packages.walk_up_from(path.resolve())
        xacro.init_stacks(str(path.resolve()))  # Includes are relative to the file.
        try:
            document = xacrodoc.XacroDoc.from_string(
                io.BytesIO(data.lstrip()), subargs=texts, resolve_packages=False
            )
        except Exception as error:  # The file's expressions can raise anything.
            inner = f" in {xacro.filestack[-1]}" if len(xacro.filestack) > 1 else ""
            problem = " ".join(str(error).split())
            if "Package not found" in problem:
                problem += ". Add the folder that holds the package to ROS_PACKAGE_PATH"
            raise ModelError(f"{path}: xacro failed{inner}: {problem}") from None
    for name in sorted(arguments.keys() - texts.asked):
        message = f'{path} does not use the argument "{name}".{suggestion(name, texts.asked)}'
        warnings.warn(message, ModelWarning, stacklevel=4)
    return str(document.dom.toxml())
