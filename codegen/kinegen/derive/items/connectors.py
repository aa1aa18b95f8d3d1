"""The force and energy of each connector. With f the tension, Q = -ΔJᵀf."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import sympy as sp

from kinegen.derive.algebra.spatial import Force
from kinegen.derive.algebra.vectors import Vector, dot
from kinegen.derive.items.markers import Markers
from kinegen.derive.items.states import Coordinate, MarkerFrame, Point, Row, unwrapped, xyz_angles
from kinegen.model.items import connectors as records
from kinegen.model.items.laws import ForceLaw
from kinegen.program.arrays import Array
from kinegen.program.operands import Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let


@dataclass(frozen=True)
class Action:
    Q: Row
    energy: Scalar
    #: What acts on marker 0, there and in world axes. Between coordinates it is the force's x.
    tension: Force
    #: Adds the rest of Q, for a force whose place on a cable is known only at run time.
    add_sliding: Callable[[Array], None] = lambda efforts: None


def pull(a: Point, b: Point, f: Vector) -> Row:
    """The generalized force of a tension between two points."""
    return a.Jp.T(f) - b.Jp.T(f)


def twist(a: MarkerFrame, b: MarkerFrame, torque: Vector) -> Row:
    return a.Jr.T(torque) - b.Jr.T(torque)


def line(a: Point, b: Point) -> tuple[Scalar, Vector]:
    """The distance and the direction from a to b. At zero length the direction is zero."""
    d = (b.p - a.p).bound()
    squared = let(d.dot(d))
    safe = let(sp.sqrt(Select(squared, squared, 1)))
    return let(Select(squared, safe, 0)), (d * (1 / safe)).bound()


def spring_damper(item: records.SpringDamper, a: Point, b: Point, markers: Markers) -> Action:
    k, damping, rest, speed, force = markers.tree.value(
        (item.stiffness, item.damping, item.reference_length, item.velocity_offset, item.force)
    )
    length, n = line(a, b)
    # Written with k d apart, a spring with no rest length stays smooth through zero.
    f = (b.p - a.p) * k + n * (damping * let(n.dot(b.v - a.v) - speed) + force - k * rest)
    return Action(pull(a, b, f), k * let(length - rest) ** 2 / 2, Force(linear=f))


def cartesian_spring_damper(
    item: records.CartesianSpringDamper, a: Point, b: Point, markers: Markers
) -> Action:
    k, damping, offset = markers.tree.value((item.stiffness, item.damping, item.offset))
    stretch, speed = (b.p - a.p - Vector(offset)).bound(), (b.v - a.v).bound()
    elastic = Vector(k[i] * stretch[i] for i in range(3))
    f = elastic + Vector(damping[i] * speed[i] for i in range(3))
    return Action(pull(a, b, f), elastic.dot(stretch) / 2, Force(linear=f))


def coordinate_spring_damper(
    item: records.CoordinateSpringDamper, a: Coordinate, b: Coordinate, markers: Markers
) -> Action:
    k, damping, offset = markers.tree.value((item.stiffness, item.damping, item.offset))
    stretch = let(b.value - a.value - offset)
    f = k * stretch + damping * let(b.rate - a.rate)
    return Action((a.J - b.J) * f, k * stretch**2 / 2, Force(linear=Vector.unit(0) * f))


def torsional_spring_damper(
    item: records.TorsionalSpringDamper, a: MarkerFrame, b: MarkerFrame, markers: Markers
) -> Action:
    k, damping, offset, speed, torque = markers.tree.value(
        (item.stiffness, item.damping, item.offset, item.velocity_offset, item.torque)
    )
    z, stretch = a.R.column(2), let(_twist_angle(item, a, b, markers) - offset)
    total = k * stretch + damping * let(z.dot(b.w - a.w) - speed) + torque
    return Action(twist(a, b, z * total), k * stretch**2 / 2, Force(angular=z * total))


def _twist_angle(
    item: records.TorsionalSpringDamper, a: MarkerFrame, b: MarkerFrame, markers: Markers
) -> Scalar:
    tree = markers.tree
    if not (winding := tree.assembly.winding(item, tree.scope)):
        return xyz_angles(a.R.T.times(b.R))[2]
    counted = markers.wound(winding, winding.start_about_z(tree.layout)).value
    return counted if winding.is_exact else unwrapped(xyz_angles(a.R.T.times(b.R))[2], counted)


def rigid_body_spring_damper(
    item: records.RigidBodySpringDamper, a: MarkerFrame, b: MarkerFrame, markers: Markers
) -> Action:
    K, B, offset = markers.tree.value((item.stiffness, item.damping, item.offset))
    pose = (*a.R.T @ (b.p - a.p), *xyz_angles(a.R.T.times(b.R)))
    stretch = [let(value - rest) for value, rest in zip(pose, offset, strict=True)]
    speed = (*a.R.T @ (b.v - a.v), *a.R.T @ (b.w - a.w))
    elastic = [dot(row, stretch) for row in K]
    total = [spring + dot(row, speed) for spring, row in zip(elastic, B, strict=True)]
    f, torque = a.R @ Vector(total[:3]), a.R @ Vector(total[3:])
    Q = pull(a, b, f) + twist(a, b, torque)
    return Action(Q, dot(elastic, stretch) / 2, Force(angular=torque, linear=f))


def force_law(item: ForceLaw, a: Any, b: Any, markers: Markers) -> Action:
    if isinstance(a, Point):
        length, n = line(a, b)
        rate, unit = n.dot(b.v - a.v), pull(a, b, n)
    else:
        length, rate, unit = b.value - a.value, b.rate - a.rate, a.J - b.J
        n = Vector.unit(0)
    tension, energy = (
        markers.evaluated(formula, item.inputs, length=let(length), rate=let(rate))
        for formula in (item.tension, item.potential)
    )
    return Action(unit * tension, energy, Force(linear=n * tension))
