"""Finds the joints at which a mass matrix is singular in every configuration.

Such a pivot is round-off, but earlier pivots can amplify it past any threshold. Counting is exact.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from kinegen.derive.tree.bodies import Body


def surplus_coordinates(bodies: Sequence[Body], armature: Sequence[float]) -> Iterator[int]:
    """Those whose subtree has more axes than directions in which it has inertia."""
    coordinates = [k for body in bodies for k in body.coordinates]
    resisting = [0] * len(bodies)
    for i, body in reversed(list(enumerate(bodies))[1:]):
        resisting[i] = min(6, resisting[i] + _rank(body))
        for k in body.coordinates:
            if armature[k] or coordinates.count(k) > 1:  # It may have inertia from elsewhere.
                continue
            if not resisting[i]:
                yield k
            resisting[i] = max(0, resisting[i] - 1)
        resisting[body.parent] += resisting[i]


def _rank(body: Body) -> int:
    """At least that of the body's spatial inertia: nothing, a point, or anything else."""
    m, h, tensor = body.mass.mass, body.mass.moment, body.mass.tensor
    if body.variable_links:
        return 6
    central = tensor - (h @ h * np.eye(3) - np.outer(h, h)) / (m or 1)
    is_point = np.abs(central).max() <= 1e-15 * np.abs(tensor).max()
    return (3 if m else 0) if is_point else 6
