"""Clips a convex polygon, and chooses four of its corners."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from kinegen.model.records import Matrix
from kinegen.reference.rotation import cross

#: Squared areas that differ by less than this fraction are equal.
_EQUAL = 1e-9


def inside_half_space(points: list[Matrix], origin: Matrix, inward: Matrix) -> list[Matrix]:
    """One step of Sutherland and Hodgman's clipping, of a polygon or a segment."""
    kept, heights = [], [float((x - origin) @ inward) for x in points]
    for k, (start, before) in enumerate(zip(points, heights, strict=True)):
        end, after = points[(k + 1) % len(points)], heights[(k + 1) % len(points)]
        if (before < 0) != (after < 0) and (len(points) > 2 or not k):
            kept.append(start + (end - start) * before / (before - after))
        if after >= 0:
            kept.append(end)
    return kept


def quadrilateral(corners: Sequence[Matrix], anchors: int) -> list[int]:
    """The indices of up to four corners a, b, c and d that span a large area.

    It is MuJoCo's greedy walk. With a at each of the first few corners, d advances while the area
    grows, and after each such step c does, and then b.
    """
    count, walk = len(corners), [0, 1, 2, 3]
    if count <= 4:
        return walk[:count]

    def squared_area(indices: list[int]) -> float:
        a, b, c, d = (corners[k] for k in indices)
        return float(np.sum(cross(c - a, d - b) ** 2))

    def advance(k: int) -> bool:
        ahead = [(index + (n == k)) % count for n, index in enumerate(walk)]
        if grows := squared_area(ahead) > (1 + _EQUAL) * squared_area(best):
            best[:] = walk[:] = ahead
        return grows

    best = walk.copy()
    for anchor in range(anchors):
        walk[0] = anchor
        for k in 1, 2, 3:  # A corner that the one before it has reached moves on.
            if walk[k] != walk[k - 1]:
                break
            walk[k] = (walk[k] + 1) % count
        while advance(3):
            for k in 2, 1:
                while advance(k):
                    pass
    return best
