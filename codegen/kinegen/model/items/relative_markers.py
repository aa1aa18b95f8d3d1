"""The markers that measure one body against another."""

from __future__ import annotations

import math
from dataclasses import KW_ONLY, dataclass, replace
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike

from kinegen.model import values
from kinegen.model.items import turns
from kinegen.model.items.markers import COORDINATE, Marker
from kinegen.model.records import ZERO, Ground, Matrix
from kinegen.model.tree.scope import Scope
from kinegen.model.values import Vector


@dataclass(frozen=True)
class _Relative(Marker):
    body0: str | Ground
    body1: str | Ground
    _: KW_ONLY
    axis: Annotated[ArrayLike, values.direction] = (1.0, 0.0, 0.0)
    offset: float = 0.0

    provides = COORDINATE
    attached_to = "two links"

    def size(self, scope: Scope) -> int:
        scope.link(self.body0)
        scope.link(self.body1)
        return 1


@dataclass(frozen=True, kw_only=True)
class MarkerBodiesRelativeTranslationCoordinate(_Relative):
    """How far `xyz1` in body1 is from `xyz0` in body0, along `axis` of body0, less `offset`."""

    xyz0: Vector = ZERO
    xyz1: Vector = ZERO


@dataclass(frozen=True, kw_only=True)
class MarkerBodiesRelativeRotationCoordinate(_Relative):
    """The angle of body1 about `axis` of body0, less `offset`. It wraps at ±π before the offset.

    Connectors and laws count its whole turns if the joints that turn between the two bodies are
    revolute, and parallel to that axis. `unwrap=True` insists on that, and has the marker itself
    count them too. With False it wraps for all.
    """

    unwrap: bool | None = None

    @property
    def wraps(self) -> bool:
        return not self.unwrap

    @property
    def across(self) -> Matrix:
        """The direction normal to the axis whose turning is measured."""
        axis = np.array(self.axis, dtype=float)
        start = np.eye(3)[int(np.abs(axis[1:]).max() < 0.1)]
        normal: Matrix = start - (start @ axis) * axis
        return normal / np.linalg.norm(normal)

    def winding(self, scope: Scope) -> turns.Winding | None:
        axis = np.array(self.axis)
        found = turns.if_possible(
            lambda: turns.winding(scope, self.body0, self.body1, axis), self.unwrap
        )
        if not found:
            return None
        turned = found.rotation @ self.across
        x, y = self.across @ turned, np.cross(axis, self.across) @ turned
        # A frame that takes `across` on to the axis leaves no angle to start from.
        found = replace(found, start=math.atan2(y, x) if math.hypot(x, y) > turns.PARALLEL else 0.0)
        return found if self.unwrap else found.from_neutral(scope.layout)

    def pointer(self, winding: turns.Winding | None) -> Matrix:
        """The direction in body1 whose angle from `across` is measured."""
        if not winding:
            return self.across
        start, sideways = winding.start, np.cross(np.array(self.axis), self.across)
        return winding.rotation.T @ (self.across * math.cos(start) + sideways * math.sin(start))

    def size(self, scope: Scope) -> int:
        super().size(scope)
        if self.unwrap:
            self.winding(scope)
        return 1
