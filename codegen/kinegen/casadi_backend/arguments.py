"""Checks what a caller passes, and tells its numbers from its expressions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import casadi as ca
import numpy as np

from kinegen.casadi_backend.functions import LoadPattern, Pattern
from kinegen_runtime import Force, Load, MassLoad, Torque
from kinegen_runtime.native.arguments import listed_loads
from kinegen_runtime.native.arrays import as_floats
from kinegen_runtime.native.targets import Targets
from kinegen_runtime.package.abi import LoadKind, Quantity, Status
from kinegen_runtime.package.manifest import Manifest

_ZERO = (0.0, 0.0, 0.0)


class Entries(NamedTuple):
    """An array: its pattern, and the columns that fill the open entries of that."""

    pattern: Pattern
    columns: tuple[Any, ...] = ()

    @staticmethod
    def folded(numbers: Iterable[float]) -> Entries:
        return Entries(tuple(map(float, numbers)))

    @staticmethod
    def of(value: Any, name: str, size: int, *, folds: bool = False) -> Entries:
        """With `folds`, numbers become part of the function, and not its inputs."""
        vector = column(value, name, size)
        if folds and isinstance(vector, ca.DM):
            return Entries.folded(vector.elements())
        return Entries((None,) * size, (vector,))

    @staticmethod
    def joined(parts: Sequence[Entries]) -> Entries:
        pattern = tuple(entry for part in parts for entry in part.pattern)
        return Entries(pattern, tuple(x for part in parts for x in part.columns))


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


def providing(manifest: Manifest, targets: Targets, target: Any, needs: Quantity, user: str) -> int:
    """The id of a target that has what its user needs."""
    index = targets.index(target)
    found = manifest.targets[index]
    if needs not in Quantity.among(found.provides):
        raise ValueError(
            f'{user} needs a target that provides {needs.word}, but "{found.name}" provides '
            f"{' and '.join(found.provides)}"
        )
    return index


def each_load(
    manifest: Manifest, targets: Targets, loads: Any
) -> Iterator[tuple[LoadPattern, Entries]]:
    is_array = isinstance(loads, ca.SX | ca.MX | ca.DM)
    for i, load in enumerate([] if loads is None else listed_loads(loads, is_array=is_array)):
        target, kind, needs, vectors = _parts(load, f"loads[{i}]")
        index = providing(manifest, targets, target, needs, type(load).__name__)
        entries = Entries.joined(vectors)
        yield LoadPattern(index, int(kind), entries.pattern), entries


def _parts(load: Any, name: str) -> tuple[Any, LoadKind, Quantity, list[Entries]]:
    """The target, the kind, what it needs of the target, and the torque, force and point."""
    zero, frame = Entries.folded(_ZERO), Quantity.POSITION | Quantity.ORIENTATION
    if isinstance(load, Load):
        wrench = [Entries.of(vector, name, 3) for vector in (load.torque, load.force)]
        return load.link_id, LoadKind.RESISTING, frame, [*wrench, zero]
    if isinstance(load, Force | Torque):
        kind = LoadKind.BODY_FIXED if load.body_fixed else LoadKind.WORLD
        vector = Entries.of(load.vector, name, 3)
        if isinstance(load, Torque):
            return load.target, kind, Quantity.ORIENTATION, [vector, zero, zero]
        needs = frame if load.body_fixed else Quantity.POSITION
        return load.target, kind, needs, [zero, vector, Entries.folded(load.point)]
    if isinstance(load, MassLoad):
        vectors = [zero, Entries.of(load.acceleration, name, 3), zero]
        return load.target, LoadKind.MASS, Quantity.MASS, vectors
    vectors = [zero, Entries.of(load.value, name, 1), Entries.folded(_ZERO[1:]), zero]
    return load.target, LoadKind.COORDINATE, Quantity.COORDINATE, vectors
