"""Actuators: a transmission, any activation dynamics, and a law for the force."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Annotated, Any, Self

import numpy as np

from kinegen.model import values
from kinegen.model.items.assembly import SceneItem
from kinegen.model.items.markers import FRAME, Marker
from kinegen.model.items.tendons import Tendon
from kinegen.model.parameters import Varying, VaryingAmount, constants, nominally
from kinegen.model.soft import muscles
from kinegen.model.soft.item import Interval, Joints, check_joints, joints
from kinegen.model.soft.muscles import MuscleCurves
from kinegen.model.soft.scene import UNBOUNDED, Dynamics, Range
from kinegen.model.soft.transmissions import AtMarker
from kinegen.model.tree.scope import Scope
from kinegen.model.values import Numbers, Positive
from kinegen_runtime import ModelError

_TIME_CONSTANT_COUNTS = {None: 0, "integrator": 0, "filter": 1, "filterexact": 1, "muscle": 2}


def _target(value: Any, what: str) -> Any:
    return value if isinstance(value, Marker | AtMarker) else joints(value, what)


def _law(value: Any, what: str) -> Varying:
    if isinstance(value, MuscleCurves):
        return value
    return constants(3)(value if np.ndim(np.array(value, object)) else (value, 0, 0), what)


def _time_constant(value: Any, what: str) -> Any:
    """One, which may vary or be infinite, or a muscle's two."""
    if np.ndim(np.array(value, object)):
        return tuple(values.positive(x, what) for x in values.array(value, what, (2,)).tolist())
    return value if value in (None, math.inf) else nominally(values.positive)(value, what)


def _wide_range(value: Any, what: str) -> Range:
    lower, upper = values.array(value, what, (2,)).tolist()
    if lower >= upper:
        raise ModelError(f"{what} must increase, but goes from {lower:g} to {upper:g}")
    return lower, upper


@dataclass(frozen=True)
class Driving(SceneItem):
    """An actuator of any kind: it takes one entry of `controls`.

    Its length is `gear` times the joint's or tendon's. On a ball or floating joint it has no
    length, and `gear` has a factor for each velocity. Without a `force_range`, it keeps to the
    effort limits of its joints.

    At a marker or link, `gear` is a wrench in that frame's axes, angular first. With `relative_to`
    it is in the axes of that other frame, and the length is gear · (rotation vector, position).

    With `dynamics`, the control u drives an activation w, which is an entry of `aux` and takes the
    place of u in the force: ẇ = u for an integrator, and ẇ = (u - w) / `time_constant` otherwise.
    Each step clips w to `activation_range`. If `early`, the force has the w of the step's end.
    """

    joint: Annotated[Joints | Marker | AtMarker, _target]
    _: KW_ONLY
    gear: Numbers = 1.0
    control_range: Interval = UNBOUNDED
    force_range: Interval | None = None
    relative_to: str | Marker | None = None
    dynamics: Dynamics | None = None
    #: A muscle's dynamics have two: of activation and of deactivation.
    time_constant: Annotated[Any, _time_constant] = None
    #: The width in u - w over which a muscle's two time constants are blended.
    smoothing: Annotated[float, values.amount] = 0.0
    activation_range: Interval = UNBOUNDED
    early: bool = False

    noun = "actuator"

    @property
    def has_activation(self) -> bool:
        return self.dynamics is not None

    @property
    def on_joints(self) -> Joints:
        """What it acts on. At a marker, that is no joints."""
        is_frame = isinstance(self.joint, AtMarker | Marker) and not isinstance(self.joint, Tendon)
        return () if is_frame else self.joint  # type: ignore[return-value]

    @property
    def reads_length(self) -> bool:
        return True

    def with_markers(self, scope: Scope, find: Callable[..., Marker]) -> Self:
        """A name is a joint's before it is a marker's or a link's."""
        given = self.joint
        is_other_name = isinstance(given, str) and given not in scope.joints
        is_marker = isinstance(given, Marker) and not isinstance(given, Tendon)
        if not (is_marker or (is_other_name and (np.size(self.gear) > 1 or self.relative_to))):
            return self
        reference = None if self.relative_to is None else find(self.relative_to, FRAME)
        return replace(self, joint=AtMarker(find(given, FRAME), reference), relative_to=None)

    def resolved(self, scope: Scope) -> Self:
        if self.relative_to is not None:
            raise ModelError("relative_to needs an actuator at a marker or link")
        if isinstance(self.joint, AtMarker):
            self._check_marker(self.joint, scope)
        else:
            self._check_joints(scope)
        if self.dynamics == "muscle" and self.time_constant is None:
            return replace(self, time_constant=muscles.TIME_CONSTANTS)
        self._check_dynamics()
        return self

    def _check_marker(self, target: AtMarker, scope: Scope) -> None:
        target.attachments(scope)
        if np.size(self.gear) != (1 if target.rod else 6):
            raise ModelError(
                "at a marker or link, gear is a wrench, angular first: (0, 0, 0, 0, 0, 1) is a "
                "thrust along z"
            )
        if self.reads_length and not target.reference:
            raise ModelError(
                "at a marker or link, a force that depends on the length needs relative_to"
            )

    def _check_joints(self, scope: Scope) -> None:
        joint = self.joint
        if isinstance(joint, str) and joint not in scope.joints and joint in scope.links:
            raise ModelError(f'there is no joint "{joint}". At that link, gear must be a wrench')
        check_joints(scope, self.on_joints, "ball", "floating")
        count = scope.joints[joint].velocity_count if isinstance(joint, str) else 1
        values.array(self.gear, "gear", (count,))
        if count > 1 and self.reads_length:
            raise ModelError("on a ball or floating joint, a force cannot depend on the length")

    def _check_dynamics(self) -> None:
        given = self.time_constant
        count = 0 if given is None else len(given) if isinstance(given, tuple) else 1
        if count != (needed := _TIME_CONSTANT_COUNTS[self.dynamics]):
            wanted = "no time_constant", "one time_constant", "a pair as its time_constant"
            raise ModelError(f"with dynamics={self.dynamics!r} it takes {wanted[needed]}")
        if self.smoothing and self.dynamics != "muscle":
            raise ModelError('smoothing needs dynamics="muscle"')
        if not self.dynamics and (self.early or self.activation_range != UNBOUNDED):
            raise ModelError("without dynamics it has no activation to clip or to take early")


@dataclass(frozen=True, kw_only=True)
class Actuator(Driving):
    """The force gain · control + bias, in `step` and `simulate`. By default it is a motor.

    `gain` and `bias` are each a constant, or three: a constant, a factor of the length and a
    factor of its velocity. The control and the force are clipped to their ranges.
    """

    gain: Annotated[Varying, _law] = 1.0
    bias: Annotated[Varying, _law] = 0.0

    @property
    def reads_length(self) -> bool:
        return any(isinstance(law, MuscleCurves) or law[1] != 0 for law in (self.gain, self.bias))


@dataclass(frozen=True, kw_only=True)
class Servo(Driving):
    """An actuator whose control is a position: kp (control - length) - kv velocity."""

    kp: VaryingAmount
    kv: VaryingAmount = 0.0


@dataclass(frozen=True, kw_only=True)
class Muscle(Driving):
    """MuJoCo's muscle, which pulls with `force` · (w F_L(L) F_V(V) + F_P(L)) at the activation w.

    As the actuator's length goes through `length_range`, the normalised length L goes through
    `operating_range`. The other numbers shape the three curves, and have MuJoCo's names.
    """

    force: VaryingAmount
    length_range: Annotated[Range, _wide_range]
    operating_range: Annotated[Range, _wide_range] = (0.75, 1.05)
    lmin: float = 0.5
    lmax: float = 1.6
    vmax: Positive = 1.5
    fpmax: Annotated[float, values.amount] = 1.3
    fvmax: Positive = 1.2
    control_range: Interval = (0.0, 1.0)
    dynamics: Dynamics | None = "muscle"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.lmin < 1 < self.lmax:
            raise ModelError(f"{self.title}: lmin must be below 1, and lmax above it")

    @property
    def curves(self) -> MuscleCurves:
        (shortest, longest), (lower, upper) = self.length_range, self.operating_range
        optimal = (longest - shortest) / (upper - lower)
        shape = self.lmin, self.lmax, self.vmax, self.fpmax, self.fvmax
        return MuscleCurves(self.force, optimal, shortest - lower * optimal, *shape)


@dataclass(frozen=True)
class SharedForceLimit(SceneItem):
    """Scales the forces of the actuators on one tendon, so that their sum stays in a range."""

    actuators: tuple[str, ...]
    range: Interval

    noun = "force_limit"
