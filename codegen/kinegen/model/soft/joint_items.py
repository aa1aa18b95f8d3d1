"""Items that act on a joint, or on a fixed tendon: a sum of joints, as {name: coefficient}."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from kinegen.model import item as items
from kinegen.model import values
from kinegen.model.parameters import Varying
from kinegen.model.soft import item as soft
from kinegen.model.soft.item import Joints, SceneItem, SoftConstraint, check_joints
from kinegen.model.soft.scene import UNBOUNDED, Range
from kinegen.model.tree.scope import Scope
from kinegen_runtime import ModelError


@dataclass(frozen=True)
class JointLimit(SoftConstraint):
    """Keeps a joint or tendon in a range, in `step` and `simulate`. By default that is the joint's
    own limits. A ball joint's range is (0, angle). It acts from `margin` before either end.
    """

    joint: Joints
    range: Range | None = None
    _: KW_ONLY
    margin: float = 0.0

    noun = "limit"
    checks = {
        **SoftConstraint.checks,
        "joint": soft.joints,
        "range": items.optional(soft.interval),
        "margin": values.number,
    }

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
    loss: Varying = None

    noun = "friction"
    checks = {**SoftConstraint.checks, "joint": soft.joints, "loss": items.optional(soft.amount)}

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
    """

    joint: Joints
    _: KW_ONLY
    stiffness: Varying = 0.0
    damping: Varying = 0.0
    rest: ArrayLike | None = None

    noun = "spring"
    makes_scene = False
    checks = {
        "joint": soft.joints,
        "stiffness": items.constant,
        "damping": items.constant,
        "rest": items.optional(items.numbers),
    }

    def resolved(self, scope: Scope) -> Self:
        check_joints(scope, self.joint, "ball", "floating")
        parts = [(scope.joints[name], x) for name, x in soft.coefficients(self.joint)]
        rest = np.array(
            sum(x * np.array(joint.neutral) for joint, x in parts)
            if self.rest is None
            else self.rest
        )
        if not (joint := parts[0][0]).has_quaternion:
            ends = np.repeat(rest, 2) if rest.shape == (1,) else rest
            return replace(self, rest=soft.interval(ends, "rest"))
        if not values.array(rest, "rest", (joint.position_count,))[-4:].any():
            raise ModelError("rest has a zero quaternion")
        return replace(self, rest=rest)


def _affine(value: Any, what: str) -> Varying:
    return items.constants(3)(value if np.ndim(np.array(value, object)) else (value, 0, 0), what)


@dataclass(frozen=True)
class Driving(SceneItem):
    """An actuator or servo: it takes one entry of `controls`.

    Its length is `gear` times the joint's or tendon's. On a ball or floating joint it has no
    length, and `gear` has a factor for each velocity.
    """

    joint: Joints
    _: KW_ONLY
    gear: ArrayLike = 1.0
    control_range: Range = UNBOUNDED
    force_range: Range = UNBOUNDED

    noun = "actuator"
    checks = {
        "joint": soft.joints,
        "gear": items.numbers,
        **dict.fromkeys(("control_range", "force_range"), soft.interval),
    }

    def resolved(self, scope: Scope) -> Self:
        check_joints(scope, self.joint, "ball", "floating")
        count = scope.joints[self.joint].velocity_count if isinstance(self.joint, str) else 1
        values.array(self.gear, "gear", (count,))
        if count > 1 and self.reads_length:
            raise ModelError("on a ball or floating joint, a force cannot depend on the length")
        return self

    @property
    def reads_length(self) -> bool:
        return True


@dataclass(frozen=True, kw_only=True)
class Actuator(Driving):
    """The force gain · control + bias, in `step` and `simulate`. By default it is a motor.

    `gain` and `bias` are each a constant, or three: a constant, a factor of the length and a
    factor of its velocity. The control and the force are clipped to their ranges.
    """

    gain: Varying = 1.0
    bias: Varying = 0.0

    checks = {**Driving.checks, "gain": _affine, "bias": _affine}

    @property
    def reads_length(self) -> bool:
        return bool(self.gain[1] != 0 or self.bias[1] != 0)


@dataclass(frozen=True, kw_only=True)
class Servo(Driving):
    """An actuator whose control is a position: kp (control - length) - kv velocity."""

    kp: Varying
    kv: Varying = 0.0

    checks = {**Driving.checks, "kp": soft.amount, "kv": soft.amount}


@dataclass(frozen=True)
class EffortLimit(SceneItem):
    """Clips the sum of the actuators' efforts on a joint."""

    joint: str
    range: Range = UNBOUNDED

    noun = "effort_limit"
    checks = {"range": soft.interval}


@dataclass(frozen=True)
class SoftCoupling(SoftConstraint):
    """first - references[0] = polynomial(second - references[1]), from the constant term up."""

    first: Joints
    second: Joints | None
    references: tuple[float, float]
    polynomial: tuple[float, ...]

    noun = "equality"
    checks = {
        **SoftConstraint.checks,
        "first": soft.joints,
        "second": items.optional(soft.joints),
        **dict.fromkeys(("references", "polynomial"), items.numbers),
    }
