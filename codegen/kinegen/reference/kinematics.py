"""Every link's pose and Jacobians in the world, straight from the model's records."""

from __future__ import annotations

import numpy as np

from kinegen.model.records import GROUND, Ground, Joint, Matrix
from kinegen.model.tree.layout import Layout
from kinegen.reference import rotation
from kinegen.reference.frames import MovingFrame
from kinegen.reference.material_points import material_frame


def link_frames(
    layout: Layout, base: Matrix, q: Matrix, qd: Matrix
) -> dict[str | Ground, MovingFrame]:
    frames: dict[str | Ground, MovingFrame] = {GROUND: MovingFrame.fixed(np.eye(4), qd)}
    if layout.fixed_root is not None:
        frames[layout.fixed_root] = MovingFrame.fixed(base, qd)
    for joint in layout.joints:
        parent = (
            material_frame(layout, frames, joint.site, q) if joint.site else frames[joint.parent]
        )
        side = parent.carrying(joint.origin.xyz, joint.origin.rotation)
        position, rates = joint_coordinates(layout, joint, q)
        xyz, R, axes = _motion(joint, position)
        child = side.moving(xyz, R, axes[:3] @ rates, axes[3:] @ rates)
        if joint.type == "ball":  # Its axes turn with the child.
            turning = rotation.skew(child.w - side.w) @ (child.Jw - side.Jw)
            child = child._replace(Jw_dot=child.Jw_dot + turning)
        frames[joint.child] = child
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


def displaced(joint: Joint, q: Matrix, step: Matrix) -> Matrix:
    """A joint's position after a tangent step."""
    if joint.type == "ball":
        return np.roll(rotation.turned(joint.xyzw(q), _motion(joint, q)[1] @ step), 1)
    if joint.has_quaternion:
        return np.append(q[:-4] + step[3:], rotation.turned(q[-4:], step[:3]))
    return q + step


def displacement(joint: Joint, start: Matrix, end: Matrix) -> Matrix:
    """The tangent step from one of a joint's positions to another."""
    if not joint.has_quaternion:
        return end - start
    factors = joint.xyzw(end), joint.xyzw(start) * (-1, -1, -1, 1)
    turn = rotation.product(*(factors[::-1] if joint.type == "ball" else factors))
    return np.append(rotation.vector_of(turn), (end - start)[:-4])


def _motion(joint: Joint, q: Matrix) -> tuple[Matrix, Matrix, Matrix]:
    """The child's position and rotation, and the joint's axes, in its parent-side frame."""
    axis, zero = np.array(joint.axis), np.zeros(3)
    match joint.type:
        case "revolute" | "continuous":
            return zero, rotation.about(axis, q[0]), np.eye(6, 3) @ axis[:, None]
        case "prismatic":
            return axis * q[0], np.eye(3), np.eye(6, 3, -3) @ axis[:, None]
        case "planar":
            axes = np.zeros((6, 3))
            axes[3:, :2], axes[:3, 2] = joint.basis[:, :2], axis
            return joint.basis[:, :2] @ q[:2], rotation.about(axis, q[2]), axes
        case "translation":
            return q, np.eye(3), np.eye(6, 3, -3)
        case "spherical":
            return zero, rotation.from_quaternion(q), np.eye(6, 3)
        case "ball":
            R = rotation.from_quaternion(joint.xyzw(q))
            return zero, R, np.vstack([R, np.zeros((3, 3))])
        case "floating":
            return q[:3], rotation.from_quaternion(q[3:]), np.eye(6)
    return zero, np.eye(3), np.zeros((6, 0))
