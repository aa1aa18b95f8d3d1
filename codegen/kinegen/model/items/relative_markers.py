"""The markers that measure one body against another."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass

import numpy as np
from numpy.typing import ArrayLike

from kinegen.model import values
from kinegen.model.items.markers import COORDINATE, Marker
from kinegen.model.records import GROUND, ZERO, Ground, Matrix
from kinegen.model.tree.scope import Scope
from kinegen_runtime import ModelError


@dataclass(frozen=True)
class _Relative(Marker):
    body0: str | Ground
    body1: str | Ground
    _: KW_ONLY
    axis: ArrayLike = (1.0, 0.0, 0.0)
    offset: float = 0.0

    provides = COORDINATE
    attached_to = "two links"
    checks = {"axis": values.direction, "offset": values.number}

    def size(self, scope: Scope) -> int:
        scope.link(self.body0)
        scope.link(self.body1)
        return 1


@dataclass(frozen=True, kw_only=True)
class MarkerBodiesRelativeTranslationCoordinate(_Relative):
    """How far `xyz1` in body1 is from `xyz0` in body0, along `axis` of body0, less `offset`."""

    xyz0: ArrayLike = ZERO
    xyz1: ArrayLike = ZERO

    checks = {**_Relative.checks, "xyz0": values.triple, "xyz1": values.triple}


@dataclass(frozen=True, kw_only=True)
class MarkerBodiesRelativeRotationCoordinate(_Relative):
    """The angle of body1 about `axis` of body0, less `offset`. It wraps at ±π before the offset.

    `unwrap` counts whole turns too. It needs body1 on a revolute joint of body0 with that axis.
    """

    unwrap: bool = False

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

    def winding(self, scope: Scope) -> tuple[str, float, float]:
        """For `unwrap`: the joint, and the sign and start that make its angle the marker's."""
        joint = None if self.body1 is GROUND else scope.inboard(self.body1)
        is_rigid = joint and joint.parent == self.body0 and not joint.site
        if joint and is_rigid and joint.type in ("revolute", "continuous"):
            axis, R = np.array(self.axis), np.array(joint.origin.rotation)
            sign = float(axis @ joint.axis)
            if min(abs(sign), axis @ R @ axis) > 1 - values.ROUNDING:
                turned = R @ self.across
                start = np.arctan2(np.cross(axis, self.across) @ turned, self.across @ turned)
                return joint.name, round(sign), float(start)
        raise ModelError("unwrap needs body1 on a revolute joint of body0, about `axis` in both")

    def size(self, scope: Scope) -> int:
        super().size(scope)
        if self.unwrap:
            self.winding(scope)
        return 1
