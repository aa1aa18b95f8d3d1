"""Reads the joints of a `pinocchio.Model` or a `mujoco.MjModel`, by their attributes alone."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from kinegen_runtime.conversion import joints
from kinegen_runtime.conversion.joints import Convention
from kinegen_runtime.mechanism import calls
from kinegen_runtime.mechanism.description import Description
from kinegen_runtime.native.poses import Pose


@dataclass(frozen=True)
class TheirJoint:
    name: str
    #: The type of ours that it stands for, or else their own name for it.
    type: str
    #: Its places in their positions, and in their velocities.
    positions: range
    velocities: range
    convention: Convention


SAME = Convention()
#: By a pattern for the name of Pinocchio's class.
_PINOCCHIO = {
    "R[XYZ]|RevoluteUnaligned": ("revolute", SAME),
    "RUB[XYZ]|RevoluteUnboundedUnaligned": ("revolute", joints.CosineAndSine()),
    "P[XYZ]|PrismaticUnaligned": ("prismatic", SAME),
    "Planar": ("planar", joints.PinocchioPlanar()),
    "Translation": ("translation", SAME),
    "Spherical": ("spherical", joints.PinocchioBall()),
    "FreeFlyer": ("floating", joints.PinocchioFree()),
}
#: In the order of MuJoCo's mjtJoint: the type, and the numbers of positions and velocities.
_MUJOCO = (("floating", 7, 6), ("spherical", 4, 3), ("prismatic", 1, 1), ("revolute", 1, 1))
#: What MuJoCo appends to the name of a URDF's planar joint, for the three that it makes of it.
_PLANAR_PARTS = ("_TX", "_TY", "_RZ")
#: How far two libraries' unit vectors may be apart, if they come from one file.
_AXIS_TOLERANCE = 1e-9


def their_joints(robot: Description, model: Any) -> list[TheirJoint]:
    if hasattr(model, "idx_qs"):
        return list(_of_pinocchio(model))
    if hasattr(model, "jnt_qposadr"):
        return list(_of_mujoco(robot, model))
    raise TypeError(f"give a pinocchio.Model or a mujoco.MjModel, not {type(model).__name__}")


def _of_pinocchio(model: Any) -> Iterator[TheirJoint]:
    for name, joint in list(zip(model.names, model.joints, strict=True))[1:]:  # Past the universe.
        if joint.nv:  # A mimic joint has none.
            kind = joint.shortname().removeprefix("JointModel")
            known = (found for pattern, found in _PINOCCHIO.items() if re.fullmatch(pattern, kind))
            kind, convention = next(known, (kind, SAME))
            positions, velocities = _span(joint.idx_q, joint.nq), _span(joint.idx_v, joint.nv)
            yield TheirJoint(name, kind, positions, velocities, convention)


def _of_mujoco(robot: Description, model: Any) -> Iterator[TheirJoint]:
    own_types = {joint.name: joint.type for joint in calls.manifest(robot).joints if joint.name}
    # What has no name is numbered, as by `Model.from_mjcf`.
    names, i = [model.joint(i).name or f"joint{i}" for i in range(model.njnt)], 0
    while i < len(names):
        name, (kind, nq, nv), count = names[i], _MUJOCO[model.jnt_type[i]], 1
        body, convention = (
            model.body(model.jnt_bodyid[i]).name or f"body{model.jnt_bodyid[i]}",
            SAME,
        )
        stem = name.removesuffix(_PLANAR_PARTS[0])
        is_planar = names[i : i + 3] == [stem + part for part in _PLANAR_PARTS]
        if is_planar and own_types.get(stem) == "planar":
            name, kind, nq, nv, count = stem, "planar", 3, 3, 3
            convention = _planar(robot, name, body, model.jnt_axis[i : i + 3])
        elif kind == "spherical" and own_types.get(name) == "ball":
            kind, convention = "ball", joints.SameBall()
        elif kind == "spherical":
            convention = joints.MujocoBall()
        elif kind == "floating":
            is_base = own_types.get(name) != "floating"
            convention = joints.MujocoFree(Pose() if is_base else _joint_frame(robot, name, body))
        positions, velocities = _span(model.jnt_qposadr[i], nq), _span(model.jnt_dofadr[i], nv)
        yield TheirJoint(name, kind, positions, velocities, convention)
        i += count


def _planar(robot: Description, joint: str, child: str, their_axes: Any) -> Convention:
    """Compares their axes with ours, which the child's Jacobian shows."""
    q = robot.neutral()
    q[robot.position_slice(joint)] = 0
    J = robot.jacobian(q, child)[:, robot.velocity_slice(joint)]
    to_child = robot.forward_kinematics(q, child).rotation.T
    own_axes = to_child @ np.column_stack([J[3:, :2], J[:3, -1]])
    to_theirs = their_axes @ own_axes
    if abs(abs(to_theirs[-1, -1]) - 1) > max(_AXIS_TOLERANCE, 100 * np.finfo(J.dtype).eps):
        raise ValueError(f'the planar joint "{joint}" has another normal in MuJoCo\'s model')
    return joints.MujocoPlanar(to_theirs)


def _joint_frame(robot: Description, joint: str, child: str) -> Pose:
    """Where a floating joint's child is at no displacement."""
    q = robot.neutral()
    q[robot.position_slice(joint)] = 0, 0, 0, 0, 0, 0, 1
    return robot.forward_kinematics(q, child)


def _span(start: int, count: int) -> range:
    return range(int(start), int(start) + count)
