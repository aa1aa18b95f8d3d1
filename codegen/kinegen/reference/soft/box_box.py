"""The contacts of two boxes, by MuJoCo's rules, from their corners in the world."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product

import numpy as np

from kinegen.model.records import Matrix
from kinegen.reference.rotation import cross
from kinegen.reference.soft.points import ContactPoint, Placed
from kinegen.reference.soft.polygons import inside_half_space

#: The relative size of round-off.
ROUND_OFF = 32 * float(np.finfo(float).eps)
_SIGNS = np.array(list(product((1, -1), repeat=3)))


def contacts(a: Placed, b: Placed, margin: float) -> Iterator[ContactPoint]:
    """Along the axis of greatest separation. A face's normal wins over edges that are close."""
    corners_a, corners_b = (x.p + (_SIGNS * x.geom.size) @ x.R.T for x in (a, b))

    def separation(n: Matrix) -> float:
        return float((corners_b @ n).min() - (corners_a @ n).max())

    def towards_b(n: Matrix) -> Matrix:
        return n / np.linalg.norm(n) * (-1 if n @ (b.p - a.p) < 0 else 1)

    normals = [towards_b(n) for n in (*a.R.T, *b.R.T)]
    face = int(np.argmax([separation(n) for n in normals]))
    best = of_face = separation(normals[face])
    n, edges = normals[face], None
    for i, j in product(range(3), repeat=2):
        if np.linalg.norm(across := cross(a.R[:, i], b.R[:, j])) > 1e-8:
            value = separation(towards_b(across))
            if value - 1e-6 * abs(value) > best:
                best, n, edges = value, towards_b(across), (i, j)
    if best >= margin:
        return
    slack = 0.05 * abs(of_face) + ROUND_OFF * sum((*a.geom.size, *b.geom.size))
    if edges and (abs(n @ normals[face]) <= 0.99 or best > of_face + slack):
        start, end = _nearest(*_edge(a, edges[0], n), *_edge(b, edges[1], -n))
        yield ContactPoint(best, (start + end) / 2, n)
    elif face < 3:
        yield from _on_face(a, face, normals[face], b)
    else:
        yield from (x._replace(normal=-x.normal) for x in _on_face(b, face - 3, -normals[face], a))


def _edge(box: Placed, axis: int, direction: Matrix) -> tuple[Matrix, Matrix]:
    """The centre and the half vector of the edge along an axis that is furthest in a direction."""
    corner = np.copysign(box.geom.size, direction @ box.R)
    half = box.R[:, axis] * corner[axis]
    return box.p + box.R @ corner - half, half


def _nearest(p: Matrix, u: Matrix, q: Matrix, v: Matrix) -> tuple[Matrix, Matrix]:
    """The nearest points of the segments p ± u and q ± v."""
    s = np.linalg.lstsq(np.column_stack([u, -v]), q - p, rcond=None)[0][0]
    end = q + v * np.clip((p + u * np.clip(s, -1, 1) - q) @ v / (v @ v), -1, 1)
    return p + u * np.clip((end - p) @ u / (u @ u), -1, 1), end


def _on_face(box: Placed, axis: int, n: Matrix, other: Placed) -> Iterator[ContactPoint]:
    """The vertices of the other box's most opposed face, clipped to the face with the normal n."""
    opposed = int(np.argmax(np.abs(n @ other.R)))
    sign = -np.sign(n @ other.R[:, opposed])
    signs = np.roll([(sign, 1, 1), (sign, -1, 1), (sign, -1, -1), (sign, 1, -1)], opposed, axis=1)
    polygon = list(other.p - box.p + (signs * other.geom.size) @ other.R.T)
    size = box.geom.size
    scale = min(sum(size) - size[axis], sum(other.geom.size) - other.geom.size[opposed])
    for k, side in product({0, 1, 2} - {axis}, (1, -1)):
        outward = side * box.R[:, k]
        polygon = inside_half_space(polygon, outward * (size[k] + ROUND_OFF * scale), -outward)
    for x, following in zip(polygon, polygon[1:] + polygon[:1], strict=True):
        if np.linalg.norm(cross(following - x, n)) > 1e-7 * scale:
            height = float(x @ n) - size[axis]
            yield ContactPoint(height, box.p + x - height / 2 * n, n)
