"""Reads the joints of a `pinocchio.Model` or a `mujoco.MjModel`, by their attributes alone."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from kinegen_runtime.conversion.own_joints import OwnJoints
from kinegen_runtime.native import conventions
from kinegen_runtime.native.conventions import Convention
from kinegen_runtime.native.poses import Pose, pose_of


@dataclass(frozen=True)
class TheirJoint:
    #: The name and the type of the joint of ours that it stands for, or else their own for them.
    name: str
    type: str
    #: Its indices in their positions, and in their velocities.
    positions: range
    velocities: range
    convention: Convention


SAME = Convention()
#: Our type of joint, by a pattern for the name of Pinocchio's class.
_PINOCCHIO = {
    "R[XYZ]|RevoluteUnaligned": ("revolute", SAME),
    "RUB[XYZ]|RevoluteUnboundedUnaligned": ("revolute", conventions.CosineAndSine()),
    "P[XYZ]|PrismaticUnaligned": ("prismatic", SAME),
    "Planar": ("planar", conventions.PinocchioPlanar()),
    "Translation": ("translation", SAME),
    "Spherical": ("spherical", SAME),
    "FreeFlyer": ("floating", conventions.Free(is_mujoco=False, before=Pose(), after=Pose())),
}
#: The names that Pinocchio makes up for an MJCF's unnamed joints, and for a body's several joints.
_MADE_UP = re.compile(r".*_free|.*Joint_\d+|Composite_.*")
#: In the order of MuJoCo's mjtJoint: the type, and the numbers of positions and velocities.
_MUJOCO = (("floating", 7, 6), ("spherical", 4, 3), ("prismatic", 1, 1), ("revolute", 1, 1))
#: What MuJoCo appends to the name of a URDF's planar joint, for the three that it makes of it.
_PLANAR_PARTS = ("_TX", "_TY", "_RZ")
#: How far two libraries' unit vectors may be apart, if they come from one file. float32 passes.
_AXIS_TOLERANCE = 1e-5


def their_joints(own: OwnJoints, model: Any) -> list[TheirJoint]:
    if hasattr(model, "idx_qs"):
        return list(_of_pinocchio(own, model))
    if hasattr(model, "jnt_qposadr"):
        return list(_of_mujoco(own, model))
    raise TypeError(f"give a pinocchio.Model or a mujoco.MjModel, not {type(model).__name__}")


def _of_pinocchio(own: OwnJoints, model: Any) -> Iterator[TheirJoint]:
    bodies = _pinocchio_bodies(own, model)
    for i in range(1, model.njoints):  # Joint 0 is the universe.
        joint, links = model.joints[i], bodies.get(i, {})
        is_composite = joint.shortname() == "JointModelComposite"
        parts = list(joint.extract().joints) if is_composite else [joint]
        names = [model.names[i]] * len(parts)
        if links and names[0] not in own.types and _MADE_UP.fullmatch(names[0]):
            supporting = list(islice(own.towards_root(next(iter(links))), len(parts)))
            names[: len(supporting)] = reversed(supporting)
        for name, part in zip(names, parts, strict=True):
            if not part.nv:  # A mimic joint
                continue
            kind = part.shortname().removeprefix("JointModel")
            known = (found for pattern, found in _PINOCCHIO.items() if re.fullmatch(pattern, kind))
            kind, convention = next(known, (kind, SAME))
            if kind == "spherical":
                kind, convention = _spherical(own, name, is_scalar_first=False)
            elif kind == "floating" and model.parents[i] == 0:
                placement = _pose(model.jointPlacements[i])
                convention = _free(own, name, placement, links, is_mujoco=False)
            positions, velocities = _span(part.idx_q, part.nq), _span(part.idx_v, part.nv)
            yield TheirJoint(name, kind, positions, velocities, convention)


def _pinocchio_bodies(own: OwnJoints, model: Any) -> dict[int, dict[str, Pose]]:
    """For each joint, those of our links that it carries, and their poses in its frame."""
    bodies: dict[int, dict[str, Pose]] = {}
    frames = (frame for frame in model.frames if frame.type.name == "BODY")
    for number, frame in enumerate(frames, 1):
        # Pinocchio adds "Bis" to the parent's name for an MJCF's unnamed body, and we number it.
        is_unnamed = frame.name not in own.parents and frame.name.endswith("Bis")
        if (link := f"body{number}" if is_unnamed else frame.name) in own.parents:
            bodies.setdefault(frame.parentJoint, {})[link] = _pose(frame.placement)
    return bodies


def _of_mujoco(own: OwnJoints, model: Any) -> Iterator[TheirJoint]:
    names, i = _mujoco_joint_names(model), 0
    while i < len(names):
        name, (kind, nq, nv), convention, count = names[i], _MUJOCO[model.jnt_type[i]], SAME, 1
        stem = name.removesuffix(_PLANAR_PARTS[0])
        is_planar = names[i : i + 3] == [stem + part for part in _PLANAR_PARTS]
        if is_planar and own.types.get(stem) == "planar":
            name, kind, nq, nv, count = stem, "planar", 3, 3, 3
            convention = _planar(own, name, model.jnt_axis[i : i + 3])
        elif kind == "spherical":
            kind, convention = _spherical(own, name, is_scalar_first=True)
        elif kind == "floating":
            body = model.body(model.jnt_bodyid[i]).name
            links = {body: Pose()} if body in own.parents else {}
            convention = _free(own, name, Pose(), links, is_mujoco=True)
        positions, velocities = _span(model.jnt_qposadr[i], nq), _span(model.jnt_dofadr[i], nv)
        yield TheirJoint(name, kind, positions, velocities, convention)
        i += count


def _mujoco_joint_names(model: Any) -> list[str]:
    """Those without a name are numbered, as by `Model.from_mjcf`."""
    names = [model.joint(i).name for i in range(model.njnt)]
    for i in [i for i, name in enumerate(names) if not name]:
        name = f"joint{i}"
        while name in names:
            name += "_"
        names[i] = name
    return names


def _spherical(own: OwnJoints, name: str, is_scalar_first: bool) -> tuple[str, Convention]:
    is_ball = own.types.get(name) == "ball"
    return "ball" if is_ball else "spherical", conventions.Spherical(is_scalar_first, is_ball)


def _free(
    own: OwnJoints, name: str, world_T_theirs: Pose, links: dict[str, Pose], is_mujoco: bool
) -> Convention:
    """The convention that gives a free body the same pose in both worlds.

    Their joint starts at `world_T_theirs`, and `links` are poses in the frame that it moves.
    """
    joint = name if own.types.get(name) == "floating" else ""
    if joint not in own.types:
        return SAME  # It matches no joint of ours, which the converter reports.
    child = own.child(joint)
    link, theirs_T_link = next(iter(links.items()), (child, Pose()))
    world_T_ours = own.pose_at_zero(joint, child)
    child_T_link = world_T_ours.inverse() @ own.pose_at_zero(joint, link)
    before, after = world_T_theirs.inverse() @ world_T_ours, child_T_link @ theirs_T_link.inverse()
    return conventions.Free(is_mujoco, before, after)


def _planar(own: OwnJoints, joint: str, their_axes: Any) -> Convention:
    """Compares their axes with ours, both in the child's frame."""
    J, R = own.axes_at_zero(joint), own.pose_at_zero(joint, own.child(joint)).rotation
    to_theirs = their_axes @ R.T @ np.column_stack([J[3:, :2], J[:3, -1]])
    if np.abs(to_theirs[-1, :2]).max() > _AXIS_TOLERANCE:
        raise ValueError(f'the planar joint "{joint}" has another normal in MuJoCo\'s model')
    return conventions.MujocoPlanar(to_theirs)


def _pose(placement: Any) -> Pose:
    return pose_of(np.array(placement.homogeneous))


def _span(start: int, count: int) -> range:
    return range(int(start), int(start) + count)
