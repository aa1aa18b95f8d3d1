"""The material points of flexible bodies. A marker is fixed in one as it is in a link."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class CablePoint:
    """On a cable's axis. In a planar cable its x axis is the tangent; in space it does not turn."""

    cable: str
    element: int
    #: How far along the element it is, from 0 to 1.
    fraction: float


@dataclass(frozen=True)
class MeshPoint:
    """The weighted mean of some nodes of a modal link, moved by `offset` in the link's axes."""

    link: str
    nodes: tuple[int, ...]
    weights: tuple[float, ...]
    offset: tuple[float, ...] = (0.0, 0.0, 0.0)
    #: Whether its axes follow the nodes' mean rotation, or else stay the link's.
    turns: bool = False


MaterialPoint = CablePoint | MeshPoint
