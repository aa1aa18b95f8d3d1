"""How far a configuration is beyond each limit, from the joints' own positions."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kinegen.model.items.tendons import Tendon
from kinegen.model.limits import leader_ranges
from kinegen.model.records import Matrix
from kinegen.model.soft.item import coefficients
from kinegen.model.soft.joint_items import JointLimit
from kinegen.reference import rotation
from kinegen.reference.kinematics import joint_coordinates
from kinegen.reference.mechanics import Reference
from kinegen_runtime.package.coordinates import NO_LIMIT


class Bound(NamedTuple):
    """One end of a range."""

    name: str
    #: The tangent step to the end, negative inside the range, and its outward unit direction.
    excess: float
    direction: Matrix
    #: Whether it is among the limits that a joint with a coordinate of its own states.
    is_own: bool = False


def bounds(reference: Reference, q: Matrix) -> list[Bound]:
    """Those of joints, mimic followers and `JointLimit`s, on whatever can move."""
    layout, joints, found = reference.layout, reference.scope.joints, list[Bound]()
    ignored, leaders = leader_ranges(layout)[1], {joint.name for joint in layout.independent}
    for joint in layout.joints:
        if joint.velocity_count == 1 and joint.name not in ignored:
            (position,), (rates,) = joint_coordinates(layout, joint, q)
            ends = _ends(joint.name, position, rates, *joint.limits)
            found += (bound._replace(is_own=joint.name in leaders) for bound in ends)
    for item in reference.model._assembly.of_type(JointLimit):
        lower, upper = item.range or (-np.inf, np.inf)
        if item.joint in leaders and (lower, upper) == joints[str(item.joint)].limits:
            continue
        length, gradient = 0.0, np.zeros(reference.dof)
        if isinstance(item.joint, Tendon):
            tendon = reference.scene(q).length(item.joint.compiled(reference.scope))
            length, gradient = tendon.c[0], tendon.J[0]
        for name, coefficient in coefficients(item.joint):
            position, rates = joint_coordinates(layout, joints[name], q)
            if joints[name].type == "ball":
                turn = rotation.vector_of(joints[name].xyzw(position))
                length, lower = float(np.linalg.norm(turn)), -np.inf
                gradient = (turn / length if length else np.eye(3)[0]) @ rates
                upper = max(upper, 0.0) if upper < np.pi else np.inf
            else:
                length += coefficient * position[0]
                gradient = gradient + coefficient * rates[0]
        found += _ends(str(item.name), length, gradient, lower, upper)
    return found


def _ends(name: str, value: float, gradient: Matrix, lower: float, upper: float) -> Iterator[Bound]:
    slope = float(np.linalg.norm(gradient))
    for end, sign in (lower, -1), (upper, 1):
        if slope and abs(end) < NO_LIMIT:
            yield Bound(name, sign * (value - end) / slope, sign * gradient / slope)
