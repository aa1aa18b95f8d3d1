"""The equations g = 0 of each constraint, with their rows G = ∂ġ/∂q̇."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import singledispatch
from itertools import compress
from typing import Any

import sympy as sp

from kinegen.derive.algebra.quaternions import Quaternion
from kinegen.derive.algebra.spatial import Force
from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.items.cable_items import point_on_cable
from kinegen.derive.items.markers import Markers
from kinegen.derive.items.states import (
    Coordinate,
    Equation,
    MarkerFrame,
    Point,
    Row,
    length_and_direction,
    pull,
    twist,
)
from kinegen.model.items import constraints as records
from kinegen.model.items.constraints import FALLEN_DISC, FLAT_DISC
from kinegen.model.items.loops import CouplingLoop, WeldLoop
from kinegen.program.operands import Scalar, constant
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, require
from kinegen_runtime.package.abi import Status


def all_equations(markers: Markers) -> list[Equation]:
    items = markers.tree.constraints
    return [row for item in items for row in equations(item, *item.states(markers), markers)]


@singledispatch
def equations(item: object, *states: Any) -> Iterator[Equation]:
    """Those of a constraint, given the states of its two markers and then all `Markers`."""
    raise TypeError(f"nothing derives a {type(item).__name__}")


equations.register(point_on_cable)


def _along(a: Point, b: Point, n: Vector) -> Equation:
    """n·d = 0, for a direction that is fixed in the world."""
    return Equation(n.dot(b.p - a.p), pull(b, a, n), Force(linear=n))


def _perpendicular(a: MarkerFrame, b: MarkerFrame, u: Vector, v: Vector) -> Equation:
    """u·v = 0, for u fixed in a and v fixed in b."""
    torque = v.cross(u).bound()
    return Equation(u.dot(v), twist(b, a, torque), Force(angular=torque))


@equations.register
def _(item: records.JointSpherical, a: Point, b: Point, markers: Markers) -> Iterator[Equation]:
    return (_along(a, b, Vector.unit(axis)) for axis in range(3) if item.axes[axis])


@equations.register
def _(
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


@equations.register
def _(item: WeldLoop, a: MarkerFrame, b: MarkerFrame, markers: Markers) -> Iterator[Equation]:
    inboard, d = (a, b)[item.inboard], (b.p - a.p).bound()
    for axis in range(3):
        equation = _along(a, b, n := inboard.R.column(axis))
        torque = n.cross(d).bound()  # From the turning of n.
        direction = Force(torque, n) if item.inboard else equation.direction
        yield replace(equation, G=equation.G + inboard.Jr.T(torque), direction=direction)
    if item.holds_rotation:
        turn = Quaternion.of_matrix(a.R.T.times(b.R).bound())
        for axis in range(3):  # 2 v̇ = w ω + ω × v, for the relative ω in the axes of a.
            e = Vector.unit(axis)
            torque = (a.R @ (e * turn.w + turn.v.cross(e)).bound()).bound()
            yield Equation(2 * turn.v.dot(e), twist(b, a, torque), Force(angular=torque))


@equations.register
def _(item: CouplingLoop, a: Coordinate, b: Coordinate, markers: Markers) -> Iterator[Equation]:
    x = let(b.value - constant(item.references[1]))
    value: Scalar = 0
    slope: Scalar = 0
    for coefficient in map(constant, reversed(item.polynomial)):  # Horner's rule.
        value, slope = let(value * x + coefficient), let(slope * x + value)
    yield Equation(a.value - constant(item.references[0]) - value, a.J - b.J * slope)


@equations.register
def _(item: records.ConnectorDistance, a: Point, b: Point, markers: Markers) -> Iterator[Equation]:
    length, n = length_and_direction(b.p - a.p)
    yield replace(_along(a, b, n), value=length - markers.tree.value(item.distance))


@equations.register
def _(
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


@equations.register
def _(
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


@equations.register
def _(
    item: records.JointRollingDisc, plane: MarkerFrame, disc: MarkerFrame, markers: Markers
) -> Iterator[Equation]:
    """A thin disc that rolls on a plane without slipping."""
    radius, normal, axis = markers.tree.value((item.radius, item.normal, item.axis))
    n, d = (plane.R @ _unit(Vector(normal))).bound(), (disc.p - plane.p).bound()
    w = (disc.R @ _unit(Vector(axis))).bound()
    trace = w.cross(n).bound()
    height, sine = let(n.dot(d)), let(sp.sqrt(let(trace.dot(trace))))
    require(sine > Select(height > 0, let(FLAT_DISC), let(FALLEN_DISC)), Status.FLAT_DISC)
    forward = (trace * (1 / sine)).bound()
    # From the centre to the lowest point of the rim.
    spoke = (forward.cross(w) * -radius).bound()

    def slip(u: Vector) -> tuple[Row, Force]:
        """The row for the velocity along u of the disc's contact point, relative to the plane."""
        torque = spoke.cross(u).bound()
        G = pull(disc, plane, u) + disc.Jr.T(torque) - plane.Jr.T((d + spoke).cross(u))
        return G, Force(angular=torque, linear=u)

    sideways, along = (Equation(0, *slip(u), gradient=Row()) for u in (forward.cross(n), forward))
    return compress((sideways, along, Equation(height - radius * sine, *slip(n))), item.axes)


def _unit(v: Vector) -> Vector:
    length = let(sp.sqrt(let(v.dot(v))))
    return Vector(x / length for x in v).bound()
