"""Joints and fixed tendons in terms of q and qd."""

from __future__ import annotations

from collections import defaultdict

from kinegen.model.soft.item import Joints, coefficients
from kinegen.model.soft.scene import Length, SparseRow, Term, jacobian
from kinegen.model.tree.scope import Scope


def length(scope: Scope, joints: Joints, gear: float = 1.0) -> tuple[Length, float]:
    """A joint's or tendon's length as terms in q, and the constant from locked and mimic joints."""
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
    """As `length`, with a gear for each axis. With several axes, only the Jacobian has meaning."""
    if len(gears) == 1:
        return length(scope, joints, *gears)
    drive = scope.layout.drives.get(scope.joints[str(joints)].child)
    terms = (
        Term(drive.position, drive.velocity + k, x) for k, x in enumerate(gears) if drive and x
    )
    return tuple(terms), 0.0


def jacobian_rows(scope: Scope, joints: Joints) -> list[SparseRow]:
    """A tendon's row, or one for each axis of a joint. What is locked has none."""
    if isinstance(joints, str) and (joint := scope.joints[joints]).velocity_count > 1:
        if not (drive := scope.layout.drives.get(joint.child)):
            return []
        return [((drive.velocity + k, 1.0),) for k in range(joint.velocity_count)]
    terms = length(scope, joints)[0]
    return [jacobian(terms)] if terms else []
