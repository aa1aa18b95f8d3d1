"""MJCF's equalities as loops of the mechanism.

A step keeps an equality soft, as MuJoCo does. Kinematics and dynamics hold it exactly, and read it
through one of these records, which `SceneItem.as_loop` makes. They need no markers.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from kinegen.model.item import Item
from kinegen.model.items.tendons import TendonPath
from kinegen.model.records import GROUND, Ground, Joint, Placement

#: A joint's position or a fixed tendon's length: joints with one axis, each with its coefficient.
JointSum = tuple[tuple[Joint, float], ...]


@dataclass(frozen=True)
class WeldLoop(Item):
    """Makes the origins of two frames coincide and, if it `holds_rotation`, their axes too.

    The equations are Rᵀ d, for the axes R of the `inboard` frame, and then twice the vector part of
    the quaternion from frame 0 to frame 1. They depend on the relative pose alone, so those that
    are redundant in a planar loop stay so while the loop is open, as it is in a simulated state.
    """

    frames: tuple[tuple[str | Ground, Placement], ...]
    holds_rotation: bool
    #: Which frame, 0 or 1, is nearer to the ground.
    inboard: int

    @property
    def ends(self) -> tuple[str, ...]:
        """The links whose motion it depends on."""
        return tuple(link for link, _ in self.frames if link is not GROUND)

    def row_count(self, sizes: Sequence[int]) -> int:
        return 6 if self.holds_rotation else 3

    def states(self, markers: Any) -> tuple[Any, ...]:
        return tuple(markers.fixed_in(*frame) for frame in self.frames)


@dataclass(frozen=True)
class CouplingLoop(Item):
    """first - references[0] - polynomial(second - references[1]) = 0, from the constant term up."""

    first: JointSum | TendonPath
    second: JointSum | TendonPath
    references: tuple[float, float]
    polynomial: tuple[float, ...]

    @property
    def ends(self) -> tuple[str, ...]:
        """The links whose motion it depends on."""
        sides = (
            side.links if isinstance(side, TendonPath) else [joint.child for joint, _ in side]
            for side in (self.first, self.second)
        )
        return tuple(link for links in sides for link in links if link is not GROUND)

    @property
    def is_linear(self) -> bool:
        is_spatial = isinstance(self.first, TendonPath) or isinstance(self.second, TendonPath)
        return not is_spatial and not any(self.polynomial[2:])

    def row_count(self, sizes: Sequence[int]) -> int:
        return 1

    def states(self, markers: Any) -> tuple[Any, ...]:
        return tuple(
            markers.length(side) if isinstance(side, TendonPath) else markers.summed(side)
            for side in (self.first, self.second)
        )


Loop = WeldLoop | CouplingLoop
