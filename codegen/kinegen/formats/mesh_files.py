"""Finds the mesh files that a URDF names, and reads them as RViz does."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from kinegen.formats import ros_packages, xml_tree
from kinegen.formats.documents import UrdfDocument
from kinegen.model.records import Matrix
from kinegen_runtime import ModelError

_IN_PACKAGE = re.compile(r"(?:(?:package|model):/+([^/]+)|(?:file://)?\$\(find ([^)]+)\))/+(.*)")
#: glTF has y up, and a link has z up: (x, y, z) becomes (x, -z, y).
_FROM_GLTF = np.array([[1.0, 0, 0, 0], [0, 0, -1, 0], [0, 1, 0, 0], [0, 0, 0, 1]])


class MeshFiles:
    """Those of one URDF."""

    def __init__(self, document: UrdfDocument) -> None:
        self._document, self._above = document, document.path.parents
        self._search = cache(partial(_search, document))

    def find(self, filename: str) -> Path:
        paths = (path for address in _addresses(filename) for path in self._candidates(address))
        if path := next(filter(os.path.isfile, paths), None):
            return path
        match = _IN_PACKAGE.fullmatch(_addresses(filename)[0])
        found = self._search(match[1] or match[2]) if match else None
        detail = f" in {found}" if isinstance(found, Path) else f": {found}" if found else ""
        raise ModelError(f"the mesh {filename!r} was not found{detail}")

    def _candidates(self, address: str) -> Iterator[Path]:
        if not (match := _IN_PACKAGE.fullmatch(address)):
            yield from (folder / address.removeprefix("file://") for folder in self._above[:2])
            return
        package, within = match[1] or match[2], match[3]
        if isinstance(found := self._search(package), Path):
            yield found / within
        yield from (folder / package / within for folder in self._above)
        if not isinstance(found, Path) and self._may_be_in_renamed_package:
            yield from (folder / within for folder in self._above[:2])

    @cached_property
    def _may_be_in_renamed_package(self) -> bool:
        """Whether no manifest says which package the URDF is in, and its meshes name only one."""
        root = xml_tree.parse(self._document.content, str(self._document.path))
        names = (e.attributes.get("filename", "") for e in root.descendants() if e.tag == "mesh")
        matches = (_IN_PACKAGE.fullmatch(_addresses(name)[0]) for name in names)
        packages = {match[1] or match[2] for match in matches if match}
        return len(packages) == 1 and not any(map(ros_packages.package_name, self._above))


def _addresses(filename: str) -> tuple[str, str]:
    """As it is written, and as a URL."""
    address = filename.strip().replace("\\", "/")
    return address, unquote(address)


def _search(document: UrdfDocument, package: str) -> Path | ModelError:
    try:
        return ros_packages.find(package, document.path, document.folders)
    except ModelError as error:
        return error


def parts(path: Path, *, materials: bool = False) -> list[tuple[Any, Matrix]]:
    """Each `trimesh.Trimesh` in a file, and the 4x4 matrix that takes it to a link's axes."""
    try:
        found = list(_parts(path, materials))
    except ImportError as error:
        advice = "pip install trimesh pycollada"
        raise ImportError(f"the mesh {path} cannot be read without a library: {advice}") from error
    except Exception as error:  # Each of trimesh's readers fails in ways of its own.
        raise ModelError(f"the mesh {path} cannot be read: {error}") from None
    if not found:
        raise ModelError(f"the mesh {path} has no triangles: it is empty, cut short or no mesh")
    for mesh, transform in found:
        if not (np.isfinite(mesh.vertices).all() and np.isfinite(transform).all()):
            raise ModelError(f"the mesh {path} is damaged: some of its numbers are not finite")
        if not 0 <= mesh.faces.min() <= mesh.faces.max() < len(mesh.vertices):
            raise ModelError(f"the mesh {path} is damaged: a triangle names a missing vertex")
    return found


def _parts(path: Path, materials: bool) -> Iterator[tuple[Any, Matrix]]:
    """A COLLADA file has a unit of its own, and its up axis is disregarded."""
    import trimesh

    scene = trimesh.load_scene(path, process=False, skip_materials=not materials)
    suffix = path.suffix.lower()
    to_link = _FROM_GLTF if suffix in (".gltf", ".glb") else np.eye(4)
    for node in scene.graph.nodes_geometry:
        transform, name = scene.graph[node]
        mesh = scene.geometry[name]
        if isinstance(mesh, trimesh.Trimesh) and len(mesh.faces):
            unit = trimesh.units.unit_conversion(mesh.units, "m") if suffix == ".dae" else 1.0
            yield mesh, np.diag([unit, unit, unit, 1]) @ to_link @ transform


def vertices(path: Path) -> Matrix:
    return np.vstack([mesh.vertices @ T[:3, :3].T + T[:3, 3] for mesh, T in parts(path)])
