"""Where the links are at one configuration, for placing markers by a point in the world."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kinegen.model.material_points import MeshPoint
from kinegen.model.records import GROUND, Ground, Joint, Matrix
from kinegen.model.tree.layout import Layout
from kinegen_runtime import Pose


@dataclass(frozen=True)
class Isometry:
    """`a_T_b` takes a point's coordinates x in frame b to R x + p in frame a."""

    R: Matrix
    p: Matrix

    def __matmul__(self, other: Isometry) -> Isometry:
        return Isometry(self.R @ other.R, self.p + self.R @ other.p)


def link_poses(layout: Layout, q: Matrix) -> dict[str | Ground, Isometry]:
    """Each link in the world, with a fixed root at the origin."""
    world_T: dict[str | Ground, Isometry] = {GROUND: Isometry(np.eye(3), np.zeros(3))}
    if layout.fixed_root is not None:
        world_T[layout.fixed_root] = world_T[GROUND]
    for joint in layout.joints:
        world_T_parent = world_T[joint.parent]
        if joint.site:
            world_T_parent = world_T_parent @ _deformed(joint.site, layout, q)
        parent_T_joint = Isometry(np.array(joint.origin.rotation), np.array(joint.origin.xyz))
        joint_T_child = _displacement(joint, joint_position(joint, layout, q))
        world_T[joint.child] = world_T_parent @ parent_T_joint @ joint_T_child
    return world_T


def joint_position(joint: Joint, layout: Layout, q: Matrix) -> Matrix:
    """Its own position coordinates, also if it is locked or mimics another."""
    if (drive := layout.drives.get(joint.child)) is None:
        return np.array(layout.held[joint.child])
    return drive.multiplier * q[drive.position :][: joint.position_count] + drive.offset


def _displacement(joint: Joint, q: Matrix) -> Isometry:
    R, p = np.eye(3), np.zeros(3)
    if joint.has_quaternion:
        R = Pose(rotation_xyzw=joint.xyzw(q)).rotation
    elif joint.type in ("revolute", "continuous", "planar"):
        R = _exp(np.array(joint.axis) * q[-1])
    if joint.type in ("translation", "floating"):
        p = q[:3]
    elif joint.type == "planar":
        p = joint.basis[:, :2] @ q[:2]
    elif joint.type == "prismatic":
        p = np.array(joint.axis) * q[0]
    return Isometry(R, p)


def _deformed(site: MeshPoint, layout: Layout, q: Matrix) -> Isometry:
    """A site in its modal link: the nodes' mean displacement, and their least-squares rotation."""
    link = layout.modal_links[site.link]
    amplitudes = q[layout.drives[link.coordinates_name].position :][: len(link.neutral)]
    nodes, weights = link.positions[list(site.nodes)], np.array(site.weights)
    shapes = [link.modes[3 * node : 3 * node + 3] for node in site.nodes]
    centre = weights @ nodes
    arms = np.cross(np.eye(3), (nodes - centre)[:, None])  # The cross-product matrix of each
    inertia = np.einsum("n,nba,nbc->ac", weights, arms, arms)
    rotations = np.linalg.solve(inertia, np.einsum("n,nab,nbk->ak", weights, arms, shapes))
    translations = np.einsum("n,nak->ak", weights, shapes)
    return Isometry(_exp(rotations @ amplitudes), centre + site.offset + translations @ amplitudes)


def _exp(rotation: Matrix) -> Matrix:
    """The matrix of a rotation vector."""
    angle = np.linalg.norm(rotation)
    quaternion = *rotation * np.sinc(angle / (2 * np.pi)) / 2, np.cos(angle / 2)
    return Pose(rotation_xyzw=quaternion).rotation
