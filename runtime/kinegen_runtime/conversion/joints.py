"""How another library writes each type of joint. Arrays are a joint's part, and may be batches."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kinegen_runtime.native.poses import Pose
from kinegen_runtime.package.abi import Status
from kinegen_runtime.package.coordinates import Array

_SCALAR_FIRST, _SCALAR_LAST = [3, 0, 1, 2], [1, 2, 3, 0]


class Convention:
    """Theirs are the velocities T(q)·qd, with an orthogonal T. By default nothing differs."""

    def their_position(self, q: Array) -> Array:
        return q

    def own_position(self, theirs: Array) -> Array:
        return theirs

    def axes(self, q: Array) -> Array:
        """T"""
        return np.eye(q.shape[-1])

    def drift(self, q: Array, qd: Array) -> Array:
        """Tᵀ·Ṫ·qd: what is added to qdd before T turns it into their acceleration."""
        return np.zeros_like(qd)


class CosineAndSine(Convention):
    """Pinocchio's continuous joint. It forgets whole turns."""

    def their_position(self, q: Array) -> Array:
        return _joined(np.cos(q), np.sin(q))

    def own_position(self, theirs: Array) -> Array:
        if not theirs.any(axis=-1).all():
            raise ValueError("q holds a cosine and a sine that are both zero; no turn is (1, 0)")
        return np.arctan2(theirs[..., 1:], theirs[..., :1])


class PinocchioPlanar(Convention):
    """The angle as its cosine and sine, and the velocity in the child's axes."""

    def their_position(self, q: Array) -> Array:
        return _joined(q[..., :2], CosineAndSine().their_position(q[..., 2:]))

    def own_position(self, theirs: Array) -> Array:
        return _joined(theirs[..., :2], CosineAndSine().own_position(theirs[..., 2:]))

    def axes(self, q: Array) -> Array:
        half = q[..., 2:] / 2
        return _to_child(_joined(0 * half, 0 * half, np.sin(half), np.cos(half)))

    def drift(self, q: Array, qd: Array) -> Array:
        return qd[..., 2:] * qd[..., [1, 0, 2]] * (1, -1, 0)


class PinocchioBall(Convention):
    """The angular velocity in the child's axes."""

    def their_position(self, q: Array) -> Array:
        return _unit(q)

    def own_position(self, theirs: Array) -> Array:
        return _unit(theirs)

    def axes(self, q: Array) -> Array:
        return _to_child(q)


class PinocchioFree(Convention):
    """Linear first, and both velocities in the child's axes."""

    def their_position(self, q: Array) -> Array:
        return _joined(q[..., :3], _unit(q[..., 3:]))

    def own_position(self, theirs: Array) -> Array:
        return self.their_position(theirs)

    def axes(self, q: Array) -> Array:
        to_child = _to_child(q[..., 3:])
        return _linear_first(to_child, to_child)

    def drift(self, q: Array, qd: Array) -> Array:
        angular, linear = qd[..., :3], qd[..., 3:]
        return _joined(np.zeros_like(angular), -np.cross(angular, linear))


@dataclass(frozen=True)
class MujocoPlanar(Convention):
    """Two slides and a hinge, whose axes need not be ours."""

    to_theirs: Array

    def their_position(self, q: Array) -> Array:
        return q @ self.to_theirs.T

    def own_position(self, theirs: Array) -> Array:
        return theirs @ self.to_theirs

    def axes(self, q: Array) -> Array:
        return self.to_theirs


class MujocoBall(PinocchioBall):
    """The same, with the quaternion's scalar first."""

    def their_position(self, q: Array) -> Array:
        return _unit(q)[..., _SCALAR_FIRST]

    def own_position(self, theirs: Array) -> Array:
        return _unit(theirs)[..., _SCALAR_LAST]


class SameBall(PinocchioBall):
    """Our ball joint, which is MuJoCo's."""

    def axes(self, q: Array) -> Array:
        return np.eye(3)


@dataclass(frozen=True)
class MujocoFree(Convention):
    """The child's pose and linear velocity in the world, then its angular velocity in its axes."""

    #: The frame that our coordinates are measured in.
    world_T_joint: Pose

    def their_position(self, q: Array) -> Array:
        moved = _moved(self.world_T_joint, q)
        return _joined(moved[..., :3], MujocoBall().their_position(moved[..., 3:]))

    def own_position(self, theirs: Array) -> Array:
        in_world = _joined(theirs[..., :3], MujocoBall().own_position(theirs[..., 3:]))
        return _moved(self.world_T_joint.inverse(), in_world)

    def axes(self, q: Array) -> Array:
        return _linear_first(self.world_T_joint.rotation, _to_child(q[..., 3:]))


def _joined(*parts: Array) -> Array:
    return np.concatenate(parts, axis=-1)


def _unit(quaternion: Array) -> Array:
    length: Array = np.linalg.norm(quaternion, axis=-1, keepdims=True)
    if not (length.all() and np.isfinite(length).all()):
        raise Status.ZERO_QUATERNION.error("q")
    return quaternion / length


def _to_child(quaternion: Array) -> Array:
    return Pose(rotation_xyzw=quaternion).rotation.swapaxes(-1, -2)


def _linear_first(linear: Array, angular: Array) -> Array:
    """The matrix that swaps the halves of a six-vector, and turns each of them."""
    T = np.zeros((*angular.shape[:-2], 6, 6))
    T[..., :3, 3:], T[..., 3:, :3] = linear, angular
    return T


def _moved(frame: Pose, q: Array) -> Array:
    """A position and a quaternion, from a frame to its parent. The quaternion keeps its sign."""
    x, y, z, w = frame.rotation_xyzw
    product = np.array([[w, -z, y, x], [z, w, -x, y], [-y, x, w, z], [-x, -y, -z, w]])
    return _joined(frame.translation + q[..., :3] @ frame.rotation.T, q[..., 3:] @ product.T)
