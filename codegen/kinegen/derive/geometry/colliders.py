"""The narrow phase of each pair of shapes."""

from __future__ import annotations

from kinegen.derive.geometry import boxes, convex, height_fields, planes, round_shapes
from kinegen.derive.geometry.points import Collider
from kinegen.model.soft.scene import ContactPair
from kinegen_runtime import ModelError

#: A closed form takes the place of the general routine for convex shapes.
_COLLIDERS = (
    convex.COLLIDERS
    | height_fields.COLLIDERS
    | planes.COLLIDERS
    | round_shapes.COLLIDERS
    | boxes.COLLIDERS
)


def collider(pair: ContactPair) -> Collider:
    first, second = pair.first, pair.second
    if (first.kind, second.kind) not in _COLLIDERS:
        raise ModelError(
            f'{first.kind} "{first.name}" cannot collide with {second.kind} "{second.name}"'
        )
    if first.heights and not pair.multiccd:
        return height_fields.SINGLE
    found = _COLLIDERS[first.kind, second.kind]
    return convex.SINGLE if found.contacts is convex.convex_patch and not pair.multiccd else found
