"""What acts between a point and a cable's shape, wherever along it they meet."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from kinegen.model.items.connectors import Connector
from kinegen.model.items.constraints import Constraint
from kinegen.model.items.flexible_markers import PLANAR_CURVE, POLYLINE, SPACE_CURVE
from kinegen.model.items.markers import POINT
from kinegen.model.parameters import Varying, VaryingLength


@dataclass(frozen=True, kw_only=True)
class ContactCircleCable2D(Connector):
    """A frictionless circle about marker 0, against marker 1, a `MarkerBodyCable2DShape`.

    Each segment that is a depth d inside the circle is pushed out by stiffness d + damping ḋ, or
    not at all if that is negative. Only x and y of the centre count.
    """

    radius: VaryingLength
    stiffness: Varying
    damping: Varying = 0.0

    needs = (POINT,)
    second_needs = (POLYLINE,)


@dataclass(frozen=True)
class Sliding(Constraint):
    needs = (POINT,)
    dimension: ClassVar[int]

    def row_count(self, sizes: Sequence[int]) -> int:
        return self.dimension - 1


@dataclass(frozen=True)
class JointSliding2D(Sliding):
    """Holds x and y of marker 0 on marker 1, a `MarkerBodyCable2DCoordinates`, without friction.

    It acts at the nearest point of the cable. Past an end, it follows the tangent there.
    """

    dimension = 2
    second_needs = (PLANAR_CURVE,)


@dataclass(frozen=True)
class JointSliding(Sliding):
    """As `JointSliding2D`, in space: marker 1 is a `MarkerBodyBeamShape`."""

    dimension = 3
    second_needs = (SPACE_CURVE,)
