"""Finds the folder of a ROS package, for `$(find package)`, with or without ROS."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from xml.etree import ElementTree

from kinegen_runtime import ModelError
from kinegen_runtime.errors import suggestion

#: How many levels of folders are searched below a given folder, a clone or a workspace.
_DEEP = 5
#: How many are searched below the parent of the file's package, which may hold unrelated work.
_SHALLOW = 2
#: Files that make ROS's build tools ignore a folder.
_IGNORE = ("AMENT_IGNORE", "CATKIN_IGNORE", "COLCON_IGNORE")


def find(name: str, file: Path, folders: Sequence[Path]) -> Path:
    """Look in the given folders, above the file, where ROS would, and then around the file."""
    seen: set[str] = set()

    def below(folder: Path, depth: int) -> Path | None:
        for level in _levels(folder, depth):
            seen.update(level.values())
            matches = {path.resolve(): path for path in level if level[path] == name}
            if len(matches) > 1:
                first, second, *_ = matches.values()
                raise ModelError(
                    f'both {first} and {second} are the package "{name}". '
                    "Choose one with package_paths= (--package-path)"
                )
            if matches:
                return matches.popitem()[1]
        return None

    def candidates() -> Iterator[Path | None]:
        places = list(dict.fromkeys([file, file.resolve()]))
        yield from (below(folder, _DEEP) for folder in folders)
        yield from (folder / name for folder in folders if (folder / name).is_dir())
        yield from (below(folder, 0) for place in places for folder in place.parents)
        yield _known_to_ros(name)
        yield from (below(*around) for place in places for around in _surroundings(place))

    if found := next(filter(None, candidates()), None):
        return found
    raise ModelError(
        f"package not found: {name}.{suggestion(name, seen)} Give the folder that holds it in "
        "package_paths= (--package-path), or add that folder to ROS_PACKAGE_PATH"
    )


def _known_to_ros(name: str) -> Path | None:
    from xacrodoc import packages

    try:
        return Path(packages.PackageFinder().get_path(name))
    except packages.PackageNotFoundError:
        return None


def _surroundings(file: Path) -> Iterator[tuple[Path, int]]:
    """Where a file's neighbouring packages are, nearest first, and how deep to look there."""
    package = next((folder for folder in file.parents if package_name(folder)), None)
    start = (package or file).parent
    yield start, _SHALLOW
    above = start, *start.parents
    clones = [folder for folder in above if os.path.exists(folder / ".git")]
    workspaces = [folder for folder in above if folder.name == "src"]
    for folder in sorted({*clones[:1], *workspaces[:1]}, key=above.index):
        yield folder, _DEEP


def _levels(folder: Path, depth: int) -> Iterator[dict[Path, str]]:
    """The packages and their names, at each depth from the folder itself."""
    level = [folder]
    for remaining in range(depth, -1, -1):
        packages = {path: name for path in level if (name := package_name(path))}
        yield packages
        if remaining:
            level = [child for path in level if path not in packages for child in _children(path)]


def _children(folder: Path) -> Iterator[Path]:
    with contextlib.suppress(OSError):
        for child in sorted(filter(os.path.isdir, folder.glob("[!.]*"))):
            if not any(os.path.exists(child / marker) for marker in _IGNORE):
                yield child


def package_name(folder: Path) -> str | None:
    """A package whose manifest has no name, or cannot be read, goes by its folder's."""
    if not any(os.path.exists(folder / manifest) for manifest in ("package.xml", "manifest.xml")):
        return None
    try:
        return ElementTree.parse(folder / "package.xml").findtext("name", folder.name).strip()
    except (OSError, ValueError, ElementTree.ParseError):
        return folder.name
