"""A spatial tendon's length and Jacobian as numbers, for constants and for the reference.

The points of a wrap's plane are complex numbers, with the obstacle's centre at zero.
"""

from __future__ import annotations

import cmath
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kinegen.model.items.tendons import Attachment, Obstacle, TendonPath
from kinegen.model.records import Ground, Matrix
from kinegen.model.tree import inertia
from kinegen.model.tree.layout import Layout
from kinegen.model.tree.poses import link_poses

#: Below this sine, a sphere's centre is in line with both ends.
_COLLINEAR = 1e-14
_BISECTIONS = 60


class LinkState(NamedTuple):
    """A link's pose in the world, and the Jacobian of its origin, angular first."""

    R: Matrix
    p: Matrix
    J: Matrix

    def point(self, attachment: Attachment) -> Matrix:
        return self.p + self.R @ attachment.placement.xyz


Links = Callable[[str | Ground], LinkState]


def length_and_jacobian(path: TendonPath, links: Links) -> tuple[float, Matrix]:
    """J = Σ uᵀ(J₁ - J₀) over the straight pieces of direction u. A tangent point moves with the
    obstacle, since sliding it along the path changes no length.
    """
    length, J = 0.0, 0 * links(path.segments[0].start.link).J[0]
    for start, obstacle, end, weight in path.segments:
        points = [(links(x.link), links(x.link).point(x)) for x in (start, end)]
        if obstacle and (arc := wrapped_arc(obstacle, points[0][1], points[1][1], links)):
            points[1:1] = [(links(obstacle.frame.link), x) for x in arc[:2]]
            length += weight * arc[2]
        for (a, p0), (b, p1) in zip(points[::2], points[1::2], strict=True):
            distance = math.dist(p0, p1)
            u = weight * (p1 - p0) / (distance or 1)
            length += weight * distance
            J += np.append(np.cross(p1 - b.p, u), u) @ b.J
            J -= np.append(np.cross(p0 - a.p, u), u) @ a.J
    return path.gear * length, path.gear * J


def links_at_neutral(layout: Layout) -> Links:
    poses = link_poses(layout, np.array(layout.neutral))
    jacobians = inertia.link_jacobians(layout, poses)

    def state(link: str | Ground) -> LinkState:
        R, p = poses[link].R, poses[link].p
        if not isinstance(link, str):
            return LinkState(R, p, np.zeros((6, layout.velocity_count)))
        Jr, Jp = np.split(jacobians[link], 2)
        lever = np.cross(R @ layout.links[link].com, Jr, axisb=0, axisc=0)
        return LinkState(R, p, np.vstack([Jr, Jp + lever]))

    return state


def wrapped_arc(
    obstacle: Obstacle, start: Matrix, end: Matrix, links: Links
) -> tuple[Matrix, Matrix, float] | None:
    """Where a segment meets the obstacle, where it leaves it, and its length in between."""
    link, r = links(obstacle.frame.link), obstacle.radius
    R, centre = link.R @ obstacle.frame.placement.rotation, link.point(obstacle.frame)
    if obstacle.kind == "sphere":
        R = R @ _plane_through((start - centre) @ R, (end - centre) @ R)
    (x0, y0, z0), (x1, y1, z1) = (np.array([start, end]) - centre) @ R
    a, b = complex(x0, y0), complex(x1, y1)
    if min(abs(a), abs(b)) <= r:
        return None
    # The angles about the centre: from a to b, and from each to its tangent point.
    winding, tangent_a, tangent_b = cmath.phase(b / a), math.acos(r / abs(a)), math.acos(r / abs(b))
    is_inside = False
    if obstacle.side:
        side = (links(obstacle.side.link).point(obstacle.side) - centre) @ R
        is_inside, via = bool(np.linalg.norm(side) < r), complex(*side[:2]) or 1
        winding = winding if is_inside else cmath.phase(via / a) + cmath.phase(b / via)
    sense, angle = (-1 if winding < 0 else 1), abs(winding) - tangent_a - tangent_b
    if angle >= 0 if is_inside else angle <= 0:
        return None
    if is_inside:
        first = last = _reflection_point(a, b, r)
    else:
        first = cmath.rect(r, cmath.phase(a) + sense * tangent_a)
        last = cmath.rect(r, cmath.phase(b) - sense * tangent_b)
    # Unrolled into a plane the path is straight, so its height is linear in its planar length.
    along = np.cumsum([abs(first - a), r * max(angle, 0), abs(b - last)])
    z = z0 + (z1 - z0) * along / along[2]
    meets, leaves = (centre + R @ (x.real, x.imag, h) for x, h in ((first, z[0]), (last, z[1])))
    return meets, leaves, math.hypot(along[1] - along[0], z[1] - z[0])


def _plane_through(a: Matrix, b: Matrix) -> Matrix:
    """Axes whose x is along a and whose y is towards b. In line, MuJoCo's choice of y is taken."""
    x = a / np.linalg.norm(a) if a.any() else np.eye(3)[0]
    if np.linalg.norm(z := np.cross(x, b)) <= _COLLINEAR * np.linalg.norm(b):
        sizes = np.abs(x)
        largest = np.argmax(sizes) if np.sum(sizes == sizes.max()) == 1 else 0
        z = np.cross(x, 1 - np.eye(3)[largest])
    z = z / np.linalg.norm(z)
    return np.column_stack([x, np.cross(z, x), z])


def _reflection_point(a: complex, b: complex, r: float) -> complex:
    """The x with |x| = r that minimises |x - a| + |x - b|, by bisection on the slope."""
    lower, upper, turn = 0.0, 1.0, cmath.phase(b / a)
    for _ in range(_BISECTIONS):
        x = cmath.rect(r, cmath.phase(a) + turn * (middle := (lower + upper) / 2))
        slope = turn * sum(((x - end) / abs(x - end) / x).imag for end in (a, b))
        lower, upper = (lower, middle) if slope > 0 else (middle, upper)
    return x
