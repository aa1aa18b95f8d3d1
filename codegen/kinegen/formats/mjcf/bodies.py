"""MuJoCo's bodies, joints and sites as links, joints and markers."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from kinegen.formats.mjcf.compiled import Compiled, fresh, xyzw
from kinegen.model.builder import BaseModel
from kinegen.model.items.markers import MarkerBodyRigid
from kinegen.model.records import JointType, Matrix, MocapJoint
from kinegen_runtime import Pose

_TYPES: dict[str, JointType] = {
    "free": "floating",
    "ball": "ball",
    "slide": "prismatic",
    "hinge": "revolute",
}


def add_bodies(model: BaseModel, source: Compiled) -> None:
    m, joint_names = source.m, set(source.joints)
    for b in range(1, m.nbody):
        model.add_link(
            source.bodies[b],
            mass=m.body_mass[b],
            com=m.body_ipos[b],
            inertia=m.body_inertia[b],
            quat_xyzw=xyzw(m.body_iquat[b]),
            where=source.where,
        )
    for b in range(1, m.nbody):
        _attach(model, source, b, joint_names)
    for s in range(m.nsite):
        model.add(site_marker(source, s))


def site_marker(source: Compiled, s: int) -> MarkerBodyRigid:
    m = source.m
    link, turn = source.link(m.site_bodyid[s]), xyzw(m.site_quat[s])
    return MarkerBodyRigid(link, m.site_pos[s], quat_xyzw=turn, name=source.sites[s])


def _attach(model: BaseModel, source: Compiled, b: int, joint_names: set[str]) -> None:
    """A joint moves its body about its own point, by its position less the reference.

    Each but the last carries a link without mass, and so does the last if it is off the origin.
    """
    m, body = source.m, source.bodies[b]
    parent = source.link(m.body_parentid[b])
    # The body's frame in the last link, before the next joint moves it.
    xyz, turn = m.body_pos[b], m.body_quat[b]
    joints = range(m.body_jntadr[b], m.body_jntadr[b] + m.body_jntnum[b])
    for j in joints:
        kind, name = _TYPES[source.joint_type(j)], source.joints[j]
        pivot = m.jnt_pos[j] if kind in ("revolute", "ball") else np.zeros(3)
        child = body
        if j != joints[-1] or pivot.any():
            child = model.add_link(fresh(f"{name}.frame", source.targets))
        xyz, turn = _at_zero(source, j, xyz + _rotation(turn) @ pivot, turn)
        origin: dict[str, Any] = {"xyz": xyz, "quat_xyzw": xyzw(turn), "where": source.where}
        model.add_joint(name, kind, parent, child, **origin, **_numbers(source, j))
        parent, xyz, turn = child, -pivot, np.array([1.0, 0, 0, 0])
    if parent != body:
        name = fresh(f"{body}.fixed", joint_names)
        model.add_joint(name, "fixed", parent, body, xyz=xyz, quat_xyzw=xyzw(turn))
        if m.body_mocapid[b] >= 0:
            pose = tuple(map(float, (*xyz, *xyzw(turn))))
            model._joints[name] = MocapJoint(**vars(model._joints[name]), pose=pose)


def _at_zero(source: Compiled, j: int, xyz: Matrix, turn: Matrix) -> tuple[Matrix, Matrix]:
    """A joint's frame at position zero, from that at its reference."""
    m, kind = source.m, source.joint_type(j)
    axis, reference = m.jnt_axis[j], m.qpos0[m.jnt_qposadr[j]]
    if kind == "free":
        return np.zeros(3), np.array([1.0, 0, 0, 0])
    if kind == "slide":
        return xyz - reference * _rotation(turn) @ axis, turn
    if kind == "hinge" and reference:
        back = np.append(math.cos(reference / 2), -math.sin(reference / 2) * axis)
        turned = np.zeros(4)
        source.mujoco.mju_mulQuat(turned, turn, back)
        return xyz, turned
    return xyz, turn


def _numbers(source: Compiled, j: int) -> dict[str, Any]:
    m, k = source.m, source.m.jnt_dofadr[j]
    damping = m.dof_damping[k] + reflected(source, m.actuator_damping, "joint", j)
    numbers = {
        "axis": m.jnt_axis[j],
        "reference": position(source, j, m.qpos0),
        "armature": m.dof_armature[k] + reflected(source, m.actuator_armature, "joint", j),
        "damping": damping if source.has("damper") else 0.0,
    }
    if m.jnt_limited[j]:
        numbers["limits"] = m.jnt_range[j]
    if m.jnt_actfrclimited[j]:
        numbers["effort_limit"] = np.abs(m.jnt_actfrcrange[j]).max()
    return numbers


def reflected(source: Compiled, amounts: Matrix, kind: str, target: int) -> float:
    """What the actuators on a "joint" or "tendon" add to its damping or its armature."""
    m = source.m
    return sum(
        float(amounts[a] * m.actuator_gear[m.actuator_outadr[a], 0] ** 2)
        for a in np.flatnonzero((amounts != 0) & (m.actuator_trnid[:, 0] == target))
        if source.enum("mjtTrn", m.actuator_trntype[a]).startswith(kind)
    )


def position(source: Compiled, j: int, qpos: Matrix) -> list[float]:
    """A joint's part of MuJoCo's positions, as ours."""
    own, kind = qpos[source.m.jnt_qposadr[j] :].tolist(), source.joint_type(j)
    return [*own[:3], *xyzw(own[3:7])] if kind == "free" else own[: 4 if kind == "ball" else 1]


def velocity(source: Compiled, j: int, qpos: Matrix, qvel: Matrix) -> list[float]:
    own, kind = qvel[source.m.jnt_dofadr[j] :].tolist(), source.joint_type(j)
    if kind == "free":
        return [*_rotation(qpos[source.m.jnt_qposadr[j] :][3:7]) @ own[3:6], *own[:3]]
    return list(own[: 3 if kind == "ball" else 1])


def _rotation(wxyz: Matrix) -> Matrix:
    return Pose(rotation_xyzw=xyzw(wxyz)).rotation
