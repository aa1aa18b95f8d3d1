"""Joints and tendons in terms of q and qd."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from kinegen.model.items.tendons import Tendon, TendonPath
from kinegen.model.soft.item import Joints, coefficients
from kinegen.model.soft.scene import Term, coordinates
from kinegen.model.tree.scope import Scope

#: The lengths that joints and tendons have.
JointLength = tuple[Term, ...] | TendonPath


def length(scope: Scope, joints: Joints, gear: float = 1.0) -> tuple[JointLength, float]:
    """A joint's or tendon's length, and the constant that locked and mimic joints add to it."""
    if isinstance(joints, Tendon):
        return replace(joints.compiled(scope), gear=gear), 0.0
    layout, offset = scope.layout, 0.0
    sums: dict[tuple[int, int], float] = defaultdict(float)
    for name, coefficient in coefficients(joints):
        child = scope.joints[name].child
        if drive := layout.drives.get(child):
            sums[drive.position, drive.velocity] += gear * coefficient * drive.multiplier
            offset += gear * coefficient * drive.offset
        else:
            offset += gear * coefficient * layout.held[child][0]
    return tuple(Term(*indices, x) for indices, x in sums.items() if x), offset


def geared(scope: Scope, joints: Joints, gears: list[float]) -> tuple[JointLength, float]:
    """As `length`, with a gear for each axis. With several axes, only the Jacobian has meaning."""
    if len(gears) == 1:
        return length(scope, joints, *gears)
    drive = scope.layout.drives.get(scope.joints[str(joints)].child)
    terms = (
        Term(drive.position, drive.velocity + k, x) for k, x in enumerate(gears) if drive and x
    )
    return tuple(terms), 0.0


def axis_lengths(scope: Scope, joints: Joints) -> list[JointLength]:
    """A tendon's length, or as `geared` one for each axis of a joint. What is locked has none."""
    count = scope.joints[joints].velocity_count if isinstance(joints, str) else 1
    units = ([float(k == axis) for k in range(count)] for axis in range(count))
    return [own for gears in units if coordinates(own := geared(scope, joints, gears)[0])]
