"""Counting turns: the angle between two links, from the joints on the way from one to the other."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from kinegen.model import values
from kinegen.model.material_points import MaterialPoint
from kinegen.model.records import GROUND, Ground, Joint, Matrix, Placement
from kinegen.model.tree.layout import Layout
from kinegen.model.tree.poses import joint_position
from kinegen.model.tree.scope import Scope
from kinegen_runtime import ModelError

#: Directions this close, in radians, are meant to be the same: 1.57 is within it of π/2.
PARALLEL = 1e-2

#: What a marker can be fixed in.
Anchor = str | Ground | MaterialPoint

_HINGES = ("revolute", "continuous")
_NEVER_TURNING = ("fixed", "prismatic", "translation")


@dataclass(frozen=True)
class Winding:
    """Link 1 turns about an axis of link 0 by the signed sum of some joints' angles."""

    hinges: tuple[tuple[Joint, int], ...]
    #: Link 1's axes in link 0's, when those angles are zero.
    rotation: Matrix
    #: Whether that holds to round-off, and whatever is set at run time.
    is_exact: bool
    #: The measured angle when those of the joints are zero.
    start: float = 0.0
    #: Between two frames: their common axis, 0 to 2, and so which angle of Rx Ry Rz winds up.
    axis: int = 2

    def from_neutral(self, layout: Layout) -> Winding:
        """With whole turns added to `start`, so that the angle is within ±π at `neutral()`."""
        q = np.array(layout.neutral)
        turned = sum(sign * joint_position(joint, layout, q)[0] for joint, sign in self.hinges)
        neutral = self.start + turned
        return replace(self, start=self.start - math.tau * round(neutral / math.tau))


def winding(scope: Scope, link0: Anchor, link1: Anchor, axis: Matrix) -> Winding:
    """For an axis in link 0. It is refused unless all that turns in between does so about that."""
    R, hinges, is_exact = np.eye(3), [], True
    for joint, sense in _path(scope, link0, link1):
        origin = np.array(joint.origin.rotation)
        own = (R @ origin if sense > 0 else R) @ joint.axis
        R = R @ (origin if sense > 0 else origin.T)
        is_exact &= not joint.has_variable_origin
        if joint.site or joint.type not in (*_HINGES, *_NEVER_TURNING):
            raise ModelError(
                "unwrap needs revolute joints, but the way between the links leads "
                + ("over a flexible body" if joint.site else f"through a {joint.type} joint")
            )
        if joint.type in _HINGES:
            if np.linalg.norm(np.cross(axis, own)) > PARALLEL:
                raise ModelError(
                    f'unwrap needs joints about {_shown(axis)} of "{link0}", but the joint '
                    f'"{joint.name}" turns about {_shown(own)} there'
                )
            sign = 1 if axis @ own > 0 else -1
            hinges.append((joint, sense * sign))
            is_exact &= _is_same_direction(axis, sign * own)
    if not hinges:
        raise ModelError("unwrap needs a revolute joint between the two links")
    return Winding(tuple(hinges), R, is_exact)


def about_axis(scope: Scope, axis: int, *frames: tuple[Anchor, Placement]) -> Winding:
    """The same between two frames that are fixed in links, about their common x, y or z."""
    (link0, link1), (A0, A1) = (f[0] for f in frames), (np.array(f[1].rotation) for f in frames)
    found = winding(scope, link0, link1, A0[:, axis])
    R, unit = A0.T @ found.rotation @ A1, np.eye(3)[axis]
    if np.linalg.norm(R[:, axis] - unit) > PARALLEL:
        raise ModelError(
            f"unwrap needs both markers' {'xyz'[axis]} along the joint, but marker 1's is "
            f"{_shown(R[:, axis])} in marker 0's frame"
        )
    j, k = (axis + 1) % 3, (axis + 2) % 3
    is_exact = found.is_exact and _is_same_direction(R[:, axis], unit)
    start = math.atan2(-R[j, k], R[j, j])
    return Winding(found.hinges, R, is_exact, start, axis).from_neutral(scope.layout)


def if_possible(find: Callable[[], Winding], unwrap: bool | None = None) -> Winding | None:
    """What `find` gives, or None where it refuses. `unwrap=True` insists, and False never asks."""
    try:
        return None if unwrap is False else find()
    except ModelError:
        if unwrap:
            raise
        return None


def _is_same_direction(a: Matrix, b: Matrix) -> bool:
    """So nearly that an angle about one differs by round-off from that about the other."""
    return bool(a @ b > 1 - values.ROUNDING)


def _path(scope: Scope, start: Anchor, end: Anchor) -> list[tuple[Joint, int]]:
    """The joints between two links, each with +1 if it is passed from parent to child, or -1."""
    inward, outward = _to_ground(scope, start), _to_ground(scope, end)
    shared = {joint.child for joint in inward} & {joint.child for joint in outward}
    path = [(joint, -1) for joint in inward] + [(joint, 1) for joint in outward[::-1]]
    return [(joint, sense) for joint, sense in path if joint.child not in shared]


def _to_ground(scope: Scope, link: Anchor) -> list[Joint]:
    if isinstance(link, MaterialPoint):
        raise ModelError("unwrap needs markers on rigid links, not on a flexible body")
    joints: dict[str, Joint] = {}
    while link is not GROUND and link not in joints:  # An unfinished model may have a cycle.
        # The pose of a fixed root is set at run time.
        mount = Joint("", "fixed", GROUND, link, variables=("base frame",))
        joint = joints[link] = scope.inboard(link) or mount
        link = joint.parent
    return list(joints.values())


def _shown(direction: Matrix) -> str:
    return "({:g}, {:g}, {:g})".format(*direction.round(4) + 0.0)
