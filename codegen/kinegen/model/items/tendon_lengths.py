"""A spatial tendon's length and Jacobian as numbers, for constants and for the reference.

The points of a wrap's plane are complex numbers, with the obstacle's centre at zero.
"""

from __future__ import annotations

import cmath
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kinegen.model.items.tendons import Attachment, Segment, TendonPath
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
    for segment in path.segments:
        start, obstacle, end, weight = segment
        points = [(links(x.link), links(x.link).point(x)) for x in (start, end)]
        if obstacle and (wrap := PlanarWrap(segment, links)).bend > 0:
            *tangent_points, arc = wrap.arc()
            points[1:1] = [(links(obstacle.frame.link), x) for x in tangent_points]
            length += weight * arc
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


class PlanarWrap:
    """A segment and its obstacle, in the plane in which it wraps."""

    def __init__(self, segment: Segment, links: Links) -> None:
        obstacle = segment.obstacle
        assert obstacle
        link, self._r = links(obstacle.frame.link), obstacle.radius
        self._R, self._centre = (
            link.R @ obstacle.frame.placement.rotation,
            link.point(obstacle.frame),
        )

        def local(point: Attachment) -> Matrix:
            return (links(point.link).point(point) - self._centre) @ self._R

        if obstacle.kind == "sphere":
            self._R = self._R @ _plane_through(local(segment.start), local(segment.end))
        start, end = local(segment.start), local(segment.end)
        a, b = self._ends = complex(*start[:2]), complex(*end[:2])
        self._heights = start[2], end[2]
        side = local(obstacle.side) if obstacle.side else None
        #: Whether it must pass through the obstacle.
        self.is_through = side is not None and bool(np.linalg.norm(side) < self._r)
        #: Positive where it touches: the arc's angle, or the angle by which a line would miss.
        self.bend = -math.pi
        if min(abs(a), abs(b)) <= self._r:
            return
        winding = cmath.phase(b / a)
        if side is not None and not self.is_through:
            via = complex(*side[:2]) or 1
            winding = cmath.phase(via / a) + cmath.phase(b / via)
        # The angle about the centre from each end to its tangent point.
        offsets = [math.acos(self._r / abs(x)) for x in (a, b)]
        self.bend = (abs(winding) - sum(offsets)) * (-1 if self.is_through else 1)
        sense = -1 if winding < 0 else 1
        self._tangent_angles = (
            cmath.phase(a) + sense * offsets[0],
            cmath.phase(b) - sense * offsets[1],
        )

    def arc(self) -> tuple[Matrix, Matrix, float]:
        """Where it meets the obstacle, where it leaves it, and its length in between."""
        (a, b), (z0, z1), r = self._ends, self._heights, self._r
        if self.is_through:
            first = last = _reflection_point(a, b, r)
        else:
            first, last = (cmath.rect(r, angle) for angle in self._tangent_angles)
        # Unrolled into a plane the path is straight, so its height is linear in its planar length.
        along = np.cumsum([abs(first - a), 0 if self.is_through else r * self.bend, abs(b - last)])
        z = z0 + (z1 - z0) * along / along[2]
        points = np.array([(first.real, first.imag, z[0]), (last.real, last.imag, z[1])])
        meets, leaves = self._centre + points @ self._R.T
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
