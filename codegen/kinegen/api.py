"""The front door. Each function imports the compiler only if it has to run it."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from kinegen.build import cache
from kinegen.model.source import Source, as_model
from kinegen_runtime import Robot
from kinegen_runtime.errors import listing

if TYPE_CHECKING:
    from kinegen.reference.report import Report

FEATURES = ("derivatives", "identification")


def build(model: Source, *, features: Iterable[str] = ()) -> Robot:
    """Compile a model for this CPU, or load it from the cache. Each call gives a new robot.

    `model` is a `Model`, or the path of a `.urdf`, a `.xacro` or a `.py` that defines `model`.
    `features` adds "derivatives" or "identification".
    """
    return cache.robot(as_model(model), checked_features(features))


def generate(
    model: Source,
    directory: str | os.PathLike[str] = ".",
    *,
    name: str | None = None,
    features: Iterable[str] = (),
    native: bool = False,
) -> Path:
    """Write and compile the Python package `directory/name`, and return its path.

    `name.load()` then gives a robot without SymPy or a compiler. The package runs on any CPU of
    this architecture unless `native` tunes it to this one.
    """
    from kinegen.build.output import replacing
    from kinegen.build.pipeline import make_package
    from kinegen.emit.names import package_name

    model, features = as_model(model), checked_features(features)
    name = package_name(model.name, name)
    with replacing(Path(directory, name)) as draft:
        make_package(model, draft, name, features, native=native)
    return Path(directory, name)


def verify(robot: Robot, model: Source, *, samples: int = 4, seed: int = 0) -> Report:
    """Compare every kernel of a robot, in single calls and batches and with loads, against a
    NumPy reference that shares no mechanics with the compiler. The report prints as a table.
    """
    from kinegen.reference import verify as verification

    return verification.verify(robot, as_model(model), samples, seed)


def checked_features(features: Iterable[str]) -> list[str]:
    wanted = {features} if isinstance(features, str) else set(features)
    if unknown := wanted.difference(FEATURES):
        raise ValueError(
            f"unknown feature {listing(sorted(unknown))}; choose from {listing(FEATURES)}"
        )
    return sorted(wanted)
