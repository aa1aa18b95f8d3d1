"""Contact points of a shape on a height field."""

from __future__ import annotations

from kinegen.derive.geometry.points import (
    Colliders,
)

COLLIDERS: Colliders = {}
