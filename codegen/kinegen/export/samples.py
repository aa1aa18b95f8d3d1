"""Random arguments for any function of a library, from their names, kinds and shapes."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from kinegen.emit import abi
from kinegen.emit.c_interface import Argument
from kinegen.emit.c_library import CLibrary
from kinegen.emit.manifest import joint_record
from kinegen.emit.targets import Target
from kinegen_runtime.package.coordinates import Coordinates

Array = NDArray[np.float64]

#: An input of one number is a time step.
_STEP = 1e-3
#: With constraints, states go only this part of the way from the reference, so that they assemble.
_NEAR = 0.1
#: A rotation about no special axis whose entries are short decimals.
_TILTED = ((0.36, 0.48, -0.8), (-0.8, 0.6, 0.0), (0.48, 0.64, 0.6))
#: Each kind of load: what it needs of its target, and how many entries of its force count.
_LOADS = {
    "LOAD_RESISTING": ({"position", "orientation"}, 3),
    "LOAD_BODY_FIXED": ({"position", "orientation"}, 3),
    "LOAD_WORLD": ({"position", "orientation"}, 3),
    "LOAD_MASS": ({"mass"}, 3),
    "LOAD_COORDINATE": ({"coordinate"}, 1),
}


@dataclass(frozen=True)
class Load:
    #: Such as "LOAD_WORLD".
    kind: str
    target: Target
    torque: Array
    force: Array
    point: Array

    @property
    def kind_number(self) -> int:
        return abi.constants()[self.kind]


@dataclass(frozen=True)
class Settings:
    gravity: Array
    base_rotation: Array
    base_translation: Array


class Sample:
    """One state. Even seeds give default settings and no loads, and odd ones give both."""

    def __init__(self, library: CLibrary, seed: int) -> None:
        self._library, self.seed = library, seed
        self._rng = np.random.default_rng(seed)
        self.target = self._target({"position"}) or library.targets[0]
        self.settings: Settings | None = None
        self.loads: list[Load] = []
        self._inputs: dict[Argument, Array] = {}
        if seed % 2:
            base = np.ravel(_TILTED), self._numbers(3)
            if library.tree.constraint_rows:  # Moving the base could pull a loop apart.
                base = np.eye(3).ravel(), np.zeros(3)
            self.settings = Settings(6 * self._numbers(3), *base)
            self.loads = [load for kind in _LOADS if (load := self._load(kind))]

    def input(self, argument: Argument) -> Array:
        """The same values for every function, whichever others are exported."""
        if argument not in self._inputs:
            rng = np.random.default_rng([self.seed, *argument.name.encode()])
            if argument.kind == "number":
                values = np.array([_STEP])
            elif argument.is_position:
                values = self._coordinates.random(rng)
                if self._library.tree.constraint_rows:
                    values = _NEAR * values + (1 - _NEAR) * self._coordinates.neutral
            else:
                values = rng.uniform(-1, 1, argument.size)
            self._inputs[argument] = values.round(4)
        return self._inputs[argument]

    def replace(self, argument: Argument, values: Array) -> None:
        self._inputs[argument] = values

    @cached_property
    def _coordinates(self) -> Coordinates:
        return Coordinates([joint_record(joint) for joint in self._library.tree.layout.independent])

    def _numbers(self, count: int) -> Array:
        return self._rng.integers(-64, 65, count) / 64

    def _target(self, needs: set[str]) -> Target | None:
        """One of the later half of those that fit, which more joints move."""
        fitting = [target for target in self._library.targets if needs <= set(target.provides)]
        return fitting[self._rng.integers(len(fitting) // 2, len(fitting))] if fitting else None

    def _load(self, kind: str) -> Load | None:
        needs, entries = _LOADS[kind]
        is_wrench = "orientation" in needs
        torque, point = (self._numbers(3) * is_wrench + 0.0 for _ in range(2))
        force = np.pad(self._numbers(entries), (0, 3 - entries))
        target = self._target(needs)
        return Load(kind, target, torque, force, point / 4) if target else None
