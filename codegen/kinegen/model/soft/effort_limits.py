"""What the joints' effort limits allow the actuators that have no `force_range` of their own."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from kinegen.model.soft.actuators import Driving
from kinegen.model.soft.item import coefficients
from kinegen.model.soft.scene import UNBOUNDED, Range
from kinegen.model.tree.scope import Scope


def force_range(item: Driving, scope: Scope) -> Range:
    """By default, the forces for which gear · coefficient · force is within each joint's limit."""
    if item.force_range is not None:
        return item.force_range
    gear = float(np.abs(item.gear).max())
    bounds = [_limit(scope, name) / abs(gear * x) for name, x in _driven(item, scope) if gear]
    return (-min(bounds), min(bounds)) if bounds else UNBOUNDED


def shared_ranges(actuators: Sequence[Driving], scope: Scope) -> Iterator[tuple[int, Range]]:
    """For each coordinate with several actuators on one of its joints, the range of their sum.

    Its joints are a leader and its followers. One `force_range` among them lifts the limit.
    """
    counts = Counter(name for item in actuators for name, _ in _driven(item, scope))
    told = {name for x in actuators if x.force_range is not None for name, _ in _driven(x, scope)}
    drives = {name: scope.layout.drives[scope.joints[name].child] for name in counts}
    for start in sorted({drives[name].velocity for name in counts if counts[name] > 1}):
        names = [name for name in counts if drives[name].velocity == start]
        bound = sum(_limit(scope, name) * abs(drives[name].multiplier) for name in names)
        if math.isfinite(bound) and told.isdisjoint(names):
            for k in range(start, start + scope.joints[names[0]].velocity_count):
                yield k, (-bound, bound)


def _driven(item: Driving, scope: Scope) -> list[tuple[str, float]]:
    """The joints that it acts on and that can move, with their coefficients."""
    drives = scope.layout.drives
    return [
        (name, x)
        for name, x in coefficients(item.on_joints)
        if x and scope.joints[name].child in drives
    ]


def _limit(scope: Scope, joint: str) -> float:
    """A URDF must state an effort, and one that knows none says 0."""
    return scope.joints[joint].effort_limit or math.inf
