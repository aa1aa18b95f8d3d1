"""Contact points of any two convex shapes."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations_with_replacement

from kinegen.derive.algebra.spatial import Pose
from kinegen.derive.geometry.convex_points import ConvexContact, near_lanes
from kinegen.derive.geometry.minkowski import packed
from kinegen.derive.geometry.patches import CORNERS
from kinegen.derive.geometry.points import Collider, Colliders, ContactPoint, tangent_of
from kinegen.derive.geometry.shapes import PlacedShape
from kinegen.model.soft.scene import ShapeKind
from kinegen.program.operands import Scalar
from kinegen.program.recorder import branch, broadcast


def _contacts(
    a: PlacedShape, b: PlacedShape, margin: Scalar, *, has_patch: bool
) -> Iterator[ContactPoint]:
    R, pairs = a.pose.R, a.shapes.convex_pairs
    pose = Pose(R.T.times(b.pose.R), R.T @ (b.centre - a.centre))
    pair = packed([broadcast(a.number)], broadcast(b.number), pose, margin)
    is_near = near_lanes(pairs, pair, b.is_near)
    with branch(is_near.booleans[0]):
        contact = ConvexContact(pairs, pair, is_near)
        deepest = contact.deepest
        found = contact.patch(deepest.distance < margin, deepest) if has_patch else [deepest]
        for distance, point, local_normal in found:
            n = (R @ local_normal).bound()
            yield ContactPoint(distance, a.pose.point(point), n, tangent_of(n))


def convex_point(a: PlacedShape, b: PlacedShape, margin: Scalar) -> Iterator[ContactPoint]:
    """Where they are nearest, or overlap least."""
    return _contacts(a, b, margin, has_patch=False)


def convex_patch(a: PlacedShape, b: PlacedShape, margin: Scalar) -> Iterator[ContactPoint]:
    """That point or, where flat parts meet, the corners of their patch."""
    return _contacts(a, b, margin, has_patch=True)


#: With MuJoCo's flag `multiccd` off, this serves all pairs.
SINGLE = Collider(1, convex_point)


def _collider(*kinds: ShapeKind) -> Collider:
    if "sphere" in kinds or "ellipsoid" in kinds:
        return SINGLE
    return Collider(2 if "capsule" in kinds else CORNERS, convex_patch)


_KINDS: tuple[ShapeKind, ...] = "sphere", "capsule", "ellipsoid", "cylinder", "box", "hull"
COLLIDERS: Colliders = {x: _collider(*x) for x in combinations_with_replacement(_KINDS, 2)}
