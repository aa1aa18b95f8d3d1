"""Whether a straight motion collides, by bisection (Schwarzer, Saha and Latombe)."""

from __future__ import annotations

import math

import numpy as np

from kinegen.model.records import Matrix
from kinegen.reference.mechanics import Reference
from kinegen.reference.soft.distances import collides
from kinegen.reference.soft.spheres import moving_shapes

#: In a motion that changes no coordinate by more, the shapes' paths are nearly straight.
_SHORT = 0.2
#: A piece that is this fraction of the motion, and not shown to be free, collides.
_LEAST_PIECE = 1e-4


def allowance(reference: Reference, q: Matrix, ends: list[Matrix]) -> float:
    """A bound on how much a distance changes on the short ways from q to some others.

    It is twice the farthest that a point of a shape moves, for each of a pair's two shapes.
    """
    return 4 * max(
        math.dist(a.p, b.p) + float(np.linalg.norm(a.R - b.R, 2)) * a.geom.radius
        for end in ends
        for a, b in zip(moving_shapes(reference, q), moving_shapes(reference, end), strict=True)
    )


def motion_collides(reference: Reference, q: Matrix, to: Matrix, margin: Matrix) -> Matrix:
    way, pieces = reference.difference(q, to), [(0.0, 1.0)]
    if collides(reference, q, margin) or collides(reference, to, margin):
        return np.array(1.0)
    for start, stop in pieces:
        half = (start + stop) / 2
        middle, *ends = (reference.integrate(q, t * way) for t in (half, start, stop))
        is_short = (stop - start) * np.abs(way).max() <= _SHORT
        if is_short and not collides(
            reference, middle, margin + allowance(reference, middle, ends)
        ):
            continue
        if stop - start < _LEAST_PIECE or collides(reference, middle, margin):
            return np.array(1.0)
        pieces += (start, half), (half, stop)
    return np.array(0.0)
