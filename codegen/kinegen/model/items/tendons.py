"""Spatial tendons: the shortest path through some points and around spheres and cylinders."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Annotated, Any, Literal, NamedTuple, Self

from kinegen.model import values
from kinegen.model.items.markers import COORDINATE, FRAME, POINT, Marker
from kinegen.model.material_points import MaterialPoint
from kinegen.model.records import Ground, Placement
from kinegen.model.tree.scope import Scope
from kinegen_runtime import ModelError

WrapKind = Literal["sphere", "cylinder"]


class Attachment(NamedTuple):
    """A frame that is fixed in a link."""

    link: str | Ground
    placement: Placement


class Obstacle(NamedTuple):
    """A sphere about a frame's origin, or an infinite cylinder about its z axis."""

    kind: WrapKind
    frame: Attachment
    radius: float
    side: Attachment | None


class Segment(NamedTuple):
    """The path between two consecutive points. `weight` is one over its pulley's divisor."""

    start: Attachment
    obstacle: Obstacle | None
    end: Attachment
    weight: float

    @property
    def attachments(self) -> list[Attachment]:
        """Those between which it runs straight, in their order."""
        return [self.start, *([self.obstacle.frame] if self.obstacle else []), self.end]

    @property
    def links(self) -> list[str | Ground]:
        return [attachment.link for attachment in self.attachments]


@dataclass(frozen=True)
class TendonPath:
    """A spatial tendon in a finished tree. Its length is gear · Σ weight · |segment|."""

    segments: tuple[Segment, ...]
    #: The indices in qd at which its Jacobian may differ from zero.
    coordinates: tuple[int, ...]
    gear: float = 1.0

    @property
    def links(self) -> list[str | Ground]:
        return list(dict.fromkeys(link for segment in self.segments for link in segment.links))


@dataclass(frozen=True)
class Wrap:
    kind: WrapKind
    marker: str | Marker
    radius: float
    side: str | Marker | None


@dataclass(frozen=True)
class Pulley:
    divisor: float


Element = str | Marker | Wrap | Pulley


def _path(value: Any, what: str) -> tuple[Element, ...]:
    if isinstance(value, str) or not isinstance(value, Sequence):
        raise ModelError(f"{what} must be a list of markers, wraps and pulleys, not {value!r}")
    branches: list[list[Element]] = [[]]
    for element in value:
        if isinstance(element, Pulley):
            branches.append([])
        else:
            branches[-1].append(element)
    for branch in branches if branches[0] else branches[1:] or branches:
        wraps = [isinstance(element, Wrap) for element in branch]
        if len(branch) < 2 or wraps[0] or wraps[-1]:
            raise ModelError(f"each branch of {what} must start at a marker and end at another")
        if any(map(all, pairwise(wraps))):
            raise ModelError(f"{what} needs a marker between two wraps")
    return tuple(value)


@dataclass(frozen=True)
class Tendon(Marker):
    """A spatial tendon: the shortest path through the markers of `path`, and around its wraps.

    It stands wherever a limit, friction, spring or actuator takes a joint. Added to a model, it is
    also a marker whose coordinate is its length.
    """

    path: Annotated[Sequence[Element], _path]

    provides = COORDINATE
    attached_to = "markers on links"

    @staticmethod
    def wrap(
        kind: WrapKind, marker: str | Marker, radius: float, side: str | Marker | None = None
    ) -> Wrap:
        """An obstacle between two markers of a path: a "sphere" about `marker`, or an infinite
        "cylinder" about its z axis.

        The tendon passes it on the side of the marker `side`, or else on the shorter one. If
        `side` is within `radius` of `marker`, the tendon must pass through it, as through a ring.
        """
        kind = values.one_of("sphere", "cylinder")(kind, "a wrap's kind")
        return Wrap(kind, marker, values.positive(radius, "a wrap's radius"), side)

    @staticmethod
    def pulley(divisor: float) -> Pulley:
        """Starts a new branch of a path, whose length counts divided by `divisor`."""
        return Pulley(values.positive(divisor, "a pulley's divisor"))

    def with_markers(self, find: Callable[[str | Marker, tuple[str, ...]], Marker]) -> Self:
        """With markers in place of their names. `find` also gets what the marker must provide."""

        def found(element: Element) -> Element:
            if isinstance(element, Wrap):
                marker = find(element.marker, FRAME if element.kind == "cylinder" else POINT)
                side = None if element.side is None else find(element.side, POINT)
                return replace(element, marker=marker, side=side)
            return element if isinstance(element, Pulley) else find(element, POINT)

        return replace(self, path=tuple(map(found, self.path)))

    def size(self, scope: Scope) -> int:
        list(self._segments(scope))
        return 1

    def compiled(self, scope: Scope) -> TendonPath:
        segments = tuple(self._segments(scope))
        pieces = {ends for segment in segments for ends in pairwise(segment.links)}
        coordinates = {k for ends in pieces for k in coordinates_between(scope, *ends)}
        return TendonPath(segments, tuple(sorted(coordinates)))

    def _segments(self, scope: Scope) -> Iterator[Segment]:
        start, obstacle, weight = None, None, 1.0
        for element in self.path:
            if isinstance(element, Pulley):
                start, weight = None, 1 / element.divisor
            elif isinstance(element, Wrap):
                side = None if element.side is None else attachment(element.side, scope)
                frame = attachment(element.marker, scope)
                obstacle = Obstacle(element.kind, frame, element.radius, side)
            else:
                end = attachment(element, scope)
                if start:
                    yield Segment(start, obstacle, end, weight)
                start, obstacle = end, None


def attachment(marker: str | Marker, scope: Scope, user: str = "a tendon") -> Attachment:
    assert isinstance(marker, Marker)
    link, placement = marker.attachment(scope) or (None, Placement())
    if link is None or isinstance(link, MaterialPoint) or any(j.site for j in scope.path(link)):
        raise ModelError(f"{user} cannot reach {marker.title}, which a flexible body carries")
    return Attachment(link, placement)


def coordinates_between(scope: Scope, first: str | Ground, second: str | Ground) -> set[int]:
    """The indices in qd of the joints that lie between two links."""
    a, b = ({j.child: j.velocity_count for j in scope.path(link)} for link in (first, second))
    drives = scope.layout.drives
    return {
        drives[link].velocity + k
        for link, count in a.items() ^ b.items()
        if link in drives
        for k in range(count)
    }
