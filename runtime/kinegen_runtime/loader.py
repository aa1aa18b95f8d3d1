"""Makes robots of packages. Generated packages and stored pickles name this module's functions."""

from __future__ import annotations

from pathlib import Path

from kinegen_runtime.errors import BuildError
from kinegen_runtime.native.library import Library
from kinegen_runtime.package.files import open_package
from kinegen_runtime.robot import Robot

__all__ = ["load_robot", "open_package", "restore"]


def load_robot(location: Path, choice: int = 0) -> Robot:
    package = open_package(location, choice)
    return Robot._of(Library(package), package.manifest.settings.defaults)


def restore(location: str, fingerprint: str, settings: list[float]) -> Robot:
    """Unpickles a robot."""
    package = open_package(Path(location))
    if package.manifest.fingerprint != fingerprint:
        raise BuildError(f"the package at {location} now holds another model than the pickled one")
    return Robot._of(Library(package), settings)
