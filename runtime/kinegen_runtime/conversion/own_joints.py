"""Which link each of a robot's joints carries, and where the joint is. Its kinematics tell."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from kinegen_runtime.mechanism import calls
from kinegen_runtime.mechanism.mechanics import Mechanics
from kinegen_runtime.native.poses import Pose, pose_of
from kinegen_runtime.package.coordinates import Array


class OwnJoints:
    """A floating base is the joint whose name is empty."""

    def __init__(self, robot: Mechanics) -> None:
        manifest, self._robot = calls.manifest(robot), robot
        self.types = {joint.name: joint.type for joint in manifest.joints}
        #: Each link's parent, or None for the ground.
        self.parents = {link.name: link.parent for link in manifest.targets[: manifest.link_count]}

    def child(self, joint: str) -> str:
        return next(link for link, joints in self._parent_joints.items() if joint in joints)

    def towards_root(self, link: str | None) -> Iterator[str]:
        """The joints that support a link, starting with the nearest."""
        while link in self.parents:
            yield from self._parent_joints[link]
            link = self.parents[link]

    def pose_at_zero(self, joint: str, link: str) -> Pose:
        """The link's pose in the world when a planar or floating joint has no displacement."""
        poses = self._robot.forward_kinematics(self._zero(joint), link).matrix
        return pose_of(_same_in_all_rows(poses, link))

    def axes_at_zero(self, joint: str) -> Array:
        """The joint's columns of its child's Jacobian, in the world's axes."""
        child = self.child(joint)
        J = self._robot.jacobian(self._zero(joint), child)
        return _same_in_all_rows(J[..., self._robot.velocity_slice(joint)], child)

    def _zero(self, joint: str) -> Array:
        q = self._robot.neutral()
        is_floating = self.types[joint] == "floating"
        q[self._robot.position_slice(joint)] = (0, 0, 0, 0, 0, 0, 1) if is_floating else 0
        return q

    @cached_property
    def _parent_joints(self) -> dict[str, list[str]]:
        """For each link, the joint that moves it and not its parent, unless it is fixed."""
        robot, q = self._robot, self._robot.neutral()
        support: dict[str | None, set[str]] = {}
        for link in self.parents:
            J = robot.jacobian(q, link)
            support[link] = {j for j in self.types if J[..., robot.velocity_slice(j)].any()}
        return {
            link: sorted(support[link] - support.get(parent, set()))
            for link, parent in self.parents.items()
        }


def _same_in_all_rows(matrices: Array, link: str) -> Array:
    """A robot with parameters by row gives a batch."""
    rows = matrices.reshape(-1, *matrices.shape[-2:])
    if np.ptp(rows, axis=0).any():
        raise ValueError(f'the joint of "{link}" has a placement that differs by row')
    return np.array(rows[0], dtype=float)
