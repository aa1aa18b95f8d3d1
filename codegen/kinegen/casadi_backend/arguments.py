"""Checks what a caller passes, and tells its numbers from its expressions."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import casadi as ca
import numpy as np

from kinegen.casadi_backend.functions import LoadPattern, Pattern
from kinegen_runtime import Force, Load, MassLoad, Torque
from kinegen_runtime.native.arrays import as_floats
from kinegen_runtime.native.targets import Targets
from kinegen_runtime.package.abi import LoadKind, Quantity, Status

#: An array in order: floats, which are folded into the function, and columns, which are its inputs.
Entries: TypeAlias = list[Any]

_ZERO = [0.0, 0.0, 0.0]


def pattern(entries: Entries) -> Pattern:
    parts = ([x] if isinstance(x, float) else [None] * x.numel() for x in entries)
    return tuple(entry for part in parts for entry in part)


def inputs(arrays: Iterable[Entries]) -> Any:
    """The one input of a function: all the arrays' columns."""
    return stacked([x for entries in arrays for x in entries if not isinstance(x, float)])


def column(value: Any, name: str, size: int) -> Any:
    """A vector as an SX, an MX or a finite DM, of shape (size, 1)."""
    if isinstance(value, np.ndarray) and value.dtype == object:
        value = value.tolist()
    if isinstance(value, list | tuple) and any(isinstance(x, ca.SX | ca.MX | ca.DM) for x in value):
        value = stacked([column(entry, f"each entry of {name}", 1) for entry in value])
    if not isinstance(value, ca.SX | ca.MX):
        value = as_floats(value, name)
        if not np.isfinite(value).all():
            raise Status.NOT_FINITE.error(name)
    shape = tuple(value.shape)
    if shape not in ((size, 1), (1, size), (size,)) and (shape, size) != ((), 1):
        is_batch = len(shape) > 1 and size in shape
        advice = ". For a batch, make a casadi.Function of one state, and map that" * is_batch
        wanted = "one number" if size == 1 else f"a vector of {size} entries"
        raise ValueError(f"{name} must be {wanted}, but its shape is {shape}{advice}")
    return ca.densify(ca.vec(ca.DM(value) if isinstance(value, np.ndarray) else value))


def stacked(columns: Sequence[Any]) -> Any:
    if {ca.SX, ca.MX} <= set(map(type, columns)):
        raise TypeError("the arguments mix SX and MX, which CasADi cannot. Use one of the two")
    return ca.vcat(columns) if columns else ca.DM(0, 1)


def load_entries(targets: Targets, load: Any, name: str) -> tuple[LoadPattern, Entries]:
    """The entries are the torque, the force and the point."""
    frame = Quantity.POSITION | Quantity.ORIENTATION
    if isinstance(load, Load):
        kind, needs = LoadKind.RESISTING, frame
        entries = [column(load.torque, name, 3), column(load.force, name, 3), *_ZERO]
    elif isinstance(load, Force | Torque):
        kind = LoadKind.BODY_FIXED if load.body_fixed else LoadKind.WORLD
        vector = column(load.vector, name, 3)
        if isinstance(load, Torque):
            needs, entries = Quantity.ORIENTATION, [vector, *_ZERO, *_ZERO]
        else:
            needs = frame if load.body_fixed else Quantity.POSITION
            entries = [*_ZERO, vector, *map(float, load.point)]
    elif isinstance(load, MassLoad):
        kind, needs = LoadKind.MASS, Quantity.MASS
        entries = [*_ZERO, column(load.acceleration, name, 3), *_ZERO]
    else:
        kind, needs = LoadKind.COORDINATE, Quantity.COORDINATE
        entries = [*_ZERO, column(load.value, name, 1), 0.0, 0.0, *_ZERO]
    index = targets.providing(load.target, needs, type(load).__name__)
    return LoadPattern(index, int(kind), pattern(entries)), entries
