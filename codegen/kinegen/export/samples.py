"""Random arguments for any function of a library, from their roles, kinds and shapes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kinegen.emit.c_interface import Argument, Entry
from kinegen.emit.c_library import CLibrary
from kinegen.emit.manifest import joints
from kinegen.emit.targets import Target
from kinegen_runtime.package.abi import LoadKind, Quantity
from kinegen_runtime.package.coordinates import Coordinates
from kinegen_runtime.package.signature import Role

Array = NDArray[np.float64]

#: An input of one number is a time step, in seconds.
_STEP = 1e-3
#: In seconds: early, so that what is driven is still near the reference, and exact in float32.
_TIME = 1 / 64
#: The most that a component of gravity is, in m/s², so that its size is near the Earth's.
_GRAVITY = 6
#: With constraints, states go only this part of the way from the reference, so that they assemble.
_NEAR = 0.1
#: A rotation about no special axis whose entries are short decimals.
_TILTED = ((0.36, 0.48, -0.8), (-0.8, 0.6, 0.0), (0.48, 0.64, 0.6))
#: The target of a torque and a force at a point.
_FRAME = Quantity.POSITION | Quantity.ORIENTATION


@dataclass(frozen=True)
class Load:
    kind: LoadKind
    target: Target
    torque: Array
    force: Array
    point: Array

    @property
    def link_id(self) -> int:
        return self.target.id


class Sample:
    """One state. Even seeds give default settings and no loads, and odd ones give both."""

    def __init__(self, library: CLibrary, seed: int) -> None:
        self._library, self.seed = library, seed
        self._rng = np.random.default_rng(seed)
        #: None if the model has no link and no marker, and so no function that takes one.
        self.target = self._target(Quantity.POSITION) or next(iter(library.targets), None)
        first = next((t for t in library.targets if "position" in t.provides), self.target)
        #: For a function that takes a list of them.
        self.targets = [target for target in (self.target, first) if target]
        #: By name, those that differ from the defaults.
        self.settings: dict[str, Array] = {}
        self.loads: list[Load] = []
        self._inputs: dict[Argument, Array] = {}
        if seed % 2:
            rotation, translation = np.ravel(_TILTED), self._numbers(3)
            if library.tree.constraint_rows:  # Moving the base could pull a loop apart.
                rotation, translation = np.eye(3).ravel(), np.zeros(3)
            self.settings = {
                "gravity": _GRAVITY * self._numbers(3),
                "base_rotation": rotation,
                "base_translation": translation,
            }
            if library.tree.assembly.has_time:
                self.settings["time"] = np.array([_TIME])
            self.loads = [load for kind in LoadKind if (load := self._load(kind))]

    def input(self, argument: Argument) -> Array:
        """The same values for every function, whichever others are exported."""
        if argument not in self._inputs:
            rng = np.random.default_rng([self.seed, *argument.name.encode()])
            if argument.kind == "number":
                values = np.array([_STEP])
            elif argument.role == Role.FLAGS:
                values = rng.integers(2, size=argument.size).astype(float)
            elif argument.is_position:
                values = self._coordinates.random(rng)
                if self._library.tree.constraint_rows:
                    values = _NEAR * values + (1 - _NEAR) * self._coordinates.neutral
            else:
                values = rng.uniform(-1, 1, argument.size)
            self._inputs[argument] = values.round(4)
        return self._inputs[argument]

    def given(self, entry: Entry, change: Callable[[Array], Array] = lambda x: x) -> list[Any]:
        """A value for each of `entry.given`, with `change` applied to the arrays."""
        ids = [target.id for target in self.targets]
        others = {"target": self.target and self.target.id, "targets": ids, "loads": self.loads}

        def value(argument: Argument) -> Any:
            if argument.kind in others:
                return others[argument.kind]
            return (
                change(self.input(argument)) if argument.kind == "input" else self.input(argument)
            )

        return [value(argument) for argument in entry.given]

    def replace(self, argument: Argument, values: Array) -> None:
        self._inputs[argument] = values

    @cached_property
    def _coordinates(self) -> Coordinates:
        return Coordinates(joints(self._library.tree))

    def _numbers(self, count: int) -> Array:
        """Between -1 and 1. Each is exact in float32, and short in decimal."""
        return self._rng.integers(-64, 65, count) / 64

    def _target(self, needs: Quantity) -> Target | None:
        """One of the later half of those that fit, which more joints move."""
        fitting = [t for t in self._library.targets if needs in Quantity.among(tuple(t.provides))]
        return fitting[self._rng.integers(len(fitting) // 2, len(fitting))] if fitting else None

    def _load(self, kind: LoadKind) -> Load | None:
        torque, force, point = (self._numbers(3) for _ in range(3))
        is_wrench = kind.needs in _FRAME
        if not is_wrench:
            torque = point = np.zeros(3)
        if kind == LoadKind.COORDINATE:
            force[1:] = 0
        target = self._target(_FRAME if is_wrench else kind.needs)
        return Load(kind, target, torque, force, point / 4) if target else None
