"""Contact points of a box with a sphere, a capsule or another box."""

from __future__ import annotations

import sympy as sp

from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.geometry.points import (
    Collider,
    Colliders,
    ContactPoint,
    normalized_or,
    select,
    tangent_of,
)
from kinegen.derive.geometry.shapes import PlacedShape
from kinegen.program.operands import Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let
from kinegen.program.reductions import clipped


def sphere_box(sphere: PlacedShape, box: PlacedShape, margin: Scalar) -> list[ContactPoint]:
    """At the box's nearest point. A centre inside the box is pushed out of the nearest face."""
    centre, radius = (box.pose.R.T @ (sphere.centre - box.centre)).bound(), sphere.size[0]
    depths = [let(size - sp.Abs(x)) for size, x in zip(box.size, centre, strict=True)]
    inwards = [Vector.unit(i) * Select(x > 0, -1, 1) for i, x in enumerate(centre)]
    depth, inward = depths[0], inwards[0]
    for other_depth, other in zip(depths[1:], inwards[1:], strict=True):
        inward = select(other_depth < depth, other, inward)
        depth = let(Select(other_depth < depth, other_depth, depth))
    to_box = Vector(clipped(x, -size, size) - x for size, x in zip(box.size, centre, strict=True))
    local = normalized_or(inward, to_box, radius)
    distance = let(Select(depth > 0, -depth, let(local.dot(to_box))) - radius)
    n = (box.pose.R @ local).bound()
    return [ContactPoint(distance, sphere.centre + n * (radius + distance / 2), n, tangent_of(n))]


COLLIDERS: Colliders = {("sphere", "box"): Collider(1, sphere_box)}
