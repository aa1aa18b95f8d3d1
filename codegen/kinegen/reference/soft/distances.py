"""The signed distances of a scene's pairs of shapes, and their gradients."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from kinegen.model.records import Matrix, Placement
from kinegen.model.soft.scene import Geom
from kinegen.reference.mechanics import Reference
from kinegen.reference.soft.collision import box_distance, sphere_distance
from kinegen.reference.soft.points import ContactPoint, Placed
from kinegen.reference.soft.separation import nearest
from kinegen.reference.soft.solids import solid


def signed_distance(a: Placed, b: Placed, limit: float = np.inf) -> ContactPoint | None:
    """None unless it is below the limit. For a height field it is the least of its prisms'."""
    if a.geom.kind == "plane":
        n, own = a.R[:, 2], solid(b.geom)
        lowest = b.p + b.R @ own.support(-n @ b.R)[1] - own.radius * n
        height = float(n @ (lowest - a.p))
        return ContactPoint(height, lowest - height / 2 * n, n) if height < limit else None
    if not a.geom.heights:
        return nearest(a, b, limit)
    found = None
    for bound, prism in _prisms(a, b):
        if bound >= limit:
            break
        if contact := nearest(prism, b, limit):
            found, limit = contact, contact.distance
    return found


def _prisms(field: Placed, shape: Placed) -> Iterator[tuple[float, Placed]]:
    """Each with a lower bound of its distance, in the order of those."""
    assert field.geom.heights
    z, (half_x, half_y, base) = field.geom.heights.array, field.geom.size
    x, y = np.linspace(-half_x, half_x, z.shape[1]), np.linspace(-half_y, half_y, z.shape[0])
    nodes = np.dstack([*np.meshgrid(x, y), z])
    start, along_x, along_y, end = (
        nodes[i : len(y) - 1 + i, j : len(x) - 1 + j].reshape(-1, 3)
        for i, j in product((0, 1), repeat=2)
    )
    tops = np.concatenate([np.stack([start, middle, end], 1) for middle in (along_x, along_y)])
    corners = np.concatenate([tops, tops * (1, 1, 0) - (0, 0, base)], axis=1)
    own, axes = solid(shape.geom), field.R.T @ shape.R
    centre = (shape.p - field.p) @ field.R
    lower, upper = (centre + np.sum(axes * own.support(s * axes)[1], axis=1) for s in (-1, 1))
    gaps = np.maximum(corners.min(axis=1) - upper, lower - corners.max(axis=1))
    bounds = np.linalg.norm(gaps.clip(0), axis=1) + gaps.max(axis=1).clip(max=0) - own.radius
    for k in np.argsort(bounds):
        middle = corners[k].mean(axis=0)
        vertices = tuple(map(tuple, (corners[k] - middle).tolist()))
        geom = Geom("prism", field.geom.link, "hull", Placement(), vertices=vertices)
        yield bounds[k], Placed(geom, field.R, field.p + field.R @ middle)


class PlacedPair(NamedTuple):
    #: The shapes' ids.
    ids: tuple[int, int]
    first: Placed
    second: Placed

    @property
    def bound(self) -> float:
        return max(sphere_distance(self.first, self.second), box_distance(self.first, self.second))

    def within(self, limit: float) -> ContactPoint | None:
        return signed_distance(self.first, self.second, limit) if self.bound < limit else None


def placed_pairs(reference: Reference, q: Matrix) -> list[PlacedPair]:
    assert reference.soft
    pairs = reference.soft.query_pairs
    geoms = {geom.name: geom for pair in pairs for geom in (pair.first, pair.second)}
    frames = reference.frames(q)
    shapes = {name: Placed.of(geom, frames) for name, geom in geoms.items()}
    ids = {name: i for i, name in enumerate(geoms)}
    names = ((pair.first.name, pair.second.name) for pair in pairs)
    return [PlacedPair((ids[a], ids[b]), shapes[a], shapes[b]) for a, b in names]


def nearest_pairs(pairs: list[PlacedPair], count: int) -> list[tuple[PlacedPair, ContactPoint]]:
    """The nearest few, in the order of their distances."""
    found: list[tuple[PlacedPair, ContactPoint]] = []
    for pair in sorted(pairs, key=lambda pair: pair.bound):
        if contact := pair.within(found[-1][1].distance if len(found) == count else np.inf):
            found = sorted([*found, (pair, contact)], key=lambda x: x[1].distance)[:count]
    return found


def gradient(reference: Reference, q: Matrix, pair: PlacedPair, contact: ContactPoint) -> Matrix:
    """The rate at which the two links part along the normal, at the contact."""
    links = (reference.frames(q)[shape.geom.link] for shape in (pair.first, pair.second))
    J_a, J_b = (link.carrying((contact.point - link.p) @ link.R).Jv for link in links)
    return np.asarray(contact.normal @ (J_b - J_a))


def _results(
    reference: Reference, q: Matrix, pair: PlacedPair, contact: ContactPoint
) -> tuple[Matrix, ...]:
    points = contact.point + np.outer((-0.5, 0.5), contact.distance * contact.normal)
    slopes = gradient(reference, q, pair, contact)
    return np.array(contact.distance), slopes, np.array(pair.ids, dtype=float), points


def collides(reference: Reference, q: Matrix, margin: Matrix) -> Matrix:
    return np.array(float(any(x.within(margin.item()) for x in placed_pairs(reference, q))))


def distance(reference: Reference, q: Matrix) -> tuple[Matrix, ...]:
    return _results(reference, q, *nearest_pairs(placed_pairs(reference, q), 1)[0])


def distances(reference: Reference, q: Matrix, within: Matrix) -> tuple[Matrix, ...]:
    rows = [
        _results(reference, q, pair, contact)
        if (contact := pair.within(within.item()))
        else (within.item(), np.zeros(reference.dof), pair.ids, np.zeros((2, 3)))
        for pair in placed_pairs(reference, q)
    ]
    return tuple(np.array(column, dtype=float) for column in zip(*rows, strict=True))
