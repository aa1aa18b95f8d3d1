"""Contact points of two boxes, as MuJoCo chooses them.

The separating-axis test finds the direction of greatest separation among the 6 face normals and
the 9 cross products of edges. Two edges give one contact. A face is the reference face: the most
opposed face of the other box, the incident face, is clipped by its sides, and each vertex of that
polygon is a contact.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import sympy as sp

from kinegen.derive.algebra.spatial import Pose
from kinegen.derive.algebra.vectors import CYCLE, Matrix, Vector, dot
from kinegen.derive.geometry.choices import Choice, argmax
from kinegen.derive.geometry.clipping import clip_polygon
from kinegen.derive.geometry.points import (
    ContactPoint,
    absolute,
    normalized_or,
    only_if,
    select,
    tangent_of,
    with_sign,
)
from kinegen.derive.geometry.segments import Segment, nearest_on_line, nearest_points
from kinegen.derive.geometry.shapes import PlacedShape
from kinegen.program.operands import Condition, Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, note, round_off, unless

#: Two edges are parallel, and give no axis, if the squared sine of their angle is below this.
_PARALLEL = 1e-16
#: The fraction by which the signed square of an edge axis's separation must beat the best so far.
_EDGE_BIAS = 2e-6
#: The best face replaces an edge axis that is within this cosine of it and wins by under 5%.
_FACE_COSINE, _FACE_PREFERENCE = 0.99, 0.05
#: Two vertices are merged if their distance is below this fraction of the faces' size.
_MERGED = 1e-7


class _View(NamedTuple):
    """Two boxes, seen from one of them."""

    #: The pose in the world and the half sizes of that box.
    frame: Pose
    size: Vector
    #: The other's pose in that frame, and its half sizes.
    other: Pose
    other_size: Vector

    @staticmethod
    def of(a: PlacedShape, b: PlacedShape) -> _View:
        R, p = a.pose.R.T.times(b.pose.R), a.pose.R.T @ (b.centre - a.centre)
        return _View(a.pose, a.size, Pose(R.bound(), p.bound()), b.size)

    def face_separations(self) -> Iterator[Scalar]:
        for x, half, row in zip(absolute(self.other.p), self.size, self.other.R.rows, strict=True):
            yield x - half - absolute(row).dot(self.other_size)


class _EdgeAxis(NamedTuple):
    #: s·|s| for the separation s, which orders the axes without a square root.
    signed_square: Scalar
    #: The directions of the edges of the two boxes.
    first: Choice
    second: Choice


def box_box(a: PlacedShape, b: PlacedShape, margin: Scalar) -> Iterator[ContactPoint]:
    note("The separation along each face's normal.")
    from_a, from_b = _View.of(a, b), _View.of(b, a)
    (along_a, face_a), (along_b, face_b) = (argmax(v.face_separations()) for v in (from_a, from_b))
    separation, owner = argmax([along_a, along_b])
    with unless(separation >= margin):
        note("The separation along each cross product of two edges.")
        edges = _best_edge_axis(from_a, _signed_square(separation))
        R = from_a.other.R
        u, v = edges.first.unit(), edges.second.vector(R.T.rows)
        across = u.cross(v).bound()
        normal = owner.vector([face_a.unit(), face_b.vector(R.T.rows)])
        is_like_face = let(across.dot(normal)) ** 2 > _FACE_COSINE**2 * let(across.dot(across))
        slack = _FACE_PREFERENCE * let(sp.Abs(separation)) + round_off() * let(sum(a.size + b.size))
        to_beat = _signed_square(separation + Select(is_like_face, let(slack), 0))
        is_near = let((separation < margin) & (edges.signed_square < _signed_square(margin)))
        edges_win = let(edges.signed_square > to_beat)
        on_edges, on_face = let(is_near & edges_win), let(is_near & ~edges_win)
        with unless(~on_edges):
            note("Edge against edge.")
            yield only_if(on_edges, _edge_contact(from_a, edges), margin)
        with unless(~on_face):
            note("Clip the incident face by the sides of the reference face.")
            (b_owns,) = owner.conditions
            pairs = zip(face_a.conditions, face_b.conditions, strict=True)
            face = Choice([let((~b_owns & of_a) | (b_owns & of_b)) for of_a, of_b in pairs])
            view = _facing_z(_chosen_view(owner, from_a, from_b), face)
            yield from _face_contacts(view, b_owns, on_face, margin)


def _signed_square(x: Scalar) -> Scalar:
    return let(let(x) * let(sp.Abs(let(x))))


def _best_edge_axis(view: _View, of_faces: Scalar) -> _EdgeAxis:
    """Its `signed_square` exceeds that of the faces only if the axis beats them."""
    rows = [
        argmax((_edge_separation(view, i, j, of_faces) for j in CYCLE), _EDGE_BIAS) for i in CYCLE
    ]
    best, first = argmax((value for value, _ in rows), _EDGE_BIAS)
    second = first.scalar(choice.scalar(range(3)) for _, choice in rows)
    biased = let(best - _EDGE_BIAS * let(sp.Abs(best)))
    return _EdgeAxis(biased, first, Choice([let(second > 0), let(second > 1)]))


def _edge_separation(
    view: _View, own: tuple[int, int, int], others: tuple[int, int, int], if_parallel: Scalar
) -> Scalar:
    """The signed square of the separation along eᵢ × R eⱼ, where i and j lead the two cycles.

    The other box's extent comes from projecting its axes. The shorter formula that relies on R's
    orthogonality would have a relative error of round-off over the sine of the edges' angle.
    """
    (_, i1, i2), (j, j1, j2), R, p = own, others, view.other.R, view.other.p
    axis = Vector((-R[i2, j], R[i1, j]))
    projections = Vector(dot(axis, (R[i1, k], R[i2, k])) for k in (j1, j2))
    extent = dot(absolute(axis), (view.size[i1], view.size[i2]))
    extent += dot(absolute(projections), (view.other_size[j1], view.other_size[j2]))
    scaled = _signed_square(let(sp.Abs(let(dot(axis, (p[i1], p[i2]))))) - extent)
    sine_squared = let(axis.dot(axis))
    are_skew = let(sine_squared > _PARALLEL + round_off() ** 2)
    return Select(are_skew, let(scaled / Select(are_skew, sine_squared, 1)), if_parallel)


def _edge_contact(view: _View, edges: _EdgeAxis) -> ContactPoint:
    """Midway between the nearest points of the two edges that support the axis."""
    R, p = view.other.R, view.other.p
    u, v = edges.first.unit(), edges.second.vector(R.T.rows)
    n = normalized_or(u, u.cross(v))
    n = n * with_sign(1, n.dot(p))
    own = Segment(_edge_centre(view.size, edges.first, n), u, edges.first.scalar(view.size))
    centre = view.other.point(_edge_centre(view.other_size, edges.second, -(R.T @ n)))
    other = Segment(centre, v, edges.second.scalar(view.other_size))
    start, end = nearest_points(own, other, nearest_on_line(own, other))
    normal = (view.frame.R @ n).bound()
    point = view.frame.point((start + end) * 0.5)
    return ContactPoint(let(n.dot(end - start)), point, normal, tangent_of(normal))


def _edge_centre(size: Vector, along: Choice, direction: Vector) -> Vector:
    """That of the box's edge along an axis that lies furthest in a direction."""
    parts = zip(size, direction, along.unit(), strict=True)
    return Vector(with_sign(half, x) * let(1 - is_along) for half, x, is_along in parts).bound()


def _chosen_view(choice: Choice, *views: _View) -> _View:
    frames, sizes, others, other_sizes = map(choice.vector, zip(*views, strict=True))
    return _View(Pose.of(frames), sizes, Pose.of(others), other_sizes)


def _facing_z(view: _View, face: Choice) -> _View:
    """With both boxes' axes renamed, so that the reference and incident faces are normal to z."""
    frame = Pose(Matrix(map(face.rolled, view.frame.R.rows)), view.frame.p)
    R = Matrix(map(face.rolled, view.other.R.T.rows)).T
    _, incident = argmax(absolute(R.rows[2]))
    other = Pose(Matrix(map(incident.rolled, R.rows)), face.rolled(view.other.p))
    return _View(frame, face.rolled(view.size), other, incident.rolled(view.other_size))


def _face_contacts(
    view: _View, is_from_second: Condition, is_used: Condition, margin: Scalar
) -> Iterator[ContactPoint]:
    """The vertices of the clipped incident face, each moved half way to the reference face."""
    R, p, (half_x, half_y, half_z) = view.other.R, view.other.p, view.size
    side, m = with_sign(1, p[2]), R.column(2)
    centre = (p - m * with_sign(view.other_size[2], side * m[2])).bound()
    u, v = (R.column(k) * view.other_size[k] for k in (0, 1))
    corners = centre + u + v, centre - u + v, centre - u - v, centre + u - v
    # The sides move out by round-off, so that flush faces give their corners and no crossings.
    scale = let(sp.Min(let(half_x + half_y), let(view.other_size[0] + view.other_size[1])))
    slack, merged = let(round_off() * scale), let((_MERGED + 4 * round_off()) * scale)
    flat = [Vector((x, y)).bound() for x, y, _ in corners]
    edges = clip_polygon(flat, let(half_x + slack), let(half_y + slack))

    # The incident face is at the height h + slope·(x, y) above the reference face. |m_z| ≥ 1/√3.
    slope = (Vector((m[0], m[1])) * (-side / m[2])).bound()
    h = let(side * centre[2] - half_z - dot(slope, (centre[0], centre[1])))
    outward = (view.frame.R.column(2) * side).bound()
    normal = select(is_from_second, -outward, outward)
    tangent = tangent_of(normal)
    for start, end, exists in edges:
        distance, length = let(h + slope.dot(start)), (end - start).bound()
        touches = let(is_used & exists & (distance < margin) & (length.dot(length) > merged**2))
        with unless(~touches):
            point = view.frame.point(Vector((*start, side * let(half_z + distance / 2))))
            yield only_if(touches, ContactPoint(distance, point, normal, tangent), margin)
