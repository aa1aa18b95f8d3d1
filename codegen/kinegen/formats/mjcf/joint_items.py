"""What acts on MuJoCo's joints and tendons: limits, friction, springs and actuators."""

from __future__ import annotations

from collections.abc import Container, Iterator
from typing import Any

from kinegen.formats.mjcf.bodies import position, reflected
from kinegen.formats.mjcf.compiled import Compiled
from kinegen.formats.mjcf.geoms import softness
from kinegen.formats.mjcf.tendons import tendon
from kinegen.model.items.assembly import SceneItem
from kinegen.model.parameters import Parameter
from kinegen.model.soft.joint_items import (
    Actuator,
    Driving,
    DryFriction,
    EffortLimit,
    JointLimit,
    JointSpringDamper,
    Servo,
)
from kinegen.model.soft.scene import UNBOUNDED

#: The entries of a gear, in the order of our velocities.
_GEARS = {"ball": [0, 1, 2], "free": [3, 4, 5, 0, 1, 2]}
_GAIN = ("gain", "gain.length", "gain.rate")
_BIAS = ("bias", "bias.length", "bias.rate")


def on_joint(source: Compiled, j: int) -> Iterator[SceneItem]:
    m, name, k = source.m, source.joints[j], source.m.jnt_dofadr[j]
    if m.jnt_limited[j] and source.has_rows("limit"):
        soft = softness(m.jnt_solref[j], m.jnt_solimp[j])
        yield JointLimit(name, m.jnt_range[j], margin=m.jnt_margin[j], **soft)
    if m.dof_frictionloss[k] > 0 and source.has_rows("frictionloss"):
        yield DryFriction(name, m.dof_frictionloss[k], **softness(m.dof_solref[k], m.dof_solimp[k]))
    if m.jnt_stiffness[j] and source.has("spring"):
        rest = position(source, j, m.qpos_spring)
        yield JointSpringDamper(name, stiffness=m.jnt_stiffness[j], rest=rest)
    if m.jnt_actfrclimited[j] and source.has("actuation"):
        yield EffortLimit(name, m.jnt_actfrcrange[j])


def on_tendon(source: Compiled, t: int) -> Iterator[SceneItem]:
    m, joints = source.m, tendon(source, t)
    if m.tendon_limited[t] and source.has_rows("limit"):
        soft = softness(m.tendon_solref_lim[t], m.tendon_solimp_lim[t])
        yield JointLimit(joints, m.tendon_range[t], margin=m.tendon_margin[t], **soft)
    if m.tendon_frictionloss[t] > 0 and source.has_rows("frictionloss"):
        soft = softness(m.tendon_solref_fri[t], m.tendon_solimp_fri[t])
        yield DryFriction(joints, m.tendon_frictionloss[t], **soft)
    stiffness = m.tendon_stiffness[t] if source.has("spring") else 0.0
    damping = m.tendon_damping[t] + reflected(source, m.actuator_damping, "tendon", t)
    damping = damping if source.has("damper") else 0.0
    if stiffness or damping:
        rest = m.tendon_lengthspring[t]
        yield JointSpringDamper(joints, stiffness=stiffness, damping=damping, rest=rest)


def actuator(source: Compiled, a: int, variable: Container[str]) -> Driving:
    """One that is disabled keeps its control, and gives no force."""
    m, name = source.m, source.actuators[a]
    target, control = m.actuator_trnid[a, 0], m.actuator_ctrladr[a]
    is_on_tendon = source.enum("mjtTrn", m.actuator_trntype[a]) == "tendon"
    joint = tendon(source, target) if is_on_tendon else source.joints[target]
    kind = "tendon" if is_on_tendon else source.joint_type(target)
    gear = m.actuator_gear[m.actuator_outadr[a]][_GEARS.get(kind, [0])]
    common: dict[str, Any] = {"name": name, "gear": gear, "force_range": UNBOUNDED}
    if m.actuator_ctrllimited[control] and source.has("clampctrl"):
        common["control_range"] = m.actuator_ctrlrange[control]
    if not source.is_active(a):
        return Actuator(joint, gain=0.0, **common)
    if m.actuator_forcelimited[a]:
        common["force_range"] = m.actuator_forcerange[a]
    gain, bias = m.actuator_gainprm[a, :3].tolist(), m.actuator_biasprm[a, :3].tolist()
    if source.enum("mjtGain", m.actuator_gaintype[a]) == "fixed":
        gain[1:] = 0.0, 0.0
    if source.enum("mjtBias", m.actuator_biastype[a]) == "none":
        bias = [0.0, 0.0, 0.0]
    if kind == "free":  # Its length is zero.
        gain[1] = bias[1] = 0.0

    def constant(part: str, value: float) -> Any:
        return Parameter(f"{name}.{part}", value) if name in variable else value

    if gain[0] == -bias[1] > 0 and bias[2] <= 0 and not any([*gain[1:], bias[0]]):
        return Servo(joint, kp=constant("kp", gain[0]), kv=constant("kv", -bias[2]), **common)
    gain, bias = (
        [constant(part, x) if x else x for part, x in zip(parts, law, strict=True)]
        for parts, law in ((_GAIN, gain), (_BIAS, bias))
    )
    return Actuator(joint, gain=gain, bias=bias, **common)
