"""Contact points of any two convex shapes."""

from __future__ import annotations

from kinegen.derive.geometry.points import (
    Colliders,
)

COLLIDERS: Colliders = {}
