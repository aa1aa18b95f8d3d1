"""Every link's pose and Jacobians in the world, straight from the model's records."""

from __future__ import annotations

import numpy as np

from kinegen.model.records import GROUND, Ground, Joint, Matrix
from kinegen.model.tree.layout import Layout
from kinegen.reference import rotation
from kinegen.reference.frames import MovingFrame
from kinegen.reference.sites import site_frame


def link_frames(
    layout: Layout, base: Matrix, q: Matrix, qd: Matrix
) -> dict[str | Ground, MovingFrame]:
    frames: dict[str | Ground, MovingFrame] = {GROUND: MovingFrame.fixed(np.eye(4), qd)}
    if layout.fixed_root is not None:
        frames[layout.fixed_root] = MovingFrame.fixed(base, qd)
    for joint in layout.joints:
        parent = site_frame(layout, frames, joint.site, q) if joint.site else frames[joint.parent]
        side = parent.carrying(joint.origin.xyz, joint.origin.rotation)
        position, rates = joint_coordinates(layout, joint, q)
        xyz, R, axes = _motion(joint, position)
        frames[joint.child] = side.moving(xyz, R, axes[:3] @ rates, axes[3:] @ rates)
    return frames


def joint_coordinates(layout: Layout, joint: Joint, q: Matrix) -> tuple[Matrix, Matrix]:
    """A joint's position, and the matrix that takes qd to its velocity."""
    count, dof = joint.velocity_count, layout.velocity_count
    if joint.child in layout.held:
        return np.array(layout.held[joint.child]), np.zeros((count, dof))
    drive = layout.drives[joint.child]
    own = q[drive.position : drive.position + joint.position_count]
    rates = drive.multiplier * np.eye(count, dof, drive.velocity)
    return drive.multiplier * own + drive.offset, rates


def _motion(joint: Joint, q: Matrix) -> tuple[Matrix, Matrix, Matrix]:
    """The child's position and rotation, and the joint's axes, in its parent-side frame."""
    axis, zero = np.array(joint.axis), np.zeros(3)
    match joint.type:
        case "revolute" | "continuous":
            return zero, rotation.about(axis, q[0]), np.append(axis, zero)[:, None]
        case "prismatic":
            return axis * q[0], np.eye(3), np.append(zero, axis)[:, None]
        case "planar":
            axes = np.zeros((6, 3))
            axes[3:, :2], axes[:3, 2] = joint.basis[:, :2], axis
            return joint.basis[:, :2] @ q[:2], rotation.about(axis, q[2]), axes
        case "translation":
            return q, np.eye(3), np.eye(6, 3, -3)
        case "spherical":
            return zero, rotation.from_vector(rotation.vector_of(q)), np.eye(6, 3)
        case "floating":
            return q[:3], rotation.from_vector(rotation.vector_of(q[3:])), np.eye(6)
    return zero, np.eye(3), np.zeros((6, 0))
