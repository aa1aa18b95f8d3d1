"""What the solvers, the simulation and `verify` ask of a robot, beyond its public methods."""

from __future__ import annotations

from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from kinegen_runtime.mechanism.description import Description
from kinegen_runtime.native.arguments import Given, Loads, Parameters, Target
from kinegen_runtime.native.arrays import finite_rows
from kinegen_runtime.native.batch import refuse_misaligned
from kinegen_runtime.native.library import Kernel, Library
from kinegen_runtime.native.load_buffer import HeldLoads, LoadBuffer, leading_shapes, loads_of_row
from kinegen_runtime.native.settings import Settings
from kinegen_runtime.package import manifest as records
from kinegen_runtime.package.coordinates import Array

R = TypeVar("R", bound=Description)

# The package


def library(robot: Description) -> Library:
    return robot._library


def manifest(robot: Description) -> records.Manifest:
    return robot._library.manifest


def kernel(robot: Description, name: str) -> Kernel:
    return robot._library.kernel(name)


def target(robot: Description, key: Target) -> records.Target:
    return manifest(robot).targets[robot._library.targets.index(key)]


def activating(robot: Description, controls: Given) -> tuple[ArrayLike, ...]:
    """See `KernelMethods._activating`."""
    if not robot._library.manifest.activations:
        return ()
    return (np.zeros(robot.control_count) if controls is None else controls,)


def labels(robot: Description) -> dict[str, list[str]]:
    """A name for each entry of each part of the state."""
    own, model = robot._library.coordinates.labels, robot._library.manifest
    others = map(str, range(len(model.activations), len(model.aux))) if model.aux else ()
    return {"q": [*own["q"]], "qd": [*own["qd"]], "aux": [*model.activations, *others]}


# Calls


def call(
    robot: Description,
    name: str,
    *arguments: ArrayLike,
    target: Target | tuple[Target, ...] | None = None,
    loads: Loads = None,
    out: Any = None,
) -> Any:
    """Any kernel, by its name. One that takes a list of targets is given a tuple."""
    if isinstance(target, tuple):
        return robot._call_listing(name, arguments, target, None, out, loads)
    if target is None:
        return robot._call(name, arguments, None, out, loads)
    return robot._call_at(name, arguments, target, None, None, out, loads)


def positions(robot: Description, name: str, value: ArrayLike) -> Array:
    """A checked argument like q."""
    return finite_rows(value, name, robot.position_count, manifest(robot).float32)


def tangents(robot: Description, name: str, value: ArrayLike) -> Array:
    """A checked argument like qd."""
    return finite_rows(value, name, robot.generalized_count, manifest(robot).float32)


def rows(robot: Description, name: str, value: ArrayLike, size: int) -> Array:
    """A checked argument of any other size."""
    return finite_rows(value, name, size, manifest(robot).float32)


def or_zeros(robot: Description, tangent: Given) -> ArrayLike:
    return np.zeros(robot.generalized_count) if tangent is None else tangent


# Settings and loads


def settings(robot: Description) -> Settings:
    return robot._settings


def with_setting(robot: R, name: str, value: Given) -> R:
    """A fork with another value of one setting, or the robot itself for None."""
    return robot if value is None else _with(robot, robot._settings.replaced(name, value))


def for_call(robot: R, aux: Given = None, time: ArrayLike = 0, parameters: Parameters = None) -> R:
    """A fork with what a method was given for these, or the robot itself if it was given none."""
    own = robot._settings
    own = own if parameters is None else robot._parameter_table.applied(own, parameters)
    own = own.for_call(aux, time)
    return robot if own is robot._settings else _with(robot, own)


def holding(robot: Description, loads: Loads) -> HeldLoads:
    """`with` gives a copy of the loads, and meanwhile a user's buffer refuses changes."""
    return HeldLoads(loads, robot._library.targets)


def copy_of_loads(robot: Description, loads: Loads) -> LoadBuffer:
    with holding(robot, loads) as copy:
        return copy


def leading_shape(robot: Description, loads: LoadBuffer, *states: Array) -> tuple[int, ...]:
    """The leading dimensions of a batch with the settings, the loads and these arrays."""
    refuse_misaligned(robot._settings, loads, states)
    shapes = *(x.shape[:-1] for x in states), *robot._settings.leading_shapes
    return np.broadcast_shapes(*shapes, *leading_shapes(loads)) if any(shapes) or loads else ()


def with_rank(robot: R, rank: int) -> R:
    """For states with `rank` leading dimensions, whose last axes are those of the settings."""
    return _with(robot, robot._settings.with_rank(rank)) if robot._settings.by_row else robot


def of_row(robot: R, lead: tuple[int, ...], row: tuple[int, ...]) -> R:
    """A fork with one row's settings, or the robot itself if all rows have the same."""
    return _with(robot, robot._settings.of_row(lead, row)) if robot._settings.by_row else robot


def one_row(
    robot: R, loads: LoadBuffer, lead: tuple[int, ...], row: tuple[int, ...]
) -> tuple[R, LoadBuffer | None]:
    """A fork with one row's settings, and that row's loads if there are any."""
    own = _with(robot, robot._settings.of_row(lead, row))
    return own, loads_of_row(loads, lead, row) if loads else None


def require_one_model(robot: Description, user: str) -> None:
    if robot._settings.by_row:
        raise ValueError(f"{user} needs one value of each parameter, not one for each row")


def require_float64(robot: Description, user: str) -> None:
    """For solvers whose tolerances and finite differences need more digits than float32 has."""
    if manifest(robot).float32:
        raise ValueError(f"{user} needs double precision: build the robot without float32")


def _with(robot: R, changed: Settings) -> R:
    other = robot.fork()
    other._settings = changed
    return other
