"""The contacts of a convex shape with a height field, which is a union of triangular prisms."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from kinegen.model.records import Matrix
from kinegen.model.soft.scene import Face, Geom
from kinegen.reference.rotation import cross
from kinegen.reference.soft.convex import patch
from kinegen.reference.soft.points import Colliders, ContactPoint, Placed
from kinegen.reference.soft.separation import nearest
from kinegen.reference.soft.solids import solid

#: More contacts are thinned to the first number: at the end, and whenever there are the second.
_MOST_CONTACTS, _CAPACITY = 50, 512
#: Normals are parallel above this cosine, and a sine below `_LEVEL` is zero.
_PARALLEL, _LEVEL = 0.99999, 1e-5
#: A point within this fraction of the shape's radius from a face is on it.
_ON_FACE = 2e-4
#: A hit moves to a cap only if the shape is at most this many times as deep behind it.
_DEPTH_RATIO = 7
#: The tangent of the angle by which the direction of a chord's far end is tilted.
_CHORD_TILT = 0.25
#: Duplicates are within this fraction of the shape's radius, and their normals within this cosine.
_SAME_POINT, _SAME_NORMAL = 1e-3, 0.99
#: Lengths that differ by less than this fraction of the shape's radius are equal.
_EQUAL = 1e-10
#: The two triangles of a cell, counterclockwise from MuJoCo's first corner, as offsets of nodes.
_TRIANGLES = np.array([[(0, 0), (1, 1), (0, 1)], [(1, 0), (1, 1), (0, 0)]])


class _Field:
    """Everything is in the field's frame. A node is a column and a row of its grid."""

    def __init__(self, geom: Geom, tolerance: float) -> None:
        assert geom.heights
        self.tolerance = tolerance
        self.geom, self.z = geom, geom.heights.array.T
        self.half, self.base = np.array(geom.size[:2]), geom.size[2]
        self.cells = np.array(self.z.shape) - 1
        self.spacing = 2 * self.half / self.cells

    def corners(self, nodes: Matrix) -> Matrix:
        columns, rows = nodes.astype(int).T
        return np.column_stack([nodes * self.spacing - self.half, self.z[columns, rows]])

    def under(self, lower: Matrix, upper: Matrix) -> Iterator[_Prism]:
        """The prisms that reach into a box, row by row."""
        first = np.maximum(np.floor((lower[:2] + self.half) / self.spacing), 0).astype(int)
        stop = np.minimum(np.ceil((upper[:2] + self.half) / self.spacing), self.cells).astype(int)
        for row, column in product(range(first[1], stop[1]), range(first[0], stop[0])):
            for nodes in _TRIANGLES + np.array([column, row]):
                if self.corners(nodes)[:, 2].max() >= lower[2]:
                    yield _Prism(self, nodes)


class _Cap(NamedTuple):
    """A prism's top or bottom face."""

    normal: Matrix
    centroid: Matrix

    def height(self, point: Matrix) -> float:
        """The signed distance from its plane."""
        return float((point - self.centroid) @ self.normal)


class _Prism:
    """Its wall k is below the edge from corner k to the next."""

    def __init__(self, field: _Field, nodes: Matrix) -> None:
        self.field, self.nodes, self.top = field, nodes, field.corners(nodes)
        self.edges = [_unit(self.top[k - 2] - self.top[k]) for k in range(3)]
        self.normal = _unit(cross(self.edges[0], self.edges[1]))
        self.walls = [_unit(np.array([edge[1], -edge[0], 0])) for edge in self.edges]
        x, y, _ = centroid = self.top.mean(axis=0)
        self.upper_cap = _Cap(self.normal, centroid)
        self.lower_cap = _Cap(np.array([0.0, 0, -1]), np.array([x, y, -field.base]))

    def placed(self) -> Placed:
        corners = np.vstack([self.top, self.top * (1, 1, 0) - (0, 0, self.field.base)])
        centre, geom = corners.mean(axis=0), self.field.geom
        faces = [Face(tuple(self.normal), (0, 1, 2)), Face((0, 0, -1), (5, 4, 3))]
        for k, wall in enumerate(self.walls):
            faces.append(Face(tuple(wall), (k, k + 3, (k + 1) % 3 + 3, (k + 1) % 3)))
        name, vertices = f"{geom.name} {self.nodes.tolist()}", tuple(map(tuple, corners - centre))
        hull = Geom(name, geom.link, "hull", geom.placement, vertices=vertices, faces=tuple(faces))
        return Placed(hull, np.eye(3), centre)

    def slope(self, direction: Matrix) -> float:
        return float(-direction @ self.normal / self.normal[2])

    def outside(self, point: Matrix) -> Matrix:
        """The signed distance from the plane of each wall."""
        return np.asarray(np.sum((point - self.top) * self.walls, axis=1))

    def neighbour(self, wall: int) -> _Prism | None:
        start, end, opposite = np.roll(self.nodes, -wall, axis=0)
        apex = start + end - opposite
        is_inside = (apex >= 0).all() and (apex <= self.field.cells).all()
        return _Prism(self.field, np.array([end, start, apex])) if is_inside else None

    def on_cap(self, cap: _Cap, point: Matrix) -> ContactPoint | None:
        """The contact of one of the shape's points with a cap, if it projects into that."""
        height, n = cap.height(point), cap.normal
        is_inside = self.outside(point - height * n).max() <= self.field.tolerance
        return ContactPoint(height, point - height / 2 * n, n) if is_inside else None

    def is_on_bottom(self, hit: ContactPoint) -> bool:
        """Whether its witness is on the bottom face and its normal points down."""
        below = self.lower_cap.height(hit.point - hit.distance / 2 * hit.normal)
        return bool(hit.normal[2] < -_LEVEL and below >= -self.field.tolerance)

    def seams(self, hit: ContactPoint) -> set[str]:
        """The kinds of the walls that a hit touches and leans over, unless it is on a face."""
        n, kinds = hit.normal, set()
        witness = hit.point - hit.distance / 2 * n
        if max(n @ self.normal, -n[2]) > _PARALLEL:
            return set()
        is_on_top = self.upper_cap.height(witness) >= -self.field.tolerance
        for k in np.flatnonzero(self.outside(witness) >= -self.field.tolerance):
            other, edge = self.neighbour(int(k)), self.edges[k]
            if not other and n @ self.walls[k] > _PARALLEL:
                return set()
            outward = cross(edge, self.normal) if is_on_top else self.walls[k]
            if n @ outward <= _LEVEL:
                continue
            if not other:
                kinds.add("rim")
            elif not is_on_top:
                kinds.add("flat" if self.is_on_bottom(hit) else "inner")
            elif other.slope(self.walls[k]) > self.slope(self.walls[k]) - _LEVEL:
                kinds.add("flat" if other.normal @ self.normal > _PARALLEL else "inner")
            elif n @ cross(edge, other.normal) > _LEVEL:  # Beyond the normal cone of a ridge.
                kinds.add("inner")
        return kinds


def contacts(a: Placed, b: Placed, margin: float, *, multiccd: bool = True) -> list[ContactPoint]:
    shape, radius = Placed(b.geom, a.R.T @ b.R, (b.p - a.p) @ a.R), b.geom.radius
    field = _Field(a.geom, _ON_FACE * radius)
    lower, upper = (np.diag(_support(shape, sign * np.eye(3))) for sign in (-1, 1))
    # How far the shape must move to leave through a side.
    way_out = min(*(field.half - lower[:2]), *(field.half + upper[:2]))
    found: list[ContactPoint] = []
    hits = []
    for prism in field.under(lower - margin, upper + margin):
        is_near = prism.upper_cap.height(_support(shape, -prism.normal)) < margin
        if is_near and (hit := nearest(prism.placed(), shape, margin)):
            hits.append(hit)
            if contact := _on_surface(prism, shape, hit, margin, way_out):
                corners = patch(prism.placed(), shape, contact, margin) if multiccd else []
                for point in corners or [contact]:
                    found = _spread(found, radius) if len(found) == _CAPACITY else found
                    _merge(found, point, radius)
    if hits and not found:
        found = [hits[_first_greatest(-np.array([hit.distance for hit in hits]), radius)]]
    return [
        ContactPoint(contact.distance, a.p + a.R @ contact.point, a.R @ contact.normal)
        for contact in _spread(found, radius)
    ]


def _on_surface(
    prism: _Prism, shape: Placed, hit: ContactPoint, margin: float, way_out: float
) -> ContactPoint | None:
    """A hit on an inner wall or seam is moved to a cap, or dropped."""
    if (seams := prism.seams(hit)) <= {"rim"}:
        return hit
    cap = _cap_of(prism, shape, hit)
    n, deepest = cap.normal, _support(shape, -cap.normal)
    depth = -cap.height(deepest)
    if depth > way_out:
        return None
    moved = prism.on_cap(cap, deepest)
    limit = _DEPTH_RATIO * (margin - hit.distance) + prism.field.tolerance
    # The witness is on the shape, and turns with the normal about half the margin.
    witness = hit.point + (hit.distance - margin) / 2 * hit.normal + margin / 2 * n
    is_facing = (witness - shape.p) @ n <= prism.field.tolerance
    is_shallow = is_facing and depth <= min(limit, 2 * shape.geom.radius)
    if not moved and is_shallow and seams == {"inner"}:
        moved = prism.on_cap(cap, witness) or _over_centroid(prism, cap, shape, margin)
    return moved if moved and moved.distance < margin else None


def _cap_of(prism: _Prism, shape: Placed, hit: ContactPoint) -> _Cap:
    """The cap that a hit is on, or for a hit on a wall the one that the shape penetrates less."""
    if prism.is_on_bottom(hit):
        return prism.lower_cap
    if hit.normal[2] > _LEVEL:
        return prism.upper_cap
    caps = prism.upper_cap, prism.lower_cap
    return max(caps, key=lambda cap: cap.height(_support(shape, -cap.normal)))


def _over_centroid(prism: _Prism, cap: _Cap, shape: Placed, margin: float) -> ContactPoint | None:
    """At the height of a chord from the shape's deepest point to one beyond the cap's centroid."""
    (n, centroid), deepest = cap, _support(shape, -cap.normal)
    along = _unit(centroid - deepest + cap.height(deepest) * n)
    direction = _unit(_CHORD_TILT * along - n)
    chord = _support(shape, direction) + margin / 2 * (direction + n) - deepest
    if chord @ along < (centroid - deepest) @ along:
        return None
    height = cap.height(deepest + chord * ((centroid - deepest) @ along) / (chord @ along))
    return prism.on_cap(cap, centroid + height * n)


def _merge(found: list[ContactPoint], new: ContactPoint, radius: float) -> None:
    """Of two duplicates the deeper stays, in the place of the first."""
    for k, old in enumerate(found):
        is_near = np.linalg.norm(old.point - new.point) < _SAME_POINT * radius
        if is_near and old.normal @ new.normal > _SAME_NORMAL:
            found[k] = new if new.distance < old.distance - _EQUAL * radius else old
            return
    found.append(new)


def _spread(found: list[ContactPoint], radius: float) -> list[ContactPoint]:
    """Farthest-point sampling, from the deepest."""
    if len(found) <= _MOST_CONTACTS:
        return found
    points = np.array([contact.point for contact in found])
    chosen = [_first_greatest(-np.array([contact.distance for contact in found]), radius)]
    while len(chosen) < _MOST_CONTACTS:
        gaps = np.linalg.norm(points[:, None] - points[chosen], axis=2).min(axis=1)
        chosen.append(_first_greatest(gaps, radius))
    return [found[k] for k in sorted(chosen)]


def _first_greatest(lengths: Matrix, radius: float) -> int:
    return int(np.argmax(lengths >= lengths.max() - _EQUAL * radius))


def _support(shape: Placed, directions: Matrix) -> Matrix:
    own = solid(shape.geom)
    return shape.p + own.support(directions @ shape.R)[1] @ shape.R.T + own.radius * directions


def _unit(vector: Matrix) -> Matrix:
    return vector / float(np.linalg.norm(vector))


_KINDS = "sphere", "capsule", "ellipsoid", "cylinder", "box", "hull"
COLLIDERS: Colliders = {("height_field", kind): contacts for kind in _KINDS}
WITHOUT_MULTICCD: Colliders = dict.fromkeys(COLLIDERS, partial(contacts, multiccd=False))
