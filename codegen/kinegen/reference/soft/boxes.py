"""The contacts of boxes, by MuJoCo's rules."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from kinegen.model.soft.scene import MIN_VALUE
from kinegen.reference.soft.points import Colliders, ContactPoint, Placed


def _sphere_box(a: Placed, b: Placed, margin: float) -> Iterator[ContactPoint]:
    """A centre inside the box is pushed out of the nearest face."""
    centre, half = (a.p - b.p) @ b.R, np.array(b.geom.size)
    towards = np.clip(centre, -half, half) - centre
    if (gap := float(np.linalg.norm(towards))) > MIN_VALUE:
        n = b.R @ towards / gap
    else:
        axis = np.argmin(half - np.abs(centre))
        gap, n = abs(centre[axis]) - half[axis], b.R[:, axis] * (-1 if centre[axis] > 0 else 1)
    yield ContactPoint(gap - a.radius, a.p + (a.radius + gap) / 2 * n, n)


COLLIDERS: Colliders = {("sphere", "box"): _sphere_box}
