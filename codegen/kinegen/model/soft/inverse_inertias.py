"""The inverse inertia J M⁻¹ Jᵀ of links and joints at the reference position: MuJoCo's invweight0.

It scales a row's regulariser R, and is a constant: run-time parameters have their defaults.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from kinegen.model.records import GROUND, Ground, Joint, Matrix
from kinegen.model.soft.item import Joints
from kinegen.model.soft.lengths import jacobian_rows
from kinegen.model.soft.model_items import GivenInverseInertias
from kinegen.model.tree.poses import Isometry, link_poses
from kinegen.model.tree.scope import Scope
from kinegen_runtime import ModelError

#: The least translational value, as a fraction of the rotational one times the lever arm squared.
#: A wheel on a fixed axle has zero, so MuJoCo's rows on it are rigid, and singular if several.
_NEARLY_RIGID = 1e-7


class InverseInertias:
    def __init__(self, scope: Scope, given: GivenInverseInertias) -> None:
        self._scope, self._layout, self._given = scope, scope.layout, given

    def of_link(self, link: str | Ground) -> tuple[float, float]:
        """A third of the trace of J M⁻¹ Jᵀ at its centre of mass, for translation and rotation."""
        if link is GROUND or link in self._given.links:
            return self._given.links.get(link, (0.0, 0.0))
        J = self._jacobians[link]
        angular, linear = np.diag(J @ self._M_inverse @ J.T).reshape(2, 3).mean(axis=1).tolist()
        return linear, angular

    def between(self, *ends: tuple[str | Ground, float]) -> tuple[float, float]:
        """`of_link` summed over links, each given with a lever arm from its centre of mass."""
        linear, angular, arms = np.transpose([(*self.of_link(link), arm) for link, arm in ends])
        return float(max(linear.sum(), _NEARLY_RIGID * angular @ arms**2)), float(angular.sum())

    def of_joints(self, joints: Joints) -> float:
        """J M⁻¹ Jᵀ of a joint or tendon, and the mean over the axes of a ball joint."""
        if joints in self._given.joints:
            return self._given.joints[joints]
        each = [
            sum(a * b * self._M_inverse[i, j] for i, a in J for j, b in J)
            for J in jacobian_rows(self._scope, joints)
        ]
        return float(np.mean(each or 0.0))

    @cached_property
    def _poses(self) -> dict[str | Ground, Isometry]:
        return link_poses(self._layout, np.array(self._layout.neutral))

    @cached_property
    def _jacobians(self) -> dict[str, Matrix]:
        """Of each link at its centre of mass, angular first."""
        layout, poses = self._layout, self._poses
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

    @cached_property
    def _M_inverse(self) -> Matrix:
        M = np.zeros((self._layout.velocity_count,) * 2)
        for name, link in self._layout.links.items():
            Jr, Jp = self._poses[name].R.T @ self._jacobians[name][:3], self._jacobians[name][3:]
            M += link.mass * Jp.T @ Jp + Jr.T @ np.array(link.inertia) @ Jr
        for joint in self._layout.joints:
            if drive := self._layout.drives.get(joint.child):
                own = drive.velocity + np.arange(joint.velocity_count)
                M[own, own] += joint.armature * drive.multiplier**2
        try:
            root = np.linalg.inv(np.linalg.cholesky(M))
        except np.linalg.LinAlgError:
            raise ModelError(
                "the mass matrix is singular at the reference position, and contacts, limits and "
                "dry friction are scaled by its inverse. Give the links mass and inertia, add "
                "armature, or lock the joints that move nothing"
            ) from None
        return np.asarray(root.T @ root, dtype=float)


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
    return np.vstack([motions[:3], motions[3:] + np.cross(motions[:3], by, axis=0)])
