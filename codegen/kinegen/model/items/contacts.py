"""Bilateral contacts between a target and the ground, which each call switches on or off."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from kinegen.model.item import Item
from kinegen.model.items.connectors import MarkerLike
from kinegen.model.items.markers import FRAME, POINT
from kinegen.model.parameters import Varying, VaryingAmount


@dataclass(frozen=True)
class RigidContact(Item):
    """While it is active, the target's acceleration is -damping times its velocity: the linear part
    for a point, and all six for a surface. A step has the damping 1/dt. It acts only in calls that
    give `active`.

    With a `position_gain` k in 1/s, the damping draws the vertical velocity to -k (z - `height`).
    """

    target: MarkerLike
    kind: Literal["point", "surface"] = "point"
    damping: VaryingAmount = 0.0
    position_gain: VaryingAmount = 0.0
    height: Varying = 0.0

    @property
    def needs(self) -> tuple[tuple[str, ...], ...]:
        return (POINT if self.kind == "point" else FRAME,)

    @property
    def axes(self) -> range:
        """The entries of a six-vector that it holds, each with an equation."""
        return range(3 if self.kind == "point" else 0, 6)
