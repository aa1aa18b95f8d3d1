"""The settings: the numbers that belong to a robot, not to a call. Every kernel is given them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

STANDARD_GRAVITY = (0.0, 0.0, -9.80665)
#: In m/s². Past this, gravity could overflow a kernel whose inputs are ordinary.
MOST_GRAVITY = 1e15
#: Coulomb friction is smoothed to friction * tanh(speed / FRICTION_SPEED), in rad/s or m/s.
FRICTION_SPEED = 0.01
#: A mocap body's pose is [x y z qx qy qz qw].
POSE_SIZE = 7


@dataclass(frozen=True)
class Setting:
    """A run of numbers among the settings."""

    name: str
    summary: str
    start: int
    defaults: tuple[float, ...]

    @property
    def size(self) -> int:
        return len(self.defaults)

    @cached_property
    def span(self) -> slice:
        return slice(self.start, self.start + self.size)


class SettingsLayout:
    """The settings of one model, in order. A later one goes at the end."""

    def __init__(
        self,
        aux: Sequence[float] = (),
        parameters: Sequence[float] = (),
        *,
        has_time: bool = False,
        gravity: Sequence[float] = STANDARD_GRAVITY,
        mocap: Sequence[float] = (),
    ) -> None:
        self._parts: dict[str, Setting] = {}
        self.size = 0
        self.gravity = self._append("gravity", "free fall, in world axes", gravity)
        self.base_rotation = self._append(
            "base_rotation",
            "a fixed base's axes in the world, by rows",
            (1, 0, 0, 0, 1, 0, 0, 0, 1),
        )
        self.base_translation = self._append(
            "base_translation", "a fixed base's origin in the world", (0, 0, 0)
        )
        self.aux = self._append("aux", "first-order states", aux)
        self.parameters = self._append("parameters", "run-time parameters", parameters)
        self.time = self._append("time", "the time in seconds", (0,) if has_time else ())
        self.mocap = self._append("mocap", "poses of the mocap bodies", mocap)

    def __iter__(self) -> Iterator[Setting]:
        return iter(self._parts.values())

    def __getitem__(self, name: str) -> Setting:
        return self._parts[name]

    @property
    def defaults(self) -> list[float]:
        return [value for part in self for value in part.defaults]

    def _append(self, name: str, summary: str, defaults: Sequence[float]) -> Setting:
        self._parts[name] = Setting(name, summary, self.size, tuple(map(float, defaults)))
        self.size += len(defaults)
        return self._parts[name]
