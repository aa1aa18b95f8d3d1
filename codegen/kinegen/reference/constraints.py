"""The equations of each constraint."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import singledispatch
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from kinegen.model.items import constraints as records
from kinegen.model.items.cable_items import Sliding
from kinegen.model.items.loops import CouplingLoop, Loop, WeldLoop
from kinegen.model.records import Matrix
from kinegen.reference.connectors import separation
from kinegen.reference.markers import Scene
from kinegen.reference.rotation import cross, from_quaternion, quaternion_of, skew


class ConstraintRow(NamedTuple):
    value: float
    G: Matrix
    #: The torque and force on marker 1 that G stands for.
    direction: Matrix = np.zeros(6)
    #: The velocity-level equation is G qd = speed.
    speed: float = 0.0


def all_equations(
    scene: Scene, constraints: Iterable[records.Constraint | Loop]
) -> list[list[ConstraintRow]]:
    """By constraint."""
    return [list(equations(item, *item.states(scene), scene)) for item in constraints]


def _translations(a: Any, b: Any, axes: Matrix, Jv: Matrix) -> Iterator[ConstraintRow]:
    return (
        ConstraintRow(n @ (b.p - a.p), n @ (b.Jv - Jv), np.append(np.zeros(3), n)) for n in axes
    )


@singledispatch
def equations(item: object, *states: Any) -> Iterator[ConstraintRow]:
    """Those of a constraint, given the states of its two ends and then the scene."""
    raise TypeError(item)


@equations.register
def _(item: records.JointSpherical, a: Any, b: Any, scene: Scene) -> Iterator[ConstraintRow]:
    return _translations(a, b, np.eye(3)[list(item.axes)], a.Jv)


@equations.register
def _(item: records.FrameJoint, a: Any, b: Any, scene: Scene) -> Iterator[ConstraintRow]:
    if all(locked := list(item.locked[:3])):
        yield from _translations(a, b, np.eye(3), a.Jv)
    else:
        yield from _translations(a, b, a.R.T[locked], a.carrying(a.R.T @ (b.p - a.p)).Jv)
    for i, j in item.normal_pairs:
        u, v = a.R[:, i], b.R[:, j]
        n = cross(v, u)
        yield ConstraintRow(u @ v, n @ (b.Jw - a.Jw), np.append(n, np.zeros(3)))


@equations.register
def _(item: WeldLoop, a: Any, b: Any, scene: Scene) -> Iterator[ConstraintRow]:
    """The force acts on both links at the origin of the outboard frame."""
    inboard, outboard = (b, a) if item.inboard else (a, b)
    on_a, on_b = (end.carrying(end.R.T @ (outboard.p - end.p)) for end in (a, b))
    for n in inboard.R.T:
        wrench = np.append(cross(outboard.p - b.p, n), n)
        yield ConstraintRow(n @ (b.p - a.p), n @ (on_b.Jv - on_a.Jv), wrench)
    if item.holds_rotation:
        turn = quaternion_of(a.R.T @ b.R)
        turn *= np.copysign(1, turn[3])
        torques = (turn[3] * np.eye(3) + skew(turn[:3])) @ b.R.T
        for value, n in zip(2 * turn[:3], torques, strict=True):
            yield ConstraintRow(value, n @ (b.Jw - a.Jw), np.append(n, np.zeros(3)))


@equations.register
def _(item: CouplingLoop, a: Any, b: Any, scene: Scene) -> Iterator[ConstraintRow]:
    curve, x = np.polynomial.Polynomial(item.polynomial), b.c[0] - item.references[1]
    yield ConstraintRow(a.c[0] - item.references[0] - curve(x), a.J[0] - curve.deriv()(x) * b.J[0])


@equations.register
def _(item: records.ConnectorDistance, a: Any, b: Any, scene: Scene) -> Iterator[ConstraintRow]:
    length, J = separation(a, b)
    direction = np.append(np.zeros(3), (b.p - a.p) / (length or 1))
    distance, speed = scene.value(item.distance), scene.rate(item.distance)
    yield ConstraintRow(length - distance, J, direction, speed)


@equations.register
def _(item: records.ConnectorCoordinate, a: Any, b: Any, scene: Scene) -> Iterator[ConstraintRow]:
    factor, offset = scene.value((item.factor1, item.offset))
    G = factor * b.J[0] - a.J[0]
    if item.velocity_level:
        yield ConstraintRow(0.0, G, speed=offset)
    else:
        speed = scene.rate(item.offset) - scene.rate(item.factor1) * b.c[0]
        yield ConstraintRow(factor * b.c[0] - a.c[0] - offset, G, speed=speed)


@equations.register
def _(
    item: records.ConnectorCoordinateVector, a: Any, b: Any, scene: Scene
) -> Iterator[ConstraintRow]:
    for *rows, offset in zip(*item.matrices([len(a.c), len(b.c)]), strict=True):
        weights, terms = (*np.concatenate(rows), offset), [*-a.c, *-(a.c**2), *b.c, *b.c**2, -1]
        X0, Y0, X1, Y1 = (scene.value(tuple(row)) for row in rows)
        G = (X1 + 2 * Y1 * b.c) @ b.J - (X0 + 2 * Y0 * a.c) @ a.J
        yield ConstraintRow(scene.value(weights) @ terms, G, speed=-scene.rate(weights) @ terms)


@equations.register
def _(item: records.JointRollingDisc, a: Any, b: Any, scene: Scene) -> Iterator[ConstraintRow]:
    n, axis = disc_directions(item, scene)
    up = _unit(n - (n @ axis) * axis)
    spoke, forward = -scene.value(item.radius) * up, cross(axis, up)
    on_disc, on_plane = (end.carrying(end.R.T @ (b.p + spoke - end.p)) for end in (b, a))
    rows = [
        ConstraintRow(0.0, u @ (on_disc.Jv - on_plane.Jv), np.append(cross(spoke, u), u))
        for u in (cross(forward, n), forward, n)
    ]
    rows[2] = rows[2]._replace(
        value=n @ (on_disc.p - a.p), speed=scene.rate(item.radius) * (n @ up)
    )
    return compress(rows, item.axes)


def disc_directions(item: records.JointRollingDisc, scene: Scene) -> tuple[Matrix, Matrix]:
    """The plane's normal and the disc's axis, in the world."""
    a, b = item.states(scene)
    return _unit(a.R @ scene.value(item.normal)), _unit(b.R @ scene.value(item.axis))


def has_flat_disc(scene: Scene) -> bool:
    def is_flat(item: records.JointRollingDisc) -> bool:
        (a, b), (n, axis) = item.states(scene), disc_directions(item, scene)
        least = records.FLAT_DISC if n @ (b.p - a.p) > 0 else records.FALLEN_DISC
        return bool(np.linalg.norm(cross(n, axis)) <= least)

    return any(map(is_flat, scene.model._assembly.of_type(records.JointRollingDisc)))


def _unit(vector: Matrix) -> Matrix:
    return np.asarray(vector / (np.linalg.norm(vector) or 1))


@equations.register
def _(item: Sliding, a: Any, b: Any, scene: Scene) -> Iterator[ConstraintRow]:
    place = b.curve.nearest(b.elements, a.p)
    (r, J), slope = b.curve.at(*place), b.curve.at(*place, 1)[0]
    tangent = slope / np.linalg.norm(slope)
    if item.dimension == 2:
        normals = [np.array([-tangent[1], tangent[0], 0])]
    else:
        *across, along = b.curve.cable.axes.T
        halfway = np.append(cross(along, tangent), 1 + along @ tangent)
        normals = [from_quaternion(halfway) @ n for n in across]
    for n in normals:
        yield ConstraintRow(n @ (r - a.p), n @ (J - a.Jv), np.append(np.zeros(3), n))
