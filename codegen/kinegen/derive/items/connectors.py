"""The force and energy of each connector. With f the tension, Q = -ΔJᵀf."""

from __future__ import annotations

from functools import singledispatch
from typing import Any

from kinegen.derive.algebra.spatial import Force
from kinegen.derive.algebra.vectors import Vector, dot
from kinegen.derive.items.cable_items import circle_on_cable
from kinegen.derive.items.integrals import integral
from kinegen.derive.items.markers import Markers
from kinegen.derive.items.states import (
    Action,
    Coordinate,
    MarkerFrame,
    Point,
    length_and_direction,
    pull,
    twist,
)
from kinegen.model.items import connectors as records
from kinegen.model.items.laws import ForceLaw
from kinegen.program.operands import Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, let_formula, round_off
from kinegen.program.tangent import Tangent


def actions(markers: Markers) -> list[Action]:
    items = markers.tree.assembly.of_type(records.Connector)
    return [action(item, *map(markers.with_turns, item.ends), markers) for item in items]


@singledispatch
def action(item: records.Connector, *states: Any) -> Action:
    """That of a connector, given the states of its two markers and then all `Markers`."""
    raise TypeError(f"nothing derives a {type(item).__name__}")


action.register(circle_on_cable)


class Line:
    """The line between two points: d = b - a, its length ℓ, its direction n, and ℓ̇ = n·Δv.

    Where the points coincide, n is zero. A tension T(ℓ, ℓ̇) then gives the mean of its forces just
    before and after the points pass through each other, which to first order in d is K d + B Δv.
    K is the mean of ∂T/∂ℓ at ℓ̇ = ±|Δv|, and B is (T(0, |Δv|) - T(0, -|Δv|)) / 2|Δv|.
    """

    def __init__(self, a: Point, b: Point, markers: Markers) -> None:
        self.d, self.dv = (b.p - a.p).bound(), (b.v - a.v).bound()
        self.squared = let(self.d.dot(self.d))
        self.length, self.n = length_and_direction(self.d)
        # A damper must not take its direction from the round-off in the two positions.
        origin = markers.at.origin
        self._is_apart = let(self.squared > round_off() ** 2 * (a.p.dot(a.p) + origin.dot(origin)))
        self.rate = let(Select(self._is_apart, self.n.dot(self.dv), 0))

    def damping_at_zero(self, B: Scalar) -> Vector:
        return self.dv * Select(self._is_apart, 0, B)

    def energy_at_zero(self, K: Scalar) -> Scalar:
        """Zero, but with the second derivative that ℓ lacks at d = 0."""
        return let(Select(self.squared > 0, 0, K)) * self.squared / 2


@action.register
def _(item: records.SpringDamper, a: Point, b: Point, markers: Markers) -> Action:
    k, damping, rest, speed, force = markers.tree.value(
        (item.stiffness, item.damping, item.reference_length, item.velocity_offset, item.force)
    )
    line = Line(a, b, markers)
    # k ℓ n is written k d, which is smooth through zero.
    f = line.d * k + line.n * (damping * let(line.rate - speed) + force - k * rest)
    f += line.damping_at_zero(damping)
    energy = k * let(line.length - rest) ** 2 / 2 + line.energy_at_zero(k)
    return Action(pull(a, b, f), lambda: energy, Force(linear=f))


@action.register
def _(item: records.CartesianSpringDamper, a: Point, b: Point, markers: Markers) -> Action:
    k, damping, offset = markers.tree.value((item.stiffness, item.damping, item.offset))
    stretch, speed = (b.p - a.p - Vector(offset)).bound(), (b.v - a.v).bound()
    elastic = Vector(k[i] * stretch[i] for i in range(3))
    f = elastic + Vector(damping[i] * speed[i] for i in range(3))
    return Action(pull(a, b, f), lambda: elastic.dot(stretch) / 2, Force(linear=f))


@action.register
def _(
    item: records.CoordinateSpringDamper, a: Coordinate, b: Coordinate, markers: Markers
) -> Action:
    k, damping, offset = markers.tree.value((item.stiffness, item.damping, item.offset))
    stretch = let(b.value - a.value - offset)
    f = k * stretch + damping * let(b.rate - a.rate)
    return Action((a.J - b.J) * f, lambda: k * stretch**2 / 2, Force(linear=Vector.unit(0) * f))


@action.register
def _(
    item: records.TorsionalSpringDamper, a: MarkerFrame, b: MarkerFrame, markers: Markers
) -> Action:
    k, damping, offset, speed, torque = markers.tree.value(
        (item.stiffness, item.damping, item.offset, item.velocity_offset, item.torque)
    )
    z, stretch = a.R.column(2), let(_angles(item, a, b, markers)[2] - offset)
    total = k * stretch + damping * let(z.dot(b.w - a.w) - speed) + torque
    return Action(twist(a, b, z * total), lambda: k * stretch**2 / 2, Force(angular=z * total))


def _angles(item: records.Connector, a: MarkerFrame, b: MarkerFrame, markers: Markers) -> Vector:
    """Those of the relative rotation, with whole turns where the joints between tell them."""
    return markers.angles(a.R.T.times(b.R), markers.tree.assembly.winding(item, markers.tree.scope))


@action.register
def _(
    item: records.RigidBodySpringDamper, a: MarkerFrame, b: MarkerFrame, markers: Markers
) -> Action:
    K, B, offset = markers.tree.value((item.stiffness, item.damping, item.offset))
    pose = (*a.R.T @ (b.p - a.p), *_angles(item, a, b, markers))
    stretch = [let(value - rest) for value, rest in zip(pose, offset, strict=True)]
    speed = (*a.R.T @ (b.v - a.v), *a.R.T @ (b.w - a.w))
    elastic = [dot(row, stretch) for row in K]
    total = [spring + dot(row, speed) for spring, row in zip(elastic, B, strict=True)]
    f, torque = a.R @ Vector(total[:3]), a.R @ Vector(total[3:])
    Q = pull(a, b, f) + twist(a, b, torque)
    return Action(Q, lambda: dot(elastic, stretch) / 2, Force(angular=torque, linear=f))


@action.register
def _(item: ForceLaw, a: Any, b: Any, markers: Markers) -> Action:
    def tension(length: Scalar, rate: Scalar) -> Scalar:
        return markers.substituted(item.tension, item.inputs, length=length, rate=rate)

    if isinstance(a, Coordinate):
        length = let(b.value - a.value)
        T = let_formula(tension(length, let(b.rate - a.rate)))
        on_first = Force(linear=Vector.unit(0) * T)
        return Action((a.J - b.J) * T, lambda: _law_energy(item, length, markers), on_first)
    line = Line(a, b, markers)
    # In place of zero, ℓ and |Δv| are tiny, so that a law in pieces gives its limits from above.
    tiny, dv_squared = let(round_off() ** 6), let(line.dv.dot(line.dv))
    length = let(Select(line.squared > 0, line.length, tiny))
    speed = let(Select(dv_squared > 0, length_and_direction(line.dv)[0], tiny))
    opening, closing = tension(length, speed), tension(length, -speed)
    K = sum(Tangent({length: 1})(let_formula(T)) for T in (opening, closing)) / 2
    odd = let_formula((opening - closing) / 2)
    B = Tangent({speed: 1})(odd)
    if let(B * speed) != odd:  # The damping is not linear.
        B = Select(dv_squared > 0, odd / speed, B)
    f = line.n * let_formula(tension(length, line.rate)) + line.d * Select(line.squared > 0, 0, K)
    f += line.damping_at_zero(B)

    def energy() -> Scalar:
        return _law_energy(item, line.length, markers) + line.energy_at_zero(K)

    return Action(pull(a, b, f), energy, Force(linear=f))


def _law_energy(item: ForceLaw, length: Scalar, markers: Markers) -> Scalar:
    if item.energy is not None:
        return markers.evaluated(item.energy, item.inputs, length=length)
    start = Select(length < 0, -1, 1) if item.is_singular_at_zero else 0
    number = markers.tree.assembly.of_type(ForceLaw).index(item)

    def elastic(x: Scalar) -> Scalar:
        return markers.substituted(item.elastic, item.inputs, length=x)

    return integral(markers.tree, f"law{number}", elastic, start, length)
