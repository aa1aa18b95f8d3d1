"""Every link's pose and Jacobians in the world, straight from the model's records."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kinegen.model.records import GROUND, Ground, Joint, Matrix
from kinegen.model.tree.layout import Layout
from kinegen.reference import rotation
from kinegen.reference.rotation import skew
from kinegen.reference.sites import site_frame


@dataclass(frozen=True)
class Frame:
    """A moving frame: w = Jw qd is its angular velocity, and v = Jv qd that of its origin."""

    R: Matrix
    p: Matrix
    Jw: Matrix
    Jv: Matrix
    Jw_dot: Matrix
    Jv_dot: Matrix
    qd: Matrix

    @staticmethod
    def fixed(pose: Matrix, qd: Matrix) -> Frame:
        zero = np.zeros((3, len(qd)))
        return Frame(pose[:3, :3], pose[:3, 3], zero, zero, zero, zero, qd)

    @property
    def w(self) -> Matrix:
        return self.Jw @ self.qd

    @property
    def v(self) -> Matrix:
        return self.Jv @ self.qd

    @property
    def matrix(self) -> Matrix:
        return np.vstack([np.column_stack([self.R, self.p]), [0, 0, 0, 1]])

    @property
    def J(self) -> Matrix:
        return np.vstack([self.Jw, self.Jv])

    @property
    def J_dot(self) -> Matrix:
        return np.vstack([self.Jw_dot, self.Jv_dot])

    def carrying(self, xyz: object, R: object = None) -> Frame:
        """A frame that is fixed in this one."""
        r = self.R @ np.asarray(xyz, dtype=float)
        Jv = self.Jv - skew(r) @ self.Jw
        Jv_dot = self.Jv_dot - skew(r) @ self.Jw_dot - skew(skew(self.w) @ r) @ self.Jw
        turned = self.R if R is None else self.R @ np.asarray(R, dtype=float)
        return Frame(turned, self.p + r, self.Jw, Jv, self.Jw_dot, Jv_dot, self.qd)

    def moving(self, xyz: Matrix, R: Matrix, turns: Matrix, slides: Matrix) -> Frame:
        """A frame that turns at `turns` @ qd and slides at `slides` @ qd in this one's axes."""
        carried, turns, slides = self.carrying(xyz, R), self.R @ turns, self.R @ slides
        return Frame(
            carried.R,
            carried.p,
            carried.Jw + turns,
            carried.Jv + slides,
            carried.Jw_dot + skew(self.w) @ turns,
            carried.Jv_dot + skew(self.w) @ slides - skew(slides @ self.qd) @ self.Jw,
            self.qd,
        )


def link_frames(layout: Layout, base: Matrix, q: Matrix, qd: Matrix) -> dict[str | Ground, Frame]:
    frames: dict[str | Ground, Frame] = {GROUND: Frame.fixed(np.eye(4), qd)}
    if layout.fixed_root is not None:
        frames[layout.fixed_root] = Frame.fixed(base, qd)
    for joint in layout.joints:
        parent = site_frame(layout, frames, joint.site, q) if joint.site else frames[joint.parent]
        side = parent.carrying(joint.origin.xyz, joint.origin.rotation)
        position, rates = joint_coordinates(layout, joint, q)
        xyz, R, axes = _motion(joint, position)
        frames[joint.child] = side.moving(xyz, R, axes[:3] @ rates, axes[3:] @ rates)
    return frames


def joint_coordinates(layout: Layout, joint: Joint, q: Matrix) -> tuple[Matrix, Matrix]:
    """A joint's position, and the matrix that takes qd to its velocity."""
    count, G = joint.velocity_count, layout.velocity_count
    if joint.child in layout.held:
        return np.array(layout.held[joint.child]), np.zeros((count, G))
    drive = layout.drives[joint.child]
    own = q[drive.position : drive.position + joint.position_count]
    return drive.multiplier * own + drive.offset, drive.multiplier * np.eye(
        count, G, drive.velocity
    )


def _motion(joint: Joint, q: Matrix) -> tuple[Matrix, Matrix, Matrix]:
    """The child's position and rotation, and the joint's axes, in its parent-side frame."""
    axis, zero = np.array(joint.axis), np.zeros(3)
    match joint.type:
        case "revolute" | "continuous":
            return zero, rotation.from_vector(axis * q[0]), np.append(axis, zero)[:, None]
        case "prismatic":
            return axis * q[0], np.eye(3), np.append(zero, axis)[:, None]
        case "planar":
            axes = np.zeros((6, 3))
            axes[3:, :2], axes[:3, 2] = joint.basis[:, :2], axis
            return joint.basis[:, :2] @ q[:2], rotation.from_vector(axis * q[2]), axes
        case "translation":
            return q, np.eye(3), np.eye(6, 3, -3)
        case "spherical":
            return zero, rotation.from_vector(rotation.vector_of(q)), np.eye(6, 3)
        case "floating":
            return q[:3], rotation.from_vector(rotation.vector_of(q[3:])), np.eye(6)
    return zero, np.eye(3), np.zeros((6, 0))
