"""The contacts of a sphere or a capsule with a box, by MuJoCo's rules."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from kinegen.model.records import Matrix
from kinegen.model.soft.scene import MIN_VALUE
from kinegen.reference.rotation import cross
from kinegen.reference.soft import box_box
from kinegen.reference.soft.box_box import ROUND_OFF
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


def _capsule_box(a: Placed, b: Placed, margin: float) -> Iterator[ContactPoint]:
    """Spheres on its axis. An axis in the box moves a radius out of it, and the contacts back."""
    centre, u, half = (a.p - b.p) @ b.R, a.half_axis @ b.R, np.array(b.geom.size)
    across = [cross(e, u) for e in np.eye(3)]
    lengths = np.linalg.norm(across, axis=1)
    axes = [*np.eye(3), *(n / x for n, x in zip(across, lengths, strict=True) if x > MIN_VALUE)]
    depths = np.abs(axes) @ half + np.abs(axes @ u) - np.abs(axes @ centre)
    shift = depths.min() + a.radius if depths.min() > 0 else 0.0
    out = axes[np.argmin(depths)]
    moved = shift * out * (-1 if out @ centre < 0 else 1)
    for t in _along_capsule(centre + moved, u, half):
        (found,) = _sphere_box(a._replace(p=b.p + b.R @ (centre + moved + t * u)), b, margin)
        yield ContactPoint(found.distance - shift, found.point - b.R @ moved / 2, found.normal)


def _along_capsule(centre: Matrix, u: Matrix, half: Matrix) -> Iterator[float]:
    """The t in [-1, 1] where centre + t·u is nearest to the box, and maybe a second."""

    def offset(t: float) -> Matrix:
        x = centre + t * u
        return x - np.clip(x, -half, half)

    low, high = -1.0, 1.0
    for _ in range(60):
        middle = (low + high) / 2
        low, high = (middle, high) if offset(middle) @ u < 0 else (low, middle)
    yield (t := high if high > -1 + ROUND_OFF else -1.0)

    # The nearest feature lies in these faces.
    x, faces = centre + t * u, np.sign(offset(low) + offset(high))
    steep = u[faces != 0] @ u[faces != 0]
    if np.count_nonzero(faces) < 2 or steep < ROUND_OFF**2 * (u @ u):
        way = 1 if t <= 0 else -1
    else:
        # An edge counts as a corner if its line is nearest to the axis's line past that corner.
        passing = x - u * (offset(t) @ u) / steep
        is_past = (faces == 0) & (np.abs(passing) > half)
        x, faces = np.where(is_past, passing, x), np.where(is_past, np.sign(passing), faces)
        outwards = faces * np.where(u > 0, 1, -1)
        if abs(t) == 1 and abs(outwards.sum()) == np.count_nonzero(faces):
            return
        way = 1 if outwards @ u**2 < 0 else -1
    start, v = np.clip(x, -half, half), way * u
    crossed = (faces * v <= 0) & (np.abs(u) > ROUND_OFF * np.linalg.norm(u))
    exits = (np.copysign(half, v) - start)[crossed] / v[crossed]
    yield t + way * exits.min(initial=1 - way * t)


COLLIDERS: Colliders = {
    ("sphere", "box"): _sphere_box,
    ("capsule", "box"): _capsule_box,
    ("box", "box"): box_box.contacts,
}
