"""What acts on MuJoCo's joints and tendons: limits, friction and springs."""

from __future__ import annotations

from collections.abc import Iterator

from kinegen.formats.mjcf.bodies import position, reflected
from kinegen.formats.mjcf.compiled import Compiled
from kinegen.formats.mjcf.geoms import softness
from kinegen.formats.mjcf.tendons import tendon
from kinegen.model.items.assembly import SceneItem
from kinegen.model.soft.joint_items import (
    DryFriction,
    EffortLimit,
    JointLimit,
    JointSpringDamper,
)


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
