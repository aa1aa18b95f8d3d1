"""The contacts of each kind of shape with a plane, by MuJoCo's rules."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import islice, product

import numpy as np

from kinegen.model.records import Matrix
from kinegen.model.soft.hulls import ceiling
from kinegen.model.soft.scene import Geom
from kinegen.reference.rotation import cross
from kinegen.reference.soft.points import Colliders, ContactPoint, Placed, unit
from kinegen.reference.soft.polygons import quadrilateral
from kinegen.reference.soft.solids import solid


def _on_plane(plane: Placed, shape: Placed, margin: float) -> Iterator[ContactPoint]:
    n, along = plane.R[:, 2], shape.R[:, 2] if shape.geom.kind == "capsule" else None
    points = (shape.p + shape.R @ x for x in _LOWEST[shape.geom.kind](shape.geom, -n @ shape.R))
    heights = ((float((x - plane.p) @ n), x) for x in points)
    return islice((ContactPoint(h, x - h / 2 * n, n, along) for h, x in heights if h < margin), 4)


# The points of a shape that may touch a plane, given the direction towards it, in its own frame.


def _of_sphere(geom: Geom, down: Matrix) -> Iterator[Matrix]:
    yield geom.size[0] * down


def _of_capsule(geom: Geom, down: Matrix) -> Iterator[Matrix]:
    for end in geom.size[1], -geom.size[1]:
        yield geom.size[0] * down + (0, 0, end)


def _of_ellipsoid(geom: Geom, down: Matrix) -> Iterator[Matrix]:
    yield np.square(geom.size) * down / np.linalg.norm(geom.size * down)


def _of_cylinder(geom: Geom, down: Matrix) -> Iterator[Matrix]:
    """Each rim's lowest point, and two more of the lower rim that make an equilateral triangle."""
    rim = geom.size[0] * unit(down * (1, 1, 0), np.eye(3)[0])
    cap = np.array([0, 0, geom.size[1] if down[2] >= 0 else -geom.size[1]])
    sideways = np.sqrt(3) / 2 * cross(rim, np.sign(cap))
    yield from (rim + cap, rim - cap, cap - rim / 2 + sideways, cap - rim / 2 - sideways)


def _of_box(geom: Geom, down: Matrix) -> Iterator[Matrix]:
    corners = (np.multiply(signs[::-1], geom.size) for signs in product((-1, 1), repeat=3))
    return (corner for corner in corners if corner @ down >= 0)


def _of_hull(geom: Geom, down: Matrix) -> Iterator[Matrix]:
    """The deepest vertex, and other low corners of its face whose normal points most down."""
    vertices = solid(geom).vertices
    deepest = int(np.argmax(vertices @ down))
    yield vertices[deepest]
    if faces := solid(geom).faces_at[deepest]:
        lowest = max(faces, key=lambda face: float(down @ face.normal))
        corners = vertices[np.roll(lowest.corners, -lowest.corners.index(deepest))]
        others = corners[quadrilateral(list(corners), anchors=1)[1:]]
        yield from (x for x in others if -x @ down <= ceiling(geom))


_LOWEST: dict[str, Callable[[Geom, Matrix], Iterator[Matrix]]] = {
    "sphere": _of_sphere,
    "capsule": _of_capsule,
    "ellipsoid": _of_ellipsoid,
    "cylinder": _of_cylinder,
    "box": _of_box,
    "hull": _of_hull,
}

COLLIDERS: Colliders = {("plane", kind): _on_plane for kind in _LOWEST}
