"""Groups the pairs of shapes into bundles, of which one test of bounding volumes culls each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from kinegen.derive.distances.placed import Kinds, routine_kinds
from kinegen.model.soft.scene import ShapeKind


class Member(NamedTuple):
    """What decides a shape's bundles."""

    shape: int
    kind: ShapeKind
    outer_radius: float
    #: Its body, if that moves and the shape is constant in it. Only such shapes share a sphere,
    #: since obstacles may be far from one another.
    carrier: int | None


class Bundle(NamedTuple):
    """Pairs for one routine: of some shapes in a sphere, with one shape or some spheres."""

    kinds: Kinds
    #: The ids of the shapes on either side.
    enclosed: frozenset[int]
    others: frozenset[int]
    #: What bounds the others: a "plane", a "sphere" or a "box".
    volume: ShapeKind
    pairs: list[int]


def bundles(pairs: Sequence[tuple[Member, Member]]) -> list[Bundle]:
    """Sorted by their `volume`, and then by their `others`."""
    sides = [sorted(pair, key=_need_of_box) for pair in pairs]
    groups: dict[object, list[int]] = defaultdict(list)
    for number, ((first, second), (small, large)) in enumerate(zip(pairs, sides, strict=True)):
        others = _group(large) if large.kind == "sphere" else large
        groups[routine_kinds(first.kind, second.kind), _group(small), others].append(number)
    found = []
    for numbers in groups.values():
        (first, second), kind = pairs[numbers[0]], sides[numbers[0]][1].kind
        enclosed, outer = (frozenset(sides[n][k].shape for n in numbers) for k in (0, 1))
        volume: ShapeKind = kind if kind in ("plane", "sphere") else "box"
        kinds = routine_kinds(first.kind, second.kind)
        found.append(Bundle(kinds, enclosed, outer, volume, numbers))
    return sorted(found, key=lambda bundle: (bundle.volume, sorted(bundle.others)))


def _need_of_box(shape: Member) -> tuple[int, float]:
    """A sphere bounds a small shape well enough, and a table or a wall badly."""
    if shape.kind == "sphere":  # Those of one body stay on one side.
        return 0, shape.carrier or 0
    return 2 if shape.kind in ("plane", "height_field") else 1, shape.outer_radius


def _group(shape: Member) -> Member | int:
    return shape if shape.carrier is None else shape.carrier
