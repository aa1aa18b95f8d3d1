"""The contacts of a scene's pairs of shapes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from kinegen.model.records import Ground
from kinegen.model.soft.scene import ContactPair
from kinegen.reference.frames import MovingFrame
from kinegen.reference.soft import boxes, convex, height_fields, planes, round_shapes
from kinegen.reference.soft.points import ContactPoint, Placed
from kinegen.reference.soft.solids import solid

#: A closed form takes the place of the general routine for convex shapes.
_COLLIDERS = (
    convex.COLLIDERS  # One entry to a line.
    | height_fields.COLLIDERS
    | planes.COLLIDERS
    | round_shapes.COLLIDERS
    | boxes.COLLIDERS
)
_WITHOUT_MULTICCD = _COLLIDERS | {
    kinds: convex.one_contact for kinds, f in _COLLIDERS.items() if f is convex.contacts
}
_WITHOUT_MULTICCD |= height_fields.WITHOUT_MULTICCD


class PairContacts(NamedTuple):
    pair: ContactPair
    first: Placed
    second: Placed
    points: list[ContactPoint]


def contacts(pair: ContactPair, frames: Mapping[str | Ground, MovingFrame]) -> list[ContactPoint]:
    """The contacts within the pair's margin and gap."""
    return [point for found in touching([pair], frames) for point in found.points]


def touching(
    pairs: Iterable[ContactPair], frames: Mapping[str | Ground, MovingFrame]
) -> Iterator[PairContacts]:
    """The pairs that have contacts within their margin and gap."""
    for pair, a, b in placed(pairs, frames):
        reach = pair.margin + pair.gap
        is_near = sphere_distance(a, b) < reach and box_distance(a, b) < reach
        if is_near and (points := collide(a, b, reach, pair.multiccd)):
            yield PairContacts(pair, a, b, points)


def placed(
    pairs: Iterable[ContactPair], frames: Mapping[str | Ground, MovingFrame]
) -> Iterator[tuple[ContactPair, Placed, Placed]]:
    shapes: dict[int, Placed] = {}
    for pair in pairs:
        for geom in pair.first, pair.second:
            if id(geom) not in shapes:
                shapes[id(geom)] = Placed.of(geom, frames)
        yield pair, shapes[id(pair.first)], shapes[id(pair.second)]


def collide(a: Placed, b: Placed, margin: float, multiccd: bool = True) -> list[ContactPoint]:
    found = (_COLLIDERS if multiccd else _WITHOUT_MULTICCD)[a.geom.kind, b.geom.kind](a, b, margin)
    return [contact for contact in found if contact.distance < margin]


def is_iterated(pair: ContactPair) -> bool:
    """Whether its contacts have no closed form."""
    collider = _COLLIDERS[pair.first.kind, pair.second.kind]
    return collider is convex.contacts or pair.first.kind == "height_field"


def sphere_distance(a: Placed, b: Placed) -> float:
    """A lower bound on the distance, from bounding spheres."""
    if a.geom.kind == "plane":
        return float((b.p - a.p) @ a.R[:, 2]) - solid(b.geom).reach
    return math.dist(a.p.tolist(), b.p.tolist()) - solid(a.geom).reach - solid(b.geom).reach


def box_distance(a: Placed, b: Placed) -> float:
    """A lower bound on the distance, along the axes of bounding boxes."""
    (centre_b, half_b), turn = solid(b.geom).box, a.R.T @ b.R
    offset = (b.p - a.p) @ a.R + turn @ centre_b
    if a.geom.kind == "plane":
        return float(offset[2] - np.abs(turn[2]) @ half_b)
    centre_a, half_a = solid(a.geom).box
    along_a = np.abs(offset - centre_a) - half_a - np.abs(turn) @ half_b
    along_b = np.abs((offset - centre_a) @ turn) - half_b - half_a @ np.abs(turn)
    return float(max(along_a.max(), along_b.max()))
