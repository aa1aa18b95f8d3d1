"""Jacobians and the mass matrix of the rigid links, as numbers, for constants of the kernels."""

from __future__ import annotations

import numpy as np

from kinegen.model.records import GROUND, Ground, Joint, Matrix
from kinegen.model.tree.layout import Layout
from kinegen.model.tree.poses import Isometry

Poses = dict[str | Ground, Isometry]


def link_jacobians(layout: Layout, poses: Poses) -> dict[str, Matrix]:
    """Of each link at its centre of mass, in world axes and angular first."""
    still = np.zeros((6, layout.velocity_count))
    at_origin: dict[str | Ground, Matrix] = {GROUND: still, layout.fixed_root or GROUND: still}
    for joint in layout.joints:
        at_origin[joint.child] = J = at_origin[joint.parent].copy()
        if drive := layout.drives.get(joint.child):
            axes = _axes(joint, poses[joint.parent], poses[joint.child])
            J[:, drive.velocity :][:, : joint.velocity_count] += drive.multiplier * axes
    return {
        name: _shifted(at_origin[name], poses[name].p + poses[name].R @ link.com)
        for name, link in layout.links.items()
    }


def mass_matrix(layout: Layout, poses: Poses) -> Matrix:
    """Σ Jᵀ I J over the links, and the armature."""
    motions, momenta = [], []
    for name, J in link_jacobians(layout, poses).items():
        link, Jr = layout.links[name], poses[name].R.T @ J[:3]
        motions += [Jr, J[3:]]
        momenta += [np.array(link.inertia) @ Jr, link.mass * J[3:]]
    M = np.vstack(motions).T @ np.vstack(momenta)
    for joint in layout.joints:
        if drive := layout.drives.get(joint.child):
            own = drive.velocity + np.arange(joint.velocity_count)
            M[own, own] += joint.armature * drive.multiplier**2
    return np.asarray(M)


def _axes(joint: Joint, parent: Isometry, child: Isometry) -> Matrix:
    """A joint's motions at the world's origin, as columns."""
    R, axis = parent.R @ np.array(joint.origin.rotation), np.array(joint.axis)
    own = np.zeros((6, joint.velocity_count))
    if joint.has_quaternion:
        own = np.eye(6, joint.velocity_count)
    elif joint.type in ("prismatic", "translation"):
        own[3:] = axis[:, None] if joint.has_axis else np.eye(3)
    else:
        own[:3, -1], own[3:, :-1] = axis, joint.basis[:, : joint.velocity_count - 1]
    R = child.R if joint.type == "ball" else R
    return _shifted(np.vstack([R @ own[:3], R @ own[3:]]), -child.p)


def _shifted(motions: Matrix, by: Matrix) -> Matrix:
    x, y, z = by
    minus_skew = np.array([[0, z, -y], [-z, 0, x], [y, -x, 0]])
    return np.vstack([motions[:3], motions[3:] + minus_skew @ motions[:3]])
