"""Selects the pairs of shapes that may collide, by MuJoCo's filters."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple, get_args

from kinegen.model.items.assembly import Assembly
from kinegen.model.records import GROUND, Ground
from kinegen.model.soft.model_items import step_options
from kinegen.model.soft.scene import ShapeKind
from kinegen.model.soft.shapes import NoContact, Shape, ShapePair
from kinegen.model.tree.layout import Layout
from kinegen_runtime import ModelError
from kinegen_runtime.errors import listing

MAX_PAIRS = 10_000
MAX_SHAPES = 2000

_RANKS = {kind: rank for rank, kind in enumerate(get_args(ShapeKind))}


class Candidate(NamedTuple):
    """Two shapes in the order of their kinds, and the item that pairs them, if one does."""

    first: Shape
    second: Shape
    given: ShapePair | None

    def __str__(self) -> str:
        return " with ".join(f'{shape.kind} "{shape.name}"' for shape in (self.first, self.second))


def select(assembly: Assembly, layout: Layout) -> list[Candidate]:
    if not assembly.of_type(Shape):
        return []
    pairs = []
    for first, second, given in _candidates(assembly, _Bodies(layout, assembly)):
        if _RANKS[first.kind] > _RANKS[second.kind]:
            first, second = second, first
        pairs.append(Candidate(first, second, given))
        if len(pairs) > MAX_PAIRS:
            raise ModelError(
                f"more pairs of shapes may touch than the limit of {MAX_PAIRS}. Filter them with "
                "contype and conaffinity, or with <exclude> (NoContact)"
            )
    return pairs


def _candidates(assembly: Assembly, bodies: _Bodies) -> Iterator[Candidate]:
    shapes = {str(shape.name): shape for shape in assembly.of_type(Shape)}
    if len(shapes) > MAX_SHAPES:
        raise ModelError(f"the model has {len(shapes)} shapes and the limit is {MAX_SHAPES}")
    if moving := [n for n, s in shapes.items() if s.kind == "plane" and bodies.moves(s.body)]:
        raise ModelError(f"the plane {listing(moving)} must be on something that does not move")
    paired = set()
    for pair in assembly.of_type(ShapePair):
        first, second = shapes[pair.shape0], shapes[pair.shape1]
        paired.add(frozenset((first.name, second.name)))
        if bodies.can_move_apart(first.body, second.body):
            yield Candidate(first, second, pair)
    excluded = {frozenset((item.body0, item.body1)) for item in assembly.of_type(NoContact)}
    filtered = [shape for shape in shapes.values() if shape.contype or shape.conaffinity]
    filters_parents = step_options(assembly).filterparent
    for n, first in enumerate(filtered):
        for second in filtered[n + 1 :]:
            if (
                (first.contype & second.conaffinity or second.contype & first.conaffinity)
                and bodies.can_move_apart(first.body, second.body)
                and not (filters_parents and bodies.are_adjacent(first.body, second.body))
                and frozenset((first.body, second.body)) not in excluded
                and frozenset((first.name, second.name)) not in paired
            ):
                yield Candidate(first, second, None)


class _Bodies:
    """Rigid bodies: the sets of links that are welded together, each known by its first link."""

    def __init__(self, layout: Layout, assembly: Assembly) -> None:
        self._fixed: list[str | Ground] = [GROUND, *filter(None, [layout.fixed_root])]
        self._body: dict[str | Ground, str | Ground] = {link: link for link in self._fixed}
        for joint in layout.joints:
            is_held = joint.child in layout.held
            self._body[joint.child] = self._body[joint.parent] if is_held else joint.child
        solid = {self._body[shape.body] for shape in assembly.of_type(Shape)}
        solid |= {self._body[link.name] for link in layout.links.values() if link.mass}
        # A body without mass or shapes is part of a compound joint, and no body's parent.
        self._parent: dict[str | Ground, str | Ground] = defaultdict(lambda: GROUND)
        for joint in layout.joints:
            if joint.child not in layout.held:
                parent = self._body[joint.parent]
                self._parent[joint.child] = parent if parent in solid else self._parent[parent]

    def moves(self, link: str | Ground) -> bool:
        return self._body[link] not in self._fixed

    def can_move_apart(self, first: str | Ground, second: str | Ground) -> bool:
        return self._body[first] != self._body[second] and (self.moves(first) or self.moves(second))

    def are_adjacent(self, first: str | Ground, second: str | Ground) -> bool:
        """Whether one is the other's parent, and neither the ground."""
        a, b = self._body[first], self._body[second]
        return GROUND not in (a, b) and (self._parent[a] == b or self._parent[b] == a)
