"""The length of a tendon's segment, straight or around a sphere or cylinder, without branches.

Around an obstacle it is a planar problem: in the cylinder's cross-section, or in the plane through
the sphere's centre and both ends. Planar points are vectors with z = 0, about the centre.
"""

from __future__ import annotations

import math
from typing import Literal, NamedTuple

import sympy as sp

from kinegen.derive.algebra.spatial import Pose
from kinegen.derive.algebra.vectors import Matrix, Vector
from kinegen.derive.items.states import angle, length_and_direction
from kinegen.model.items.tendons import WrapKind
from kinegen.program.operands import Condition, Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, note, round_off

#: How a tendon passes an obstacle: on the shorter side, on that of a point outside it, through it,
#: or in either of the last two ways, because that point moves relative to the obstacle.
Passage = Literal["shorter", "side", "through", "side_or_through"]

#: Each pass of `_through` squares the error. For ends between 1 + 1e-6 and 1000 radii from the
#: centre, at any angle, the fourth reaches round-off, and the fifth does so for the derivatives.
_REFLECTION_PASSES = 5


class Course(NamedTuple):
    """A segment's length, and its unit tangents at its start and at its end."""

    length: Scalar
    leaving: Vector
    arriving: Vector


def straight(start: Vector, end: Vector) -> Course:
    length, direction = length_and_direction((end - start).bound())
    return Course(length, direction, direction)


def wrapped(
    kind: WrapKind, passage: Passage, frame: Pose, radius: Scalar, points: list[Vector]
) -> Course:
    """`points` are the start, the end and, if the passage depends on it, the side point."""
    note("The points in the obstacle's frame.")
    local = [(frame.R.T @ (point - frame.p).bound()).bound() for point in points]
    is_inside = let(local[-1].dot(local[-1]) < radius**2)
    if kind == "sphere":
        axes = _plane_through(*local[:2])
        planar = [(axes @ point).bound() for point in local]
        course = _in_plane(passage, radius, planar, is_inside)
        tangents = [(axes.T @ u).bound() for u in course[1:]]
        length = course.length
    else:
        course = _in_plane(passage, radius, [Vector((x, y, 0)) for x, y, _ in local], is_inside)
        note("Unrolled into a plane, a path around a cylinder is straight.")
        rise = let(local[1][2] - local[0][2])
        length, (cos, sin, _) = length_and_direction(Vector((course.length, rise, 0)))
        tangents = [(u * cos + Vector((0, 0, sin))).bound() for u in course[1:]]
    return Course(length, *((frame.R @ u).bound() for u in tangents))


def _plane_through(a: Vector, b: Vector) -> Matrix:
    """The rows are x along a, y towards b, and zero. In line, MuJoCo's choice of y is taken."""
    x = _select(let(a.dot(a) > 0), length_and_direction(a)[1], Vector.unit(0))
    normal, (xx, yy, zz) = x.cross(b).bound(), (let(entry**2) for entry in x)
    is_y, is_z = let((yy > xx) & (yy > zz)), let((zz > xx) & (zz > yy))
    other = Vector((Select(is_y | is_z, 1, 0), Select(is_y, 0, 1), Select(is_z, 0, 1)))
    is_plane = let(let(normal.dot(normal)) > let(round_off() ** 2) * let(b.dot(b)))
    normal = _select(is_plane, normal, x.cross(other))
    return Matrix((x, length_and_direction(normal.cross(x).bound())[1], Vector()))


class _End(NamedTuple):
    """A point outside the circle, its squared distance, and the length of its tangents."""

    p: Vector
    squared: Scalar
    reach: Scalar

    def normal(self, r: Scalar, sense: Scalar) -> Vector:
        """The unit normal at its tangent point: (r p ± reach p⊥) / |p|², with + anticlockwise."""
        scaled: Vector = self.p * r + _left(self.p) * (sense * self.reach)
        return Vector(scaled * (1 / self.squared)).bound()


def _in_plane(passage: Passage, r: Scalar, points: list[Vector], is_inside: Condition) -> Course:
    direct, rr = straight(*points[:2]), let(r**2)
    note("An end within the circle leaves the segment straight. Any other stands in for it here.")
    are_outside = let(sp.And(*(let(p.dot(p)) > rr for p in points[:2])))
    a, b = (
        _End(p, squared := let(p.dot(p)), let(sp.sqrt(let(squared - rr))))
        for p in (_select(are_outside, p, Vector((2 * r, 0, 0))) for p in points[:2])
    )
    turn = let(a.p.cross(b.p)[2])
    sense = _sign(turn)
    if passage in ("side", "side_or_through"):
        note("It winds as a → side → b does: in the sense of most of the three turns.")
        turns = (let(u.cross(v)[2]) for u, v in ((a.p, points[2]), (points[2], b.p)))
        sense = _sign(let(sense + sum(map(_sign, turns))))
    around, touches = _around(a, b, r, sense, let(sense * turn < 0))
    if passage in ("through", "side_or_through"):
        # The line misses the disc if the angle from a to b is less than their tangents' two.
        misses = let(let(a.p.dot(b.p)) > let(rr - a.reach * b.reach))
        is_through = sp.true if passage == "through" else is_inside
        around = _chosen(is_through, _through(a, b, r), around)
        touches = let(let(is_through & misses) | let(let(~is_through) & touches))
    return _chosen(let(are_outside & touches), around, direct)


def _around(
    a: _End, b: _End, r: Scalar, sense: Scalar, is_long_way: Condition
) -> tuple[Course, Condition]:
    """Two tangents and the arc between them, and whether that arc is positive."""
    note("The tangent points, and the arc between them. The long way round, it may exceed π.")
    first, last = a.normal(r, sense), b.normal(r, -sense)
    cos, sin = let(first.dot(last)), let(sense * let(first.cross(last)[2]))
    arc = angle(cos, sin)
    arc = let(arc + Select(let(sin < 0) & is_long_way, math.tau, 0))
    tangents = ((_left(normal) * sense).bound() for normal in (first, last))
    return Course(let(a.reach + r * arc + b.reach), *tangents), let(arc > 0)


def _through(a: _End, b: _End, r: Scalar) -> Course:
    """The shortest path that touches the circle: Alhazen's problem of reflection.

    The normal n at that point is along u a + v b, where u h_a = v h_b for the ends' heights
    h = p·n - r above its tangent. With |u a + v b| linearised at the last n, that is
    (|a|² - r a·n) u² + r (a·n - b·n) u v - (|b|² - r b·n) v² = 0, which has one positive root.
    """
    note("The point of the circle at which the path is reflected.")
    u, v = b.reach, a.reach
    for _ in range(_REFLECTION_PASSES):
        m = (a.p * u + b.p * v).bound()
        # It vanishes only for ends that are opposite, whose line passes through anyway.
        n = (length_and_direction(m)[1] * r).bound()
        an, bn = let(a.p.dot(n)), let(b.p.dot(n))
        A, B, k = let(a.squared - an), let(b.squared - bn), let(bn - an)
        root = let(sp.sqrt(let(k**2 + 4 * A * B)))
        u, v = let(2 * B + root + k), let(2 * A + root - k)
    x = (length_and_direction((a.p * u + b.p * v).bound())[1] * r).bound()
    first, second = straight(a.p, x), straight(x, b.p)
    return Course(let(first.length + second.length), first.leaving, second.arriving)


def _left(v: Vector) -> Vector:
    return Vector((-v[1], v[0], 0))


def _sign(x: Scalar) -> Scalar:
    return let(Select(x < 0, -1, 1))


def _select(condition: Condition, a: Vector, b: Vector) -> Vector:
    return Vector(let(Select(condition, x, y)) for x, y in zip(a.bound(), b.bound(), strict=True))


def _chosen(condition: Condition, a: Course, b: Course) -> Course:
    tangents = (_select(condition, u, v) for u, v in zip(a[1:], b[1:], strict=True))
    return Course(let(Select(condition, a.length, b.length)), *tangents)
