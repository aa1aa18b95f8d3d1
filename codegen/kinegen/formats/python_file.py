"""Runs a Python file that defines a model, and puts the process back as it was."""

from __future__ import annotations

import builtins
import contextlib
import os
import runpy
import site
import sys
import sysconfig
import threading
import traceback
from collections.abc import Iterator
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from kinegen_runtime import ModelError

#: Imports, the working folder and the environment are the whole process's. A file may run another.
_ONE_AT_A_TIME = threading.RLock()


def variables(path: Path) -> dict[str, Any]:
    """What the file defines, when it is run with its own folder on the import path."""
    with _ONE_AT_A_TIME, _surroundings_restored(), _OwnImports(path.parent.absolute()) as imports:
        names = {"__builtins__": {**vars(builtins), "__import__": imports.load}}
        try:
            with contextlib.chdir(os.curdir):  # Comes back, wherever the file goes.
                return runpy.run_path(str(path), names)
        except (Exception, SystemExit) as error:
            where = str(path)
            for frame, line in traceback.walk_tb(error.__traceback__):
                if frame.f_code.co_filename == str(path):
                    where = f"{path}:{line}"
            raise ModelError(f"{where}: {type(error).__name__}: {error}") from error


@contextlib.contextmanager
def _surroundings_restored() -> Iterator[None]:
    environment, finders = dict(os.environ), dict(sys.path_importer_cache)
    # Bytecode would litter the model's folder, and hide an edit made within the same second.
    writes_no_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        yield
    finally:
        sys.dont_write_bytecode = writes_no_bytecode
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment.items() - os.environ.items())
        for folder in sys.path_importer_cache.keys() - finders.keys():
            del sys.path_importer_cache[folder]
        sys.path_importer_cache.update(finders)


class _OwnImports:
    """Gives a model fresh copies of the modules in its folder and in those that it adds to the
    path, and forgets them afterwards. The program's modules of the same names are set aside
    meanwhile. Libraries are shared with the program, whichever of the two imports them first.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._path, self._entries = sys.path, list(sys.path)
        self._searched = list(sys.path)
        self._loaded = set(sys.modules)
        self._set_aside: dict[str, ModuleType] = {}

    def __enter__(self) -> _OwnImports:
        sys.path.insert(0, str(self._folder))
        sys.path_importer_cache.pop(str(self._folder), None)  # Its listing may be out of date.
        self._make_way(str(self._folder))
        return self

    def load(self, *arguments: Any, **keywords: Any) -> ModuleType:
        """What the file's import statements call."""
        for folder in [entry for entry in sys.path if entry not in self._searched]:
            self._make_way(folder)
        return builtins.__import__(*arguments, **keywords)

    def __exit__(self, *_: object) -> None:
        # A namespace package's place follows the path, so ask before that is put back.
        new = {name: _location(name) for name in sys.modules.keys() - self._loaded}
        sys.path = self._path
        sys.path[:] = self._entries
        for name, location in new.items():
            if name in self._set_aside or (location and self._is_the_models(name, location)):
                _take(name)
        sys.modules.update(self._set_aside)

    def _make_way(self, folder: str) -> None:
        self._searched.append(folder)
        for name in [name for name in self._loaded if "." not in name]:
            if (rival := PathFinder.find_spec(name, [folder])) and (location := _location(name)):
                # A folder without an __init__.py never hides a module that has code.
                hides = rival.has_location or not getattr(sys.modules[name], "__file__", None)
                if hides and self._is_reloadable(name, location):
                    self._set_aside |= _take(name)
        self._loaded.difference_update(self._set_aside)

    def _is_the_models(self, name: str, location: Path) -> bool:
        """What the program would find by itself, such as an editable install, is a library."""
        if not self._is_reloadable(name, location):
            return False
        specs = (finder.find_spec(name, None) for finder in sys.meta_path)
        found = _place(next(filter(None, specs), None))
        return location.parent == self._folder or location != found

    def _is_reloadable(self, name: str, location: Path) -> bool:
        """Whether it is plain Python, and neither installed nor this program or compiler."""
        roots = sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()
        is_beside_model = location.parent == self._folder and str(self._folder) not in roots
        is_installed = any(map(location.is_relative_to, roots)) and not is_beside_model
        if is_installed or name in ("__main__", "kinegen"):
            return False
        files = (str(getattr(module, "__file__", "")) for module in _family(name).values())
        return not any(file.endswith(tuple(EXTENSION_SUFFIXES)) for file in files)


def _location(name: str) -> Path | None:
    """The file or folder of a loaded module that is not inside a package."""
    return None if "." in name else _place(getattr(sys.modules.get(name), "__spec__", None))


def _place(spec: ModuleSpec | None) -> Path | None:
    if spec and spec.submodule_search_locations:
        return Path(next(iter(spec.submodule_search_locations))).absolute()
    return Path(str(spec.origin)).absolute() if spec and spec.has_location else None


def _family(name: str) -> dict[str, ModuleType]:
    return {key: module for key, module in sys.modules.copy().items() if key.split(".")[0] == name}


def _take(name: str) -> dict[str, ModuleType]:
    return {key: sys.modules.pop(key) for key in _family(name)}
