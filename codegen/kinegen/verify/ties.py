"""States in which a right kernel may find other contacts than the reference."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from kinegen.model.soft.scene import ContactPair
from kinegen.reference import rotation
from kinegen.reference.soft.collision import collide, is_iterated, placed
from kinegen.reference.soft.points import ContactPoint, Placed
from kinegen.reference.soft.solids import solid
from kinegen.verify.features import ball_radius, over_field, thickness
from kinegen.verify.shape_branches import branches
from kinegen.verify.states import State

#: An overlap is deep from this fraction of the thinner shape's half size.
_DEEP = 0.6
#: A pose is nudged by this many round-offs of its coordinates, and by at least the second number.
_ROUND_OFFS, _LEAST_NUDGE = 10, 1e-8
#: Contacts jump if they move by this many times the nudge.
JUMP = 300
_TWISTS = np.random.default_rng(0).normal(size=(3, 6))


class Judge(NamedTuple):
    """For the kernels of one subject."""

    round_off: float
    #: The contact pool holds at least this many.
    max_contacts: int

    def overflows(self, state: State) -> bool:
        return sum(len(found.points) for found in state.touching) > self.max_contacts

    def doubt(self, state: State) -> str:
        """Why the contacts of this state are not well defined. It is empty if they are."""
        if deep := deep_pairs(state):
            return f"{_names(deep[0])} are deep in each other"
        return _tie(state, self.round_off)

    def is_clear(self, state: State) -> bool:
        return not self.doubt(state) and not self.overflows(state)


def deep_pairs(state: State) -> list[ContactPair]:
    """Those so deep in each other that a bounded search may miss their least overlap."""

    def is_deep(a: Placed, b: Placed, distance: float) -> bool:
        size = thickness(b.geom) if solid(a.geom).radius else thickness(a.geom, b.geom)
        return -distance - ball_radius(a.geom, b.geom) > _DEEP * size

    # A shape in a field has many contacts, which are slow to find.
    pairs = state.reference.soft.pairs if state.reference.soft else ()
    on_fields = placed((pair for pair in pairs if pair.first.heights), state.scene.links)
    return [
        pair
        for pair, a, b in on_fields
        if is_deep(a, b, over_field(a, b).distance) and _is_within(a, b)
    ] or [
        pair
        for pair, a, b, points in state.touching
        if is_iterated(pair) and is_deep(a, b, min(x.distance for x in points))
    ]


def _is_within(field: Placed, shape: Placed) -> bool:
    """Whether its centre is within the field's walls, and above its bottom."""
    x, y, z = (shape.p - field.p) @ field.R
    return bool(np.all([abs(x), abs(y), -z] < np.array(field.geom.size)))


def _tie(state: State, round_off: float) -> str:
    """Names two shapes whose contacts jump within round-off of this state.

    Routines that have listed branches are exempt, since some of those are exact alignments.
    """
    for pair, a, b, own in state.touching:
        if branches(pair):
            continue
        size, extent = thickness(a.geom, b.geom), solid(b.geom).reach + np.abs([a.p, b.p]).max()
        nudge = max(_ROUND_OFFS * round_off * extent, _LEAST_NUDGE * size)
        reach = pair.margin + pair.gap
        for moved in nudged(b, nudge):
            others = collide(a, moved, reach, pair.multiccd)
            if _change(own, others, pair.margin, size) > JUMP * nudge:
                return f"round-off decides the contacts of {_names(pair)}"
    return ""


def nudged(shape: Placed, nudge: float) -> Iterator[Placed]:
    for twist in nudge * np.vstack([_TWISTS, -_TWISTS]):
        turn = rotation.from_vector(twist[:3] / solid(shape.geom).reach)
        yield shape._replace(R=turn @ shape.R, p=shape.p + twist[3:])


def _change(
    before: Sequence[ContactPoint], after: Sequence[ContactPoint], margin: float, size: float
) -> float:
    """The Hausdorff distance of two sets of contacts, as a length."""
    if len(before) != len(after):
        return np.inf
    old, new = (
        np.array([[size * (x.distance < margin), *x.point, *size * x.axes.ravel()] for x in points])
        for points in (before, after)
    )
    distances = np.abs(old[:, None] - new).max(axis=-1)
    return float(max(distances.min(axis=0).max(), distances.min(axis=1).max()))


def _names(pair: ContactPair) -> str:
    return f'"{pair.first.name}" and "{pair.second.name}"'
