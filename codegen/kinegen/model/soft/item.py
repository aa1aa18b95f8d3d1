"""What the items of this folder have in common, and the checks of their fields."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

from numpy.typing import ArrayLike

from kinegen.model import values
from kinegen.model.items.assembly import SceneItem
from kinegen.model.items.tendons import Tendon
from kinegen.model.soft.scene import Range, Softness
from kinegen.model.tree.scope import Scope
from kinegen_runtime import ModelError

#: MuJoCo keeps an impedance, and the midpoint of its curve, between these.
_LEAST_IMPEDANCE, _MOST_IMPEDANCE = 1e-4, 0.9999


def _solref(value: Any, what: str) -> tuple[float, float]:
    first, second = values.array(value, what, (2,)).tolist()
    if (first > 0) != (second > 0):
        raise ModelError(
            f"{what} is {first:g} {second:g}: give a positive time constant and damping ratio, "
            "or a negated stiffness and damping"
        )
    return first, second


def _solimp(value: Any, what: str) -> tuple[float, ...]:
    given = values.array(value, what, (3,), (5,)).tolist()
    return (*given, *Softness.solimp[len(given) :])


@dataclass(frozen=True)
class SoftConstraint(SceneItem):
    """An item with constraint rows, whose softness MuJoCo's `solref` and `solimp` set."""

    solref: Annotated[ArrayLike, _solref] = field(default=Softness.solref, kw_only=True)
    solimp: Annotated[ArrayLike, _solimp] = field(default=Softness.solimp, kw_only=True)

    @property
    def softness(self) -> Softness:
        return clipped(self.solref, self.solimp)


def clipped(reference: Any, impedance: Any) -> Softness:
    """From `solref` and `solimp`, with the latter clipped to its ranges."""
    start, end, width, midpoint, power = map(float, impedance)
    start, end, midpoint = (
        min(max(x, _LEAST_IMPEDANCE), _MOST_IMPEDANCE) for x in (start, end, midpoint)
    )
    curve = start, end, max(width, 0.0), midpoint, max(power, 1.0)
    return Softness((float(reference[0]), float(reference[1])), curve)


def interval(value: Any, what: str) -> Range:
    lower, upper = values.array(value, what, (2,), bound=True).tolist()
    if lower > upper or lower == math.inf or upper == -math.inf:
        raise ModelError(f"{what} is empty: it goes from {lower:g} to {upper:g}")
    return lower, upper


def joints(value: Any, what: str) -> Joints:
    if isinstance(value, str):
        return values.name_of(value, what)
    if isinstance(value, Tendon):
        return value
    if not value or not isinstance(value, Mapping | tuple):
        raise ModelError(
            f"{what} must be a joint's name or coefficients by name, or a Tendon, not {value!r}"
        )
    return tuple(
        (values.name_of(name, "a joint's name"), values.number(x, f'the coefficient of "{name}"'))
        for name, x in (value.items() if isinstance(value, Mapping) else value)
    )


Interval = Annotated[Range, interval]
#: A joint's name, a spatial tendon, or a fixed one: coefficients of joints with one axis, by name.
Joints = Annotated[str | Tendon | Mapping[str, float] | tuple[tuple[str, float], ...], joints]


def coefficients(given: Joints) -> tuple[tuple[str, float], ...]:
    """A spatial tendon has none."""
    if isinstance(given, Tendon):
        return ()
    if isinstance(given, str):
        return ((given, 1.0),)
    return tuple(given.items()) if isinstance(given, Mapping) else given


def check_joints(scope: Scope, given: Joints, *also: str) -> None:
    """Each must have one axis, except that a joint outside a tendon may `also` have these types."""
    if isinstance(given, Tendon):
        given.size(scope)
    for name, _ in coefficients(given):
        joint = values.named(scope.joints, name, "joint")
        if joint.velocity_count != 1 and not (isinstance(given, str) and joint.type in also):
            raise ModelError(f'it cannot act on "{name}", which is a {joint.type} joint')
