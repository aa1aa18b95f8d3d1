"""Where a model's sensors are in `sensordata`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from kinegen_runtime.errors import listing, suggestion


@dataclass(frozen=True)
class Sensor:
    """Consecutive entries of `sensordata`."""

    name: str
    start: int
    size: int
    #: Why they stay zero, if they do.
    unsupported: str = ""


class SensorSlices(Mapping[str, slice]):
    """It lists the sensors that are computed. Asking for another says why it is not."""

    def __init__(self, robot: str, sensors: Sequence[Sensor]) -> None:
        self._robot = robot
        self._reasons = {x.name: x.unsupported for x in sensors if x.unsupported}
        self._slices = {
            x.name: slice(x.start, x.start + x.size) for x in sensors if not x.unsupported
        }

    def __getitem__(self, name: str) -> slice:
        if name in self._slices:
            return self._slices[name]
        if name in self._reasons:
            raise _NoSensorError(f'the sensor "{name}" is not supported: {self._reasons[name]}')
        known = [*self._slices, *self._reasons]
        others = f" It has {listing(known)}." if known else ""
        raise _NoSensorError(
            f'robot "{self._robot}" has no sensor {name!r}.{suggestion(name, known) or others}'
        )

    def __iter__(self) -> Iterator[str]:
        return iter(self._slices)

    def __len__(self) -> int:
        return len(self._slices)

    def __repr__(self) -> str:
        return repr(self._slices)


class _NoSensorError(KeyError, ValueError):
    """A mapping raises `KeyError`, and any other bad name here is a `ValueError`."""

    def __str__(self) -> str:
        return str(self.args[0])
