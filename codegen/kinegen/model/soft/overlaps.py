"""Finds the links of a robot whose shapes overlap at the reference position.

The hulls of a URDF's meshes often overlap around a joint, and a step would push them apart. They
cannot be excluded unasked: in many robots the reference position is a true self-collision.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache

import numpy as np

from kinegen.model.items.assembly import Assembly
from kinegen.model.records import Matrix
from kinegen.model.soft.pairs import within_one_mechanism
from kinegen.model.soft.scene import Geom
from kinegen.model.soft.shapes import Shape
from kinegen.model.tree.layout import Layout
from kinegen.model.tree.poses import Isometry, link_poses

#: Shapes are scaled by this about their centres, so that those which only touch do not count.
_SHRINK = 0.99
#: Distances below this fraction of the shapes' radii are zero.
_TOLERANCE = 1e-6
_MAX_ITERATIONS = 50
#: The most pairs of links that the warning names.
_NAMED = 12


def overlap_warnings(assembly: Assembly, layout: Layout) -> Iterator[str]:
    world_T = link_poses(layout, np.array(layout.neutral))
    shapes = {shape.name: shape for shape in assembly.of_type(Shape)}
    placed = cache(lambda name: _Convex(shapes[name].geom, world_T[shapes[name].body]))
    found = dict.fromkeys(
        f'"{a.body}" and "{b.body}"'
        for a, b, _ in within_one_mechanism(assembly, layout)
        if a.kind not in ("plane", "height_field") and _overlap(placed(a.name), placed(b.name))
    )
    if found:
        more = f"; and {len(found) - _NAMED} more pairs" if len(found) > _NAMED else ""
        yield (
            f"at neutral(), the shapes of these links overlap: {'; '.join([*found][:_NAMED])}"
            f"{more}. A step pushes them apart. If two overlap by design, as hulls around a joint "
            "may, add NoContact(link0, link1)."
        )


class _Convex:
    def __init__(self, geom: Geom, world_T_link: Isometry) -> None:
        link_T_shape = Isometry(np.array(geom.placement.rotation), np.array(geom.placement.xyz))
        self.kind, self.radius, self.pose = geom.kind, geom.radius, world_T_link @ link_T_shape
        self._size, self._vertices = np.array(geom.size), np.array(geom.vertices)

    def support(self, direction: Matrix) -> Matrix:
        """Its farthest point along a unit vector."""
        d, size = direction @ self.pose.R, self._size
        end = np.array([0, 0, size[1] * np.sign(d[2])])
        match self.kind:
            case "hull":
                point = self._vertices[np.argmax(self._vertices @ d)]
            case "box":
                point = size * np.sign(d)
            case "ellipsoid":
                point = size**2 * d / np.linalg.norm(size * d)
            case "cylinder":
                point = end + size[0] * d * (1, 1, 0) / (np.hypot(d[0], d[1]) or 1)
            case _:  # A sphere is a capsule without length.
                point = end + size[0] * d
        return np.asarray(self.pose.p + _SHRINK * self.pose.R @ point)


def _overlap(a: _Convex, b: _Convex) -> bool:
    """Whether the Minkowski difference A - B holds the origin, by GJK."""
    from scipy.optimize import nnls

    scale = a.radius + b.radius
    nearest = (a.pose.p - b.pose.p) / scale
    if np.linalg.norm(nearest) > 1:
        return False
    points = [nearest]
    for _ in range(_MAX_ITERATIONS):
        if (distance := np.linalg.norm(nearest)) < _TOLERANCE:
            return True
        points.append((a.support(-nearest / distance) - b.support(nearest / distance)) / scale)
        if points[-1] @ nearest > 0:
            return False
        # The nearest point of their hull is P w / Σw, where w ≥ 0 minimises |P w|² + (Σw - 1)².
        P = np.transpose(points)
        weights = nnls(np.vstack([P, np.ones(len(points))]), [0, 0, 0, 1])[0]
        nearest = P @ weights / weights.sum()
    return False
