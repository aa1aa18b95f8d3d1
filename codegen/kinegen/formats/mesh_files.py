"""Finds the mesh files that a URDF names, and reads their vertices."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from kinegen.formats import ros_packages
from kinegen.model.records import Matrix
from kinegen_runtime import ModelError

_IN_PACKAGE = re.compile(r"(?:(?:package|model):/+([^/]+)|(?:file://)?\$\(find ([^)]+)\))/+(.*)")


class MeshFinder:
    """For one URDF file, and the further folders in which packages are."""

    def __init__(self, file: Path, folders: Sequence[Path]) -> None:
        self._file, self._folders = file.absolute(), folders
        self._packages: dict[str, list[Path]] = {}

    def find(self, filename: str) -> Path:
        address = filename.strip().replace("\\", "/")
        places = (place for text in (address, unquote(address)) for place in self._places(text))
        if (path := next(filter(os.path.isfile, places), None)) is None:
            raise ModelError(f"the mesh {filename!r} was not found")
        return path

    def _places(self, address: str) -> Iterator[Path]:
        """A package that lacks its package.xml is taken to be a folder above the file."""
        above = self._file.parents
        if match := _IN_PACKAGE.fullmatch(address):
            package, within = match[1] or match[2], match[3]
            yield from (folder / within for folder in self._package(package))
            yield from (folder / package / within for folder in above)
            yield from (folder / within for folder in above[:2])
        else:
            yield from (folder / address.removeprefix("file://") for folder in above[:2])

    def _package(self, name: str) -> list[Path]:
        if name not in self._packages:
            self._packages[name] = []
            with contextlib.suppress(ModelError):
                self._packages[name] = [ros_packages.find(name, self._file, self._folders)]
        return self._packages[name]


def vertices(path: Path) -> Matrix:
    """As ROS reads them: in a COLLADA file's own unit, and without regard to its up axis."""
    try:
        import trimesh
    except ImportError:
        raise ImportError('reading meshes needs trimesh: pip install "kinegen[meshes]"') from None
    try:
        scene = trimesh.load_scene(path, process=False, skip_materials=True)
        is_collada = path.suffix.lower() == ".dae"
        unit = trimesh.units.unit_conversion(scene.units, "m") if is_collada else 1.0
        return np.asarray(unit * scene.to_mesh().vertices, dtype=float)
    except Exception as error:  # Each of trimesh's readers fails in ways of its own.
        raise ModelError(f"the mesh {path} cannot be read: {error}") from None
