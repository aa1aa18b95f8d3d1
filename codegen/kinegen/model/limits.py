"""All of a mechanism's position limits, in terms of q."""

from __future__ import annotations

import math
from typing import NamedTuple

from kinegen.model.items.assembly import Assembly
from kinegen.model.items.tendons import TendonPath
from kinegen.model.soft.joint_items import JointLimit
from kinegen.model.soft.lengths import length
from kinegen.model.soft.scene import UNBOUNDED, Range
from kinegen.model.tree.layout import Layout
from kinegen.model.tree.scope import Scope
from kinegen_runtime.package.coordinates import NO_LIMIT
from kinegen_runtime.package.manifest import BallLimit, TendonLimit

#: A follower that leaves its leader at most this fraction of its range has locked it.
_LOCKED = 1e-6


class SpatialTendonLimit(NamedTuple):
    #: The tendon's, or the limit's if the tendon has none.
    name: str
    path: TendonPath
    range: Range


class PositionLimits(NamedTuple):
    #: By a joint's first entry of q: its own limits, narrowed by followers and by `JointLimit`s.
    ranges: dict[int, Range]
    balls: tuple[BallLimit, ...]
    tendons: tuple[TendonLimit, ...]
    spatial_tendons: tuple[SpatialTendonLimit, ...]


def position_limits(assembly: Assembly, scope: Scope) -> PositionLimits:
    """A limit on what cannot move is left out. One that contradicts its joint's range is kept as a
    tendon of that one joint, which no q satisfies.
    """
    layout, tendons, spatial = scope.layout, [], []
    ranges, balls = leader_ranges(layout)[0], dict[int, BallLimit]()
    for item in assembly.of_type(JointLimit):
        name, (lower, upper) = str(item.name), item.range or UNBOUNDED
        if isinstance(item.joint, str) and (joint := scope.joints[item.joint]).type == "ball":
            if (drive := layout.drives.get(joint.child)) and upper < math.pi:
                ball = BallLimit(name, drive.position, max(upper, 0.0))
                balls[ball.position] = min(ball, balls.get(ball.position, ball), key=_angle)
            continue
        terms, offset = length(scope, item.joint)
        if isinstance(terms, TendonPath):
            if terms.coordinates:
                own_name = getattr(item.joint, "name", None) or name
                spatial.append(SpatialTendonLimit(own_name, terms, (lower, upper)))
            continue
        if len(terms) == 1:
            own = _preimage((lower, upper), terms[0].coefficient, offset)
            start, stop = _intersection(ranges[terms[0].position], own)
            if start <= stop:
                ranges[terms[0].position] = start, stop
                continue
        ends = [x - offset if math.isfinite(x) else None for x in (lower, upper)]
        if terms and ends != [None, None]:
            positions, coefficients = zip(
                *((t.position, t.coefficient) for t in terms), strict=True
            )
            tendons.append(TendonLimit(name, positions, coefficients, *ends))
    return PositionLimits(ranges, tuple(balls.values()), tuple(tendons), tuple(spatial))


def leader_ranges(layout: Layout) -> tuple[dict[int, Range], list[str]]:
    """The ranges in which mimic followers keep their limits too, and the followers left out.

    Those are the ones whose limits would leave the leader one position or none. Files for grippers
    often copy the leader's limits to a follower whose multiplier is -1.
    """
    ranges = {layout.drives[joint.child].position: joint.limits for joint in layout.independent}
    contradictory, leaders = [], {joint.child for joint in layout.independent}
    for joint in layout.joints:
        drive = layout.drives.get(joint.child)
        if joint.child in leaders or not drive or not drive.multiplier:
            continue
        lower, upper = joint.limits
        stated = lower if lower > -NO_LIMIT else -math.inf, upper if upper < NO_LIMIT else math.inf
        before = ranges[drive.position]
        start, stop = _intersection(before, _preimage(stated, drive.multiplier, drive.offset))
        width = min(before[1] - before[0], (upper - lower) / abs(drive.multiplier))
        if stop - start > _LOCKED * min(width, 1.0) or (start, stop) == before:
            ranges[drive.position] = start, stop
        else:
            contradictory.append(joint.name)
    return ranges, contradictory


def _preimage(ends: Range, multiplier: float, offset: float) -> Range:
    """The range of x in which multiplier · x + offset is between the ends."""
    lower, upper = sorted((end - offset) / multiplier + 0.0 for end in ends)
    return lower, upper


def _intersection(a: Range, b: Range) -> Range:
    return max(a[0], b[0]), min(a[1], b[1])


def _angle(ball: BallLimit) -> float:
    return ball.angle
