"""Contact points of a capsule and a box, as MuJoCo chooses them. All is in the box's frame.

Both are those of spheres on the capsule's axis. The first is nearest to the box. The second slides
from there along the face or edge that the axis lies closest to, until that or the capsule ends.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import sympy as sp

from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.geometry.box_sphere import beyond_box, signed_distance
from kinegen.derive.geometry.choices import argmax
from kinegen.derive.geometry.points import (
    ContactPoint,
    absolute,
    normalized_or,
    only_if,
    sphere_contact,
    with_sign,
)
from kinegen.derive.geometry.segments import Segment
from kinegen.derive.geometry.shapes import PlacedShape
from kinegen.program.arrays import zeros
from kinegen.program.operands import Condition, Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, note, round_off, unless


def capsule_box(capsule: PlacedShape, box: PlacedShape, margin: Scalar) -> Iterator[ContactPoint]:
    to_box, size, (radius, half_length, _) = box.pose.R.T, box.size, capsule.size
    centre, direction = to_box @ (capsule.centre - box.centre), to_box @ capsule.axis
    axis = Segment(centre.bound(), direction.bound(), half_length)
    separation, _ = argmax(_separation(axis, size, Vector.unit(i)) for i in range(3))
    is_near = let(separation < radius + margin)
    with unless(~is_near):
        # An axis that enters the box is moved out to a radius from it, and the contacts back.
        exit_direction, exit_length = zeros("exit_direction", 3), zeros("exit_length", 1)
        with unless(separation >= 0):
            note("The shortest way out of the box.")
            depth, outward = _penetration(axis, size)
            exit_direction.write(Select(depth > 0, x, 0) for x in outward)
            exit_length[0] = Select(depth > 0, let(depth + radius), 0)
        shift = exit_length[0]
        moved = (Vector(exit_direction) * shift).bound()
        axis = axis._replace(centre=(axis.centre + moved).bound())

        def contact(t: Scalar) -> ContactPoint:
            distance, inward = signed_distance(axis.at(t), size, radius)
            at = box.pose.point(axis.at(t) - moved * 0.5 + inward * (shift / 2))
            return sphere_contact(at, radius, let(distance - shift), box.pose.R @ inward)

        note("The point of the axis that is nearest to the box.")
        t, probe = _nearest(axis, size)
        first = contact(t)
        touches = let(is_near & (first.distance < margin))
        with unless(~touches):
            yield only_if(touches, first, margin)
            note("The second point.")
            further, has_second = _second_point(axis, size, t, _feature(axis, size, t, probe))
            has_second = let(touches & has_second)
            with unless(~has_second):
                yield only_if(has_second, contact(further), margin)


def _separation(axis: Segment, size: Vector, n: Vector) -> Scalar:
    """That of the segment and the box along a unit vector."""
    offset, slant = absolute(Vector((n.dot(axis.centre), n.dot(axis.direction))))
    return let(offset - slant * axis.half_length - absolute(n).dot(size))


def _penetration(axis: Segment, size: Vector) -> tuple[Scalar, Vector]:
    """The segment's depth in the box and its way out, by the separating axes eᵢ and eᵢ × u."""
    normals = [Vector.unit(i) for i in range(3)]
    normals += [normalized_or(e, e.cross(axis.direction)) for e in normals]
    separation, best = argmax(_separation(axis, size, n) for n in normals)
    n = best.vector(normals)
    return -separation, n * with_sign(1, n.dot(axis.centre))


def _nearest(axis: Segment, size: Vector) -> tuple[Scalar, Scalar]:
    """The least t that minimises the distance to the box, and a t beyond the same faces as it.

    The slope g of half the squared distance rises with t, and is linear between the crossings of
    the faces' planes. So its root is found by bracketing among those, and then interpolating.
    """
    u = axis.direction
    start, stop = -axis.half_length, axis.half_length
    low, g_low = start, let(u.dot(beyond_box(axis.at(start), size)))
    high, g_high = stop, let(u.dot(beyond_box(axis.at(stop), size)))
    is_at_start, is_at_stop = let(g_low >= 0), let(g_high < 0)
    for i in range(3):
        crosses = let(let(sp.Abs(u[i])) > round_off())
        rate = let(1 / let(Select(crosses, u[i], 1)))
        for plane in -size[i], size[i]:
            t = let(let(plane - axis.centre[i]) * rate)
            beyond = beyond_box(axis.at(t), size)
            g = let(sum(u[k] * beyond[k] for k in range(3) if k != i))
            raises, lowers = (
                let(crosses & (g < 0) & (t > low)),
                let(crosses & (g >= 0) & (t < high)),
            )
            low, g_low = let(Select(raises, t, low)), let(Select(raises, g, g_low))
            high, g_high = let(Select(lowers, t, high)), let(Select(lowers, g, g_high))
    is_at_end, end = let(is_at_start | is_at_stop), let(Select(is_at_start, start, stop))
    fraction = let(g_low / let(Select(is_at_end, 1, let(g_low - g_high))))
    root, middle = let(low + fraction * let(high - low)), let((low + high) / 2)
    return let(Select(is_at_end, end, root)), let(Select(is_at_end, end, middle))


class _Feature(NamedTuple):
    """A face, an edge or a corner of the box."""

    #: For each of the box's axes, whether the feature lies in one of the two faces normal to it.
    in_face: list[Condition]
    point: Vector
    #: Whether it is a face, or an edge that is parallel to the capsule.
    is_alongside: Condition


def _feature(axis: Segment, size: Vector, t: Scalar, probe: Scalar) -> _Feature:
    """The one that is nearest to the axis at t.

    As in MuJoCo, an edge counts as a corner if its line is nearest to the axis's line past that.
    So there is a second contact for a capsule that lies along an edge.
    """
    u, x = axis.direction, axis.at(t)
    in_face = [let(beyond > 0) for beyond in absolute(axis.at(probe)) - size]
    faces = let(sum(Select(holds, 1, 0) for holds in in_face))
    sine_squared = _squared_speed(u, in_face)
    is_alongside = let((faces < 2) | (sine_squared < round_off() ** 2))
    passing = x - u * (let(u.dot(beyond_box(x, size))) / Select(is_alongside, 1, sine_squared))
    is_past = [
        let(~is_alongside & ~holds & (beyond > 0))
        for holds, beyond in zip(in_face, absolute(passing) - size, strict=True)
    ]
    x = Vector(map(Select, is_past, passing.bound(), x)).bound()
    in_face = [let(holds | past) for holds, past in zip(in_face, is_past, strict=True)]
    return _Feature(in_face, (x - beyond_box(x, size)).bound(), is_alongside)


def _squared_speed(u: Vector, faces: list[Condition]) -> Scalar:
    """The sum of uᵢ² over some of the box's axes."""
    return let(sum(Select(holds, let(x**2), 0) for holds, x in zip(faces, u, strict=True)))


def _second_point(
    axis: Segment, size: Vector, t: Scalar, feature: _Feature
) -> tuple[Scalar, Condition]:
    """Its place on the axis, and whether there is one.

    Alongside a feature, it slides towards the other end. From an edge or a corner, it slides the
    way that leads inwards across the faces that the axis crosses most steeply. There is none if
    the capsule's end points at that edge or corner, so that one way leads out across them all.
    """
    u, (in_face, x, is_alongside) = axis.direction, feature
    is_outwards = [let(Select(u[i] > 0, x[i], -x[i]) > 0) for i in range(3)]
    # The faces that a rising t leads out across, and in across.
    leaves = [let(in_face[i] & is_outwards[i]) for i in range(3)]
    enters = [let(in_face[i] & ~is_outwards[i]) for i in range(3)]
    enters_steeply = let(_squared_speed(u, enters) > _squared_speed(u, leaves))
    rises = let((is_alongside & (t <= 0)) | (~is_alongside & enters_steeply))
    is_between_ends = let(sp.Abs(t)) < axis.half_length
    has_second = let(is_alongside | is_between_ends | (sp.Or(*leaves) & sp.Or(*enters)))

    sign = let(Select(rises, 1, -1))
    length = let(axis.half_length - sign * t)
    for i, speed in enumerate(absolute(u)):
        room = let(size[i] - with_sign(x[i], sign * u[i]))
        moves_away = let((rises & leaves[i]) | (~rises & enters[i]))
        limits = let(~moves_away & (speed > round_off()) & (room < length * speed))
        length = let(Select(limits, let(room / Select(limits, speed, 1)), length))
    return let(t + sign * length), has_second
