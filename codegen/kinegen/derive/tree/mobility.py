"""For each coordinate, the inertia relative to which a pivot of the mass matrix is singular."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from kinegen.derive.joints.mount import Adjustable
from kinegen.derive.tree.bodies import Body
from kinegen.derive.tree.masses import Mass
from kinegen.derive.tree.parts import Part

#: A scale so large that every pivot counts as singular.
_NEVER_LARGE_ENOUGH = 1e36
#: A central inertia below this fraction of that about the origin is a point mass's round-off.
_POINT_MASS_ROUND_OFF = 1e-15


def inertia_scales(
    bodies: Sequence[Body], flexible: Sequence[Part], armature: Sequence[float], *, is_open: bool
) -> list[float]:
    """An estimate of the largest value of each diagonal entry of the mass matrix."""
    scales = list(armature)
    # Per subtree: mass, and bounds on its first and second moments.
    carried = np.zeros((len(bodies), 3))
    for part in flexible:
        for k, mass in enumerate(part.diagonal_mass, start=part.drive.velocity):
            scales[k] += float(mass)
        reaches = np.linalg.norm(part.origins.values, axis=1)
        carried[part.body] += part.masses.values @ reaches[:, None] ** np.arange(3)
    for i, body in reversed(list(enumerate(bodies))[1:]):
        own = sum((Mass.of(link).placed(at) for link, at in body.variable_links), body.mass)
        carried[i] += own.mass, np.linalg.norm(own.moment), np.abs(own.tensor).max()
        mass, first, second = carried[i]
        for coordinate, axis in zip(body.coordinates, body.joint.axes, strict=False):
            scales[coordinate] += (second if axis < 3 else mass) * body.drive.multiplier**2
        slides = any(axis >= 3 for axis in body.joint.axes)  # Counts as a metre.
        reach = np.linalg.norm(body.origin[:3, 3]) + slides
        reach += body.joint.distance if isinstance(body.joint, Adjustable) else 0.0
        shifted = first + mass * reach, second + (2 * first + mass * reach) * reach
        carried[body.parent] += mass, *shifted
    if is_open and not flexible:  # Counting axes considers only rigid bodies that are all free.
        for coordinate in _surplus_coordinates(bodies, armature):
            scales[coordinate] = _NEVER_LARGE_ENOUGH
    return scales


def _surplus_coordinates(bodies: Sequence[Body], armature: Sequence[float]) -> Iterator[int]:
    """Those whose subtree has more axes than directions in which it has inertia.

    Their pivots are round-off in every configuration, but earlier pivots can amplify that past
    any threshold. Counting is exact.
    """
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
    is_point = np.abs(central).max() <= _POINT_MASS_ROUND_OFF * np.abs(tensor).max()
    return (3 if m else 0) if is_point else 6
