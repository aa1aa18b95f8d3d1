"""Items that act on a joint, a spatial `Tendon`, or a fixed tendon: {joint's name: coefficient}."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, replace
from typing import Annotated, Any, Self

import numpy as np

from kinegen.model import values
from kinegen.model.items.assembly import SceneItem
from kinegen.model.items.loops import CouplingLoop, JointSum
from kinegen.model.items.tendon_lengths import length_and_jacobian, links_at_neutral
from kinegen.model.items.tendons import Tendon, TendonPath
from kinegen.model.parameters import Varying, VaryingAmount
from kinegen.model.soft import item as soft
from kinegen.model.soft.item import Interval, Joints, SoftConstraint, check_joints
from kinegen.model.soft.scene import UNBOUNDED, Range
from kinegen.model.tree.scope import Scope
from kinegen.model.values import Numbers
from kinegen_runtime import ModelError


@dataclass(frozen=True)
class JointLimit(SoftConstraint):
    """Keeps a joint or tendon in a range, in a step and in inverse kinematics. By default that is
    the joint's own limits. A ball joint's range is (0, angle). In a step it acts from `margin`
    before either end.
    """

    joint: Joints
    range: Interval | None = None
    _: KW_ONLY
    margin: float = 0.0

    noun = "limit"

    def resolved(self, scope: Scope) -> Self:
        check_joints(scope, self.joint, "ball")
        if self.range is not None:
            return self
        if not isinstance(self.joint, str) or scope.joints[self.joint].type == "ball":
            raise ModelError("give a range: only a joint with one axis has limits of its own")
        return replace(self, range=scope.joints[self.joint].limits)


@dataclass(frozen=True)
class DryFriction(SoftConstraint):
    """Coulomb friction with sticking, up to the effort `loss`, in `step` and `simulate`. By default
    that is the joint's own friction, whose smoothed form this replaces.
    """

    joint: Joints
    loss: VaryingAmount | None = None

    noun = "friction"

    def resolved(self, scope: Scope) -> Self:
        check_joints(scope, self.joint, "ball")
        if self.loss is not None:
            return self
        if not isinstance(self.joint, str):
            raise ModelError("give a loss: only a joint has friction of its own")
        return replace(self, loss=scope.joints[self.joint].friction)


@dataclass(frozen=True)
class JointSpringDamper(SceneItem):
    """The effort -stiffness (position - rest) - damping velocity, in every kind of dynamics.

    `rest` is by default the reference position. With one axis, or on a tendon, it may be a range,
    within which the spring is slack. On a ball or floating joint it is a whole position.

    On a spatial tendon, `rest=(0, length)` makes it a cord, which only pulls: its damping fades out
    with the spring's tension.
    """

    joint: Joints
    _: KW_ONLY
    stiffness: Varying = 0.0
    damping: Varying = 0.0
    rest: Numbers | None = None

    noun = "spring"
    makes_scene = False

    def resolved(self, scope: Scope) -> Self:
        check_joints(scope, self.joint, "ball", "floating")
        if isinstance(self.joint, Tendon):
            return self if self.rest is None else replace(self, rest=_slack_range(self.rest))
        parts = [(scope.joints[name], x) for name, x in soft.coefficients(self.joint)]
        rest = np.array(
            sum(x * np.array(joint.neutral) for joint, x in parts)
            if self.rest is None
            else self.rest
        )
        if not (joint := parts[0][0]).has_quaternion:
            return replace(self, rest=_slack_range(rest))
        if not values.array(rest, "rest", (joint.position_count,))[-4:].any():
            raise ModelError("rest has a zero quaternion")
        return replace(self, rest=rest)

    def rest_in(self, scope: Scope) -> Any:
        """`rest`. A spatial tendon's default is known only once the tree is whole."""
        if self.rest is not None or not isinstance(self.joint, Tendon):
            return self.rest
        length, _ = length_and_jacobian(self.joint.compiled(scope), links_at_neutral(scope.layout))
        return length, length

    @property
    def cord_length(self) -> float | None:
        """The length at which it gets taut, if it is a cord: what MuJoCo calls a cable."""
        if not isinstance(self.joint, Tendon) or self.rest is None:
            return None
        lower, upper = np.array(self.rest).tolist()
        return upper if lower == 0 < upper else None


def _slack_range(rest: Any) -> Range:
    return soft.interval(np.repeat(rest, 2) if np.shape(rest) == (1,) else rest, "rest")


@dataclass(frozen=True)
class EffortLimit(SceneItem):
    """Clips the sum of the actuators' efforts on a joint."""

    joint: str
    range: Interval = UNBOUNDED

    noun = "effort_limit"


@dataclass(frozen=True)
class SoftCoupling(SoftConstraint):
    """first - references[0] = polynomial(second - references[1]), from the constant term up.

    It is soft in a step, and exact elsewhere.
    """

    first: Joints
    second: Joints | None
    references: Annotated[tuple[float, float], values.numbers]
    polynomial: Annotated[tuple[float, ...], values.numbers]

    noun = "equality"

    def as_loop(self, scope: Scope) -> CouplingLoop | None:
        first, second = (_coupled(scope, joints or ()) for joints in (self.first, self.second))
        if not (_can_move(scope, first) or _can_move(scope, second)):
            return None
        return CouplingLoop(first, second, self.references, self.polynomial, name=self.name)


def _coupled(scope: Scope, joints: Joints) -> JointSum | TendonPath:
    if isinstance(joints, Tendon):
        return joints.compiled(scope)
    return tuple((scope.joints[name], x) for name, x in soft.coefficients(joints) if x)


def _can_move(scope: Scope, length: JointSum | TendonPath) -> bool:
    if isinstance(length, TendonPath):
        return bool(length.coordinates)
    return any(joint.child in scope.layout.drives for joint, _ in length)
