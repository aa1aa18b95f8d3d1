"""Constraints: equations between two markers, for loops, gears and contacts.

Constants may vary as those of connectors do. Below, d is marker 1's position less marker 0's.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from kinegen.model import values
from kinegen.model.items.connectors import Pair
from kinegen.model.items.markers import COORDINATE, COORDINATES, FRAME, POINT
from kinegen.model.parameters import (
    Varying,
    VaryingLength,
    constant_array,
    constants,
    has_time,
    nominal,
    nominally,
)
from kinegen_runtime import ModelError

#: A disc has no unique point of contact if the sine of its angle to the plane is below this.
FLAT_DISC = 1e-4
#: The same bound when its centre is under the plane, as it is one step after the disc fell flat.
FALLEN_DISC = 0.2


def _flags(count: int) -> values.Check:
    def check(value: Any, what: str) -> tuple[bool, ...]:
        given = np.array(value, dtype=object)
        if given.shape != (count,) or not any(chosen := [values.flag(x, what) for x in given]):
            raise ModelError(f"{what} must be {count} booleans, not all False, but is {value!r}")
        return tuple(chosen)

    return check


@dataclass(frozen=True)
class Constraint(Pair):
    def row_count(self, sizes: Sequence[int]) -> int:
        """How many equations it has, given the number of coordinates of each marker."""
        return 1


@dataclass(frozen=True, kw_only=True)
class JointSpherical(Constraint):
    """Holds the chosen world components of d at zero."""

    axes: Annotated[Sequence[bool], _flags(3)] = (True, True, True)

    needs = (POINT,)

    def row_count(self, sizes: Sequence[int]) -> int:
        return sum(self.axes)


@dataclass(frozen=True)
class FrameJoint(Constraint):
    """Locks some translations along x, y and z of marker 0, and some rotations about them."""

    needs = (FRAME,)
    _locked: ClassVar[tuple[bool, ...]]

    @property
    def locked(self) -> tuple[bool, ...]:
        return self._locked

    @property
    def parallel_axes(self) -> tuple[int, ...]:
        """Two locked rotations keep the third axis parallel, and three keep every axis so."""
        free = tuple(axis for axis in range(3) if not self.locked[3 + axis])
        return {0: (1, 2), 1: free}.get(len(free), ())

    @property
    def normal_pairs(self) -> list[tuple[int, int]]:
        """The axes of marker 0 and of marker 1 that stay perpendicular."""
        free = [axis for axis in range(3) if not self.locked[3 + axis]]
        if len(free) == 1:
            return [(free[0], other) for other in range(3) if other != free[0]]
        if len(free) == 2:
            return [(free[0], free[1])]
        return [] if free else [(2, 1), (2, 0), (0, 1)]

    def row_count(self, sizes: Sequence[int]) -> int:
        return sum(self.locked)


@dataclass(frozen=True)
class JointRevoluteZ(FrameJoint):
    """Leaves only the rotation about the markers' common z axis."""

    _locked = (True, True, True, True, True, False)


@dataclass(frozen=True)
class JointPrismaticX(FrameJoint):
    """Leaves only the translation along the markers' common x axis."""

    _locked = (False, True, True, True, True, True)


@dataclass(frozen=True, kw_only=True)
class JointGeneric(FrameJoint):
    """Locks the `axes` that are True: three translations in marker 0, then three rotations."""

    axes: Annotated[Sequence[bool], _flags(6)] = (True,) * 6

    @property
    def locked(self) -> tuple[bool, ...]:
        return tuple(self.axes)


def _direction(value: Any, what: str) -> tuple[Varying, ...]:
    """It is scaled to unit length where it is used, since it may hold parameters."""
    if np.shape(np.array(value, dtype=object)) != (3,):
        raise ModelError(f"{what} must have 3 numbers, not {value!r}")
    entries: tuple[Varying, ...] = constants(3)(value, what)
    if has_time(entries):
        raise ModelError(f"{what} cannot vary in time: put the marker on a link, and drive that")
    values.direction(nominal(entries), what)
    return entries


@dataclass(frozen=True)
class JointRollingDisc(Constraint):
    """A thin disc about marker 1 rolls, without slipping, on a plane through marker 0.

    `axis` is the disc's, in marker 1's frame. `normal` is in marker 0's, and points to the disc's
    side. `axes` chooses what is held at the contact: slip sideways, slip forward, and the gap.
    """

    radius: VaryingLength
    _: KW_ONLY
    axis: Annotated[Varying, _direction] = (1.0, 0.0, 0.0)
    normal: Annotated[Varying, _direction] = (0.0, 0.0, 1.0)
    axes: Annotated[Sequence[bool], _flags(3)] = (True, True, True)

    needs = (FRAME,)

    def row_count(self, sizes: Sequence[int]) -> int:
        return sum(self.axes)


def _distance(value: float, what: str) -> None:
    if value <= 0:
        raise ModelError(f"{what} must be positive; JointSpherical holds two points together")


@dataclass(frozen=True)
class ConnectorDistance(Constraint):
    """Holds |d| at `distance`."""

    distance: Annotated[Varying, nominally(_distance)]

    needs = (POINT,)


@dataclass(frozen=True, kw_only=True)
class ConnectorCoordinate(Constraint):
    """Holds factor1 c₁ - c₀ at `offset`. With `velocity_level`, the rates stand for c₀ and c₁."""

    factor1: Varying = 1.0
    offset: Varying = 0.0
    velocity_level: bool = False

    needs = (COORDINATE,)


@dataclass(frozen=True, kw_only=True)
class ConnectorCoordinateVector(Constraint):
    """Holds scaling1 c₁ + quadratic1 c₁² - scaling0 c₀ - quadratic0 c₀² at `offset`.

    Squares are entry by entry. Each matrix has a row for each equation; one left out is zero, but
    with none at all the equations are c₁ - c₀ = offset.
    """

    scaling0: Annotated[Varying, constant_array] | None = None
    scaling1: Annotated[Varying, constant_array] | None = None
    quadratic0: Annotated[Varying, constant_array] | None = None
    quadratic1: Annotated[Varying, constant_array] | None = None
    offset: Annotated[Varying, constant_array] = 0.0

    needs = (COORDINATES,)
    _MATRICES = ("scaling0", "quadratic0", "scaling1", "quadratic1")

    def matrices(self, sizes: Sequence[int]) -> list[NDArray[Any]]:
        """scaling0, quadratic0, scaling1, quadratic1 and offset, at their full sizes."""
        given = {n: np.atleast_2d(m) for n in self._MATRICES if (m := getattr(self, n)) is not None}
        given = given or {f"scaling{end}": np.eye(max(sizes)) for end in (0, 1) if sizes[end]}
        count = max(map(len, given.values()), default=0)
        result = []
        for name in self._MATRICES:
            shape = (count, sizes[int(name[-1])])
            result.append(given.get(name, np.zeros(shape)))
            if result[-1].shape != shape:
                raise ModelError(f"{name} must have shape {shape}, not {result[-1].shape}")
        if not count or np.shape(self.offset) not in ((1,), (count,)):
            raise ModelError(f"there are {count} equations and {np.size(self.offset)} offsets")
        return [*result, np.broadcast_to(self.offset, count)]

    def row_count(self, sizes: Sequence[int]) -> int:
        return len(self.matrices(sizes)[-1])
