"""The equations g = 0 of each constraint, with their rows G = ∂ġ/∂q̇."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from kinegen.derive.algebra.spatial import Force
from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.items.connectors import pull, twist
from kinegen.derive.items.markers import Markers
from kinegen.derive.items.states import Coordinate, MarkerFrame, Point, Row, length_and_direction
from kinegen.model.items import constraints as records
from kinegen.program.arrays import Array
from kinegen.program.operands import Scalar


@dataclass(frozen=True)
class SlidingTerms:
    """The part of a row of G that acts on a cable, at a place that is known only at run time."""

    #: Its product with q̇.
    speed: Scalar = 0
    #: The time derivatives of the values that were selected at run time.
    rates: Mapping[Scalar, Scalar] = field(default_factory=dict)
    add_to: Callable[[Array], None] = lambda row: None


@dataclass(frozen=True)
class Equation:
    value: Scalar
    G: Row
    #: The part of G that acts on marker 1, as a wrench there in world axes.
    direction: Force = field(default_factory=Force)
    #: The true ∂g/∂q, where that is not G.
    gradient: Row | None = None
    #: G q̇ is held at this.
    speed: Scalar = 0
    sliding: SlidingTerms = field(default_factory=SlidingTerms)


def _along(a: Point, b: Point, n: Vector) -> Equation:
    """n·d = 0, for a direction that is fixed in the world."""
    return Equation(n.dot(b.p - a.p), pull(b, a, n), Force(linear=n))


def _perpendicular(a: MarkerFrame, b: MarkerFrame, u: Vector, v: Vector) -> Equation:
    """u·v = 0, for u fixed in a and v fixed in b."""
    torque = v.cross(u).bound()
    return Equation(u.dot(v), twist(b, a, torque), Force(angular=torque))


def joint_spherical(
    item: records.JointSpherical, a: Point, b: Point, markers: Markers
) -> Iterator[Equation]:
    return (_along(a, b, Vector.unit(axis)) for axis in range(3) if item.axes[axis])


def frame_joint(
    item: records.FrameJoint, a: MarkerFrame, b: MarkerFrame, markers: Markers
) -> Iterator[Equation]:
    for axis in range(3):
        if all(item.locked[:3]):
            yield _along(a, b, Vector.unit(axis))
        elif item.locked[axis]:  # The direction turns with marker 0.
            equation = _along(a, b, n := a.R.column(axis))
            yield replace(equation, G=equation.G + a.Jr.T(n.cross(b.p - a.p)))
    for i, j in item.normal_pairs:
        yield _perpendicular(a, b, a.R.column(i), b.R.column(j))


def connector_distance(
    item: records.ConnectorDistance, a: Point, b: Point, markers: Markers
) -> Iterator[Equation]:
    length, n = length_and_direction(b.p - a.p)
    yield replace(_along(a, b, n), value=length - markers.tree.value(item.distance))


def connector_coordinate(
    item: records.ConnectorCoordinate, a: Coordinate, b: Coordinate, markers: Markers
) -> Iterator[Equation]:
    factor, offset = markers.tree.value((item.factor1, item.offset))
    G = b.J * factor - a.J
    if item.velocity_level:
        yield Equation(0, G, gradient=Row(), speed=offset)
        return
    value = factor * b.value - a.value - offset
    gradient = None if a.is_exact and b.is_exact else markers.exact(value, G.entries).J
    yield Equation(value, G, gradient=gradient)


def connector_coordinate_vector(
    item: records.ConnectorCoordinateVector, a: Any, b: Any, markers: Markers
) -> Iterator[Equation]:
    for *rows, offset in zip(*item.matrices([len(a), len(b)]), strict=True):
        X0, Y0, X1, Y1 = (markers.tree.value(tuple(row)) for row in rows)
        signs = [-1] * len(a) + [1] * len(b)
        terms = [
            (c, sign * linear, sign * quadratic)
            for c, sign, linear, quadratic in zip([*a, *b], signs, X0 + X1, Y0 + Y1, strict=True)
            if linear != 0 or quadratic != 0
        ]
        value = sum(x * c.value + y * c.value**2 for c, x, y in terms) - markers.tree.value(offset)
        yield Equation(value, Row.sum(c.J * (x + 2 * y * c.value) for c, x, y in terms))
