"""Joints and fixed tendons in terms of q and qd."""

from __future__ import annotations

from collections import defaultdict

from kinegen.model.soft.item import Joints, coefficients
from kinegen.model.soft.scene import Length, Term
from kinegen.model.tree.scope import Scope

Rate = tuple[tuple[int, float], ...]


def length(scope: Scope, joints: Joints, gear: float = 1.0) -> tuple[Length, float]:
    """Its terms, and the constant that locked and mimic joints add to them."""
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


def geared(scope: Scope, joints: Joints, gears: list[float]) -> tuple[Length, float]:
    """The same with a gear for each axis. With several, only the terms' velocities have meaning."""
    if len(gears) == 1:
        return length(scope, joints, *gears)
    drive = scope.layout.drives.get(scope.joints[str(joints)].child)
    terms = (
        Term(drive.position, drive.velocity + k, x) for k, x in enumerate(gears) if drive and x
    )
    return tuple(terms), 0.0


def rates(scope: Scope, joints: Joints) -> list[Rate]:
    """That of a tendon, or of each axis of a joint. None if it is locked."""
    if isinstance(joints, str) and (joint := scope.joints[joints]).velocity_count > 1:
        if not (drive := scope.layout.drives.get(joint.child)):
            return []
        return [((drive.velocity + k, 1.0),) for k in range(joint.velocity_count)]
    terms = length(scope, joints)[0]
    return [tuple((term.velocity, term.coefficient) for term in terms)] if terms else []
