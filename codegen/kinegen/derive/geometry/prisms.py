"""Contacts of an upright triangular prism, which may differ by lane, with a convex shape."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Annotated

from kinegen.derive.algebra.spatial import Pose
from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.geometry.convex_points import ConvexContact, near_lanes
from kinegen.derive.geometry.hulls import Hull, Support
from kinegen.derive.geometry.minkowski import ConvexPairs, packed
from kinegen.derive.geometry.points import select
from kinegen.derive.geometry.shapes import PlacedShape
from kinegen.program.arrays import Array, stored, zeros
from kinegen.program.operands import Condition, Index, Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import branch, broadcast, let
from kinegen.program.routine import INDEX, In, Out, Routine, piecewise_constant


def prism_touch(
    top: Sequence[Vector], bottom: Scalar, shape: PlacedShape, margin: Scalar, where: Condition
) -> Iterator[ConvexContact]:
    """Yields once, in a branch that is skipped if the two are apart in all lanes.

    The top's corners go counterclockwise, and have no derivative. The origin should be near them.
    """
    vertices = [*top, *(Vector((x, y, bottom)) for x, y, _ in top)]
    first = [x for vertex in vertices for x in vertex]
    pair, prisms = packed(first, broadcast(shape.number), shape.pose, margin), shape.shapes.prisms
    is_near = near_lanes(prisms, pair, where)
    with branch(is_near.booleans[0]):
        yield ConvexContact(prisms, pair, is_near)


def use_cap(
    touch: ConvexContact, where: Condition, normal: Vector, shape: PlacedShape, vertex: Scalar
) -> None:
    """Have the patch start from the top or bottom face of this normal, and a shape's vertex."""
    first = let(shape.shapes.prisms.hulls.first_of_prism + Select(let(normal[2] < 0), 3, 0))
    features = [*normal, *(first + k for k in range(3)), *[vertex] * 3]
    touch.features.write(select(where, features, touch.features))


def support_point(shape: PlacedShape, direction: Vector, where: Condition) -> Support:
    """The shape's farthest point in a unit direction."""
    prisms, found = shape.shapes.prisms, zeros("vertex", 4)
    hull = Hull(prisms.hulls, broadcast(shape.number), shape.pose)
    n = hull.local(direction)
    support_vertex.per_lane(where, prisms, shape.number, stored("direction", n), found)
    point = shape.pose.point(Vector(found[:3]) + hull.on_ellipsoid(n)[0])
    return Support((point + direction * hull.radius).bound(), found[3])


@piecewise_constant
@Routine
def support_vertex(
    pairs: ConvexPairs,
    shape: Annotated[Index, INDEX],
    direction: Annotated[Array, In(3)],
    vertex: Annotated[Array, Out(4)],
) -> None:
    """The position and the number of a polytope's farthest vertex in a direction."""
    hull = Hull(pairs.hulls, broadcast(shape), Pose())
    number = hull.climb(Vector(direction))
    vertex.write([*hull.vertex(pairs.hulls.vertex_index(number)), number])
