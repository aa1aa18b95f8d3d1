"""Selects the pairs of shapes that may collide, by MuJoCo's filters."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations, combinations_with_replacement, islice, product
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

_RANKS = {kind: rank for rank, kind in enumerate(get_args(ShapeKind))}
#: These joints hold nothing together, so a body on one is not adjacent to its parent.
_LOOSE = "floating", "translation"


class Candidate(NamedTuple):
    """Two shapes in the order of their kinds, and the item that pairs them, if one does."""

    first: Shape
    second: Shape
    given: ShapePair | None

    def __str__(self) -> str:
        return " with ".join(f'{shape.kind} "{shape.name}"' for shape in (self.first, self.second))


def select(assembly: Assembly, layout: Layout) -> list[Candidate]:
    """The explicit pairs, and then those that pass the filters, in the order of the shapes."""
    if not (shapes := {str(shape.name): shape for shape in assembly.of_type(Shape)}):
        return []
    bodies = _Bodies(layout, assembly)
    if moving := [n for n, s in shapes.items() if s.kind == "plane" and bodies.moves(s.body)]:
        raise ModelError(f"the plane {listing(moving)} must be on something that does not move")
    given = [(shapes[x.shape0], shapes[x.shape1], x) for x in assembly.of_type(ShapePair)]
    explicit = [(a, b, pair) for a, b, pair in given if bodies.can_move_apart(a.body, b.body)]
    filtered = list(islice(_filtered(assembly, bodies), MAX_PAIRS + 1))
    if len(explicit) + len(filtered) > MAX_PAIRS:
        raise ModelError(
            f"more pairs of shapes may touch than the limit of {MAX_PAIRS}. Filter them with "
            "contype and conaffinity or with <exclude> (NoContact), or for a URDF name fewer "
            "links in collision="
        )
    in_order = list(shapes.values())
    pairs = [*explicit, *((in_order[i], in_order[j], None) for i, j in sorted(filtered))]
    return [
        Candidate(a, b, pair) if _RANKS[a.kind] <= _RANKS[b.kind] else Candidate(b, a, pair)
        for a, b, pair in pairs
    ]


def moving_shapes(assembly: Assembly, layout: Layout) -> list[Shape]:
    """Those on bodies that move, but for any that is only seen: it has no mask and no pair."""
    bodies = _Bodies(layout, assembly)
    paired = {name for item in assembly.of_type(ShapePair) for name in (item.shape0, item.shape1)}
    solid = (x for x in assembly.of_type(Shape) if x.contype or x.conaffinity or x.name in paired)
    return [shape for shape in solid if bodies.moves(shape.body)]


def within_one_mechanism(assembly: Assembly, layout: Layout) -> list[Candidate]:
    """The pairs that the filters select between links which joints hold together."""
    root = _Bodies(layout, assembly).root
    pairs = select(assembly, layout)
    return [x for x in pairs if not x.given and root(x.first.body) == root(x.second.body)]


def _filtered(assembly: Assembly, bodies: _Bodies) -> Iterator[tuple[int, int]]:
    """The indices i < j of each two shapes that pass the filters and have no explicit pair."""
    shapes = assembly.of_type(Shape)
    paired = {frozenset((item.shape0, item.shape1)) for item in assembly.of_type(ShapePair)}
    excluded = {frozenset((item.body0, item.body1)) for item in assembly.of_type(NoContact)}
    filters_parents = step_options(assembly).filterparent
    for first, second in _groups_with_matching_masks(shapes, bodies):
        ends = shapes[first[0]].body, shapes[second[0]].body
        if not bodies.can_move_apart(*ends) or (filters_parents and bodies.are_adjacent(*ends)):
            continue
        for i, j in product(first, second):
            a, b = shapes[i], shapes[j]
            if {a.body, b.body} not in excluded and {a.name, b.name} not in paired:
                yield min(i, j), max(i, j)


def _groups_with_matching_masks(
    shapes: list[Shape], bodies: _Bodies
) -> Iterator[tuple[list[int], list[int]]]:
    """A group has the indices of the shapes of one body with equal `contype` and `conaffinity`.

    Whole groups are rejected at once, so the time follows the pairs and not the shapes squared.
    """
    by_masks: dict[tuple[int, int], dict[str | Ground, list[int]]] = defaultdict(dict)
    for i, shape in enumerate(shapes):
        by_masks[shape.contype, shape.conaffinity].setdefault(bodies.of(shape.body), []).append(i)
    for a, b in combinations_with_replacement(by_masks, 2):
        if a[0] & b[1] or b[0] & a[1]:
            first, second = by_masks[a].values(), by_masks[b].values()
            yield from combinations(first, 2) if a == b else product(first, second)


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
            if joint.child not in layout.held and joint.type not in _LOOSE:
                parent = self._body[joint.parent]
                self._parent[joint.child] = parent if parent in solid else self._parent[parent]

    def of(self, link: str | Ground) -> str | Ground:
        return self._body[link]

    def root(self, link: str | Ground) -> str | Ground:
        """The first body of its mechanism."""
        body = self._body[link]
        while self._parent[body] is not GROUND:
            body = self._parent[body]
        return body

    def moves(self, link: str | Ground) -> bool:
        return self._body[link] not in self._fixed

    def can_move_apart(self, first: str | Ground, second: str | Ground) -> bool:
        return self._body[first] != self._body[second] and (self.moves(first) or self.moves(second))

    def are_adjacent(self, first: str | Ground, second: str | Ground) -> bool:
        """Whether one is the other's parent, and neither the ground."""
        a, b = self._body[first], self._body[second]
        return GROUND not in (a, b) and (self._parent[a] == b or self._parent[b] == a)
