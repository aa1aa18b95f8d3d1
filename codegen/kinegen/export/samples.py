"""Random arguments for any function of a library, from their roles, kinds and shapes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from kinegen.emit.c_interface import Argument, Entry
from kinegen.emit.c_library import CLibrary
from kinegen.export.host import HostLibrary, Load, Result
from kinegen_runtime import Pose
from kinegen_runtime.package.abi import LoadKind, Quantity
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.package.signature import Role

#: For our own inputs of one number, such as a time step in seconds.
_STEP = 1e-3
#: In seconds: early, so that what is driven is still near the reference, and exact in float32.
_TIME = 1 / 64
#: The most that a component of gravity is, in m/s², so that its size is near the Earth's.
_GRAVITY = 6
#: With constraints, q goes only this fraction of the way from the reference, so that it assembles.
_NEAR = 0.1
#: A rotation about no special axis whose entries are short decimals.
_TILTED = ((0.36, 0.48, -0.8), (-0.8, 0.6, 0.0), (0.48, 0.64, 0.6))
#: The target of a torque and a force at a point.
_FRAME = Quantity.POSITION | Quantity.ORIENTATION


class Sample:
    """One state. Even seeds give default settings and no loads, and odd ones give both."""

    def __init__(self, library: CLibrary, seed: int) -> None:
        self._model, self._coordinates, self.seed = library.model, library.coordinates, seed
        self._rng = np.random.default_rng(seed)
        placed = self._providing(Quantity.POSITION) or [0]
        #: The id for a function that takes a target, and the ids for one that takes a list.
        self.target = self._one_of(placed)
        self.targets = self.target, placed[0]
        #: By name, those that differ from the defaults.
        self.settings: dict[str, Array] = {}
        self.loads: list[Load] = []
        #: The values that have been drawn, or put in their place.
        self.drawn: dict[Argument, Array] = {}
        if seed % 2:
            rotation, translation = np.ravel(_TILTED), self._numbers(3)
            if self._model.constraints:  # Moving the base could pull a loop apart.
                rotation, translation = np.eye(3).ravel(), np.zeros(3)
            self.settings = {
                "gravity": _GRAVITY * self._numbers(3),
                "base_rotation": rotation,
                "base_translation": translation,
            }
            if self._model.has_time:
                self.settings["time"] = np.array([_TIME])
            self.loads = [load for kind in LoadKind if (load := self._load(kind))]

    def input(self, argument: Argument) -> Array:
        """The same values for every function, whichever others are exported."""
        if argument not in self.drawn:
            rng = np.random.default_rng([self.seed, *argument.name.encode()])
            if argument.kind == "number" and not argument.is_users:
                values = np.array([_STEP])
            elif argument.role == Role.FLAGS:
                values = rng.integers(2, size=argument.size).astype(float)
            elif argument.is_position:
                values = self._coordinates.random(rng)
                if self._model.constraints:
                    values = _NEAR * values + (1 - _NEAR) * self._coordinates.neutral
            elif argument.is_pose:
                values = Pose(rng.uniform(-1, 1, 3), rng.normal(size=4)).matrix.ravel()
            else:
                values = rng.uniform(-1, 1, argument.size)
            self.drawn[argument] = values.round(9 if argument.is_pose else 4)
        return self.drawn[argument]

    def run(self, host: HostLibrary, entry: Entry, *, perturbed: bool = False) -> Result:
        """`perturbed` moves each array's entries by one ulp, which shows the result's round-off."""
        inputs = [
            _perturbed(self.input(a)) if perturbed and a.kind == "input" else self.input(a)
            for a in entry.given
            if a.kind in ("input", "number")
        ]
        target = self.targets if entry.of("targets") else self.target
        return host.call(entry, inputs, self.settings, target, self.loads)

    def _numbers(self, count: int) -> Array:
        """Between -1 and 1. Each is exact in float32, and short in decimal."""
        return self._rng.integers(-64, 65, count) / 64

    def _providing(self, needs: Quantity) -> list[int]:
        return [i for i, t in enumerate(self._model.targets) if needs in Quantity.among(t.provides)]

    def _one_of(self, targets: Sequence[int]) -> int:
        """One of the later half, which more joints move."""
        return targets[int(self._rng.integers(len(targets) // 2, len(targets)))]

    def _load(self, kind: LoadKind) -> Load | None:
        torque, force, point = (self._numbers(3) for _ in range(3))
        is_wrench = kind.needs in _FRAME
        if not is_wrench:
            torque = point = np.zeros(3)
        if kind == LoadKind.COORDINATE:
            force[1:] = 0
        fitting = self._providing(_FRAME if is_wrench else kind.needs)
        return Load(self._one_of(fitting), torque, force, kind, point / 4) if fitting else None


def one_of_each_kind(seeds: Sequence[int]) -> list[int]:
    """The first without settings and loads, and the first with them."""
    return [seed for parity in (0, 1) for seed in [s for s in seeds if s % 2 == parity][:1]]


def _perturbed(values: Array) -> Array:
    return np.nextafter(values, np.where(np.arange(values.size) % 2, np.inf, -np.inf))
