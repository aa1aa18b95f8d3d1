"""The branches of spatial tendons: each kind of wrap, clear of its obstacle and touching it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from kinegen.model.items.assembly import Assembly
from kinegen.model.items.tendon_lengths import PlanarWrap, links_at_neutral
from kinegen.model.items.tendons import Segment, Tendon
from kinegen.reference.markers import Scene
from kinegen.reference.mechanics import Reference
from kinegen.verify.branches import Branch


def of_tendons(reference: Reference) -> Iterator[Branch]:
    """All segments of one kind run the same code, so one of them in a branch is enough."""
    paths = [x.compiled(reference.scope) for x in _tendons(reference.model._assembly)]
    if not (wraps := [x for path in paths for x in path.segments if x.obstacle]):
        return
    neutral, kinds = links_at_neutral(reference.layout), defaultdict(list)
    for segment in wraps:
        assert segment.obstacle
        way = "through" if PlanarWrap(segment, neutral).is_through else "around"
        side = "with" if segment.obstacle.side else "without"
        kinds[f"a tendon {way} a {segment.obstacle.kind} {side} a side"].append(segment)
    for name, segments in kinds.items():
        yield Branch(f"{name}, touching it", partial(_margin, segments, 1))
        yield Branch(f"{name}, clear of it", partial(_margin, segments, -1))


def _margin(segments: list[Segment], sign: int, scene: Scene) -> float:
    return max(sign * PlanarWrap(segment, scene.link_state).bend for segment in segments)


def _tendons(assembly: Assembly) -> list[Tendon]:
    held = (value for item in assembly.items.values() for value in vars(item).values())
    return [*dict.fromkeys(x for x in (*assembly.markers.values(), *held) if isinstance(x, Tendon))]
