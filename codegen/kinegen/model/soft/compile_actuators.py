"""Compiles the actuators of a model into the records of its `Scene`."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

import numpy as np

from kinegen.model.parameters import nominal
from kinegen.model.soft import effort_limits, scene
from kinegen.model.soft.actuators import Actuator, Driving, Muscle, Servo
from kinegen.model.soft.lengths import geared
from kinegen.model.soft.mixing import combined
from kinegen.model.soft.muscles import MuscleCurves
from kinegen.model.soft.transmissions import AtMarker, FrameTransmission
from kinegen.model.tree.scope import Scope


def compile_actuators(items: Sequence[Driving], scope: Scope) -> Iterator[scene.Actuator]:
    indices = count()
    for item in items:
        length, offset = _length(item, scope)
        gain, bias = (_measured_from(offset, law) for law in _laws(item))
        yield scene.Actuator(
            length,
            gain,
            bias,
            item.control_range,
            effort_limits.force_range(item, scope),
            is_joint=isinstance(item.joint, str),
            activation=_activation(item, next(indices)) if item.has_activation else None,
            period=_period(length, gain, bias) if item.dynamics != "muscle" else None,
        )


def _length(item: Driving, scope: Scope) -> tuple[scene.Length, float]:
    """With the constant that locked and mimic joints add to it."""
    gear = np.ravel(item.gear).tolist()
    if isinstance(item.joint, AtMarker):
        return item.joint.compiled(scope, gear), 0.0
    return geared(scope, item.on_joints, gear)


def _laws(item: Driving) -> tuple[Any, Any]:
    """The gain and the bias."""
    if isinstance(item, Actuator):
        return item.gain, item.bias
    if isinstance(item, Muscle):
        return item.curves, item.curves
    assert isinstance(item, Servo)
    return (item.kp, 0.0, 0.0), (0.0, *(combined(lambda x: -x, k) for k in (item.kp, item.kv)))


def _measured_from(offset: float, law: Any) -> Any:
    """A gain or a bias, rewritten for the length l - offset."""
    if not offset:
        return law
    if isinstance(law, MuscleCurves):
        return law._replace(tendon_length=law.tendon_length - offset)
    return combined(lambda constant, factor: constant + factor * offset, *law[:2]), *law[1:]


def _activation(item: Driving, index: int) -> scene.Activation:
    assert item.dynamics
    numbers = item.time_constant, item.smoothing, item.activation_range, item.early
    return scene.Activation(index, item.dynamics, *numbers)


def _period(length: scene.Length, gain: scene.ForceLaw, bias: scene.ForceLaw) -> float | None:
    """That of the length, for a position servo on the rotation between two frames."""
    if not isinstance(length, FrameTransmission) or not length.reference or length.rod:
        return None
    if isinstance(gain, MuscleCurves) or isinstance(bias, MuscleCurves) or any(length.gear[3:]):
        return None
    is_servo = nominal(gain) == (-nominal(bias[1]), 0, 0) and nominal(bias[1]) != 0
    return math.tau * math.hypot(*length.gear) if is_servo else None
