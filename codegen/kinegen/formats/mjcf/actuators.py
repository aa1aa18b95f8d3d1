"""MuJoCo's actuators: their transmissions, activation dynamics, gains and biases."""

from __future__ import annotations

import math
from collections.abc import Container, Iterator
from typing import Any

import numpy as np

from kinegen.formats.mjcf.bodies import site_marker
from kinegen.formats.mjcf.compiled import Compiled
from kinegen.formats.mjcf.tendons import tendon
from kinegen.model.parameters import Parameter
from kinegen.model.soft.actuators import Actuator, Driving, Muscle, Servo, SharedForceLimit
from kinegen.model.soft.muscles import MuscleCurves
from kinegen.model.soft.scene import MIN_VALUE, UNBOUNDED
from kinegen.model.soft.transmissions import AtMarker

#: The entries of a gear, in the order of our velocities and wrenches.
_GEARS = {"ball": [0, 1, 2], "free": [3, 4, 5, 0, 1, 2], "site": [3, 4, 5, 0, 1, 2]}
_AFFINE_PARTS = "", ".length", ".rate"


def actuator(source: Compiled, a: int, variable: Container[str]) -> Driving:
    """One that is disabled keeps its control and its activation, and gives no force."""
    m, name, control = source.m, source.actuators[a], source.m.actuator_ctrladr[a]
    target, kind = _transmission(source, a)
    gear = m.actuator_gear[m.actuator_outadr[a]][_GEARS.get(kind, [0])]
    common = {"name": name, "gear": gear, "force_range": UNBOUNDED, **_dynamics(source, a)}
    if m.actuator_ctrllimited[control] and source.has("clampctrl"):
        common["control_range"] = m.actuator_ctrlrange[control]
    if not source.is_active(a):
        return Actuator(target, gain=0.0, **common)
    if m.actuator_forcelimited[a]:
        common["force_range"] = m.actuator_forcerange[a]
    has_length = kind != "free" and not (isinstance(target, AtMarker) and not target.reference)
    gain, bias = (_law(source, a, part, has_length) for part in ("gain", "bias"))

    def constant(part: str, value: float) -> Any:
        return Parameter(f"{name}.{part}", value) if name in variable else value

    def varying(part: str, law: Any) -> Any:
        if isinstance(law, MuscleCurves):
            return law._replace(force=constant(part, law.force))
        return [
            constant(part + end, x) if x else x for end, x in zip(_AFFINE_PARTS, law, strict=True)
        ]

    is_affine = not any(isinstance(law, MuscleCurves) for law in (gain, bias))
    if is_affine and gain[0] == -bias[1] > 0 and bias[2] <= 0 and not any([*gain[1:], bias[0]]):
        return Servo(target, kp=constant("kp", gain[0]), kv=constant("kv", -bias[2]), **common)
    return Actuator(target, gain=varying("gain", gain), bias=varying("bias", bias), **common)


def tendon_force_limits(source: Compiled) -> Iterator[SharedForceLimit]:
    m = source.m
    for t in np.flatnonzero(m.tendon_actfrclimited):
        own = np.flatnonzero(m.actuator_trnid[:, 0] == t)
        names = [
            source.actuators[a]
            for a in own
            if source.enum("mjtTrn", m.actuator_trntype[a]) == "tendon"
        ]
        if names:
            yield SharedForceLimit(tuple(names), m.tendon_actfrcrange[t], name=source.tendons[t])


def _transmission(source: Compiled, a: int) -> tuple[Any, str]:
    """What it acts on, and the type of that joint or else of the transmission."""
    m, kind = source.m, source.enum("mjtTrn", source.m.actuator_trntype[a])
    target, other = m.actuator_trnid[a]
    if kind == "tendon":
        return tendon(source, target), kind
    if kind in ("site", "slidercrank"):
        rod = float(m.actuator_cranklength[a]) if kind == "slidercrank" else None
        reference = site_marker(source, other) if other >= 0 else None
        return AtMarker(site_marker(source, target), reference, rod), kind
    return source.joints[target], source.joint_type(target)


def _dynamics(source: Compiled, a: int) -> dict[str, Any]:
    m = source.m
    if (kind := source.enum("mjtDyn", m.actuator_dyntype[a])) == "none":
        return {}
    found: dict[str, Any] = {"dynamics": kind, "early": bool(m.actuator_actearly[a])}
    if m.actuator_actlimited[a] and source.has("actuation"):
        found["activation_range"] = m.actuator_actrange[a]
    first, second, smoothing = m.actuator_dynprm[a, :3].tolist()
    if not source.is_active(a):
        found |= {"dynamics": "filter", "time_constant": math.inf}
    elif kind == "muscle":
        found["time_constant"] = max(first, MIN_VALUE), max(second, MIN_VALUE)
        found["smoothing"] = smoothing if smoothing >= MIN_VALUE else 0.0
    elif kind != "integrator":
        found["time_constant"] = max(first, MIN_VALUE)
    return found


def _law(source: Compiled, a: int, part: str, has_length: bool) -> Any:
    """The "gain" or the "bias": a muscle's curves, or the factors of (1, l, l̇)."""
    m, out = source.m, source.m.actuator_outadr[a]
    kind = source.enum(f"mjt{part.title()}", getattr(m, f"actuator_{part}type")[a])
    numbers = getattr(m, f"actuator_{part}prm")[a].tolist()
    if kind == "affine":
        return [numbers[0], numbers[1] if has_length else 0.0, numbers[2]]
    if kind != "muscle":
        return [numbers[0] if kind == "fixed" else 0.0, 0.0, 0.0]
    force, scale = numbers[2:4]
    shape = dict(zip(("lmin", "lmax", "vmax", "fpmax", "fvmax"), numbers[4:9], strict=True))
    return Muscle(
        name := source.actuators[a],
        name=name,
        force=force if force >= 0 else scale / max(m.actuator_acc0[out], MIN_VALUE),
        length_range=m.actuator_lengthrange[out],
        operating_range=numbers[:2],
        **shape,
    ).curves
