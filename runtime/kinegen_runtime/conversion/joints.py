"""How another library writes each type of joint. Arrays are a joint's part, and may be batches."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kinegen_runtime.native.poses import Pose
from kinegen_runtime.package.abi import Status
from kinegen_runtime.package.coordinates import Array

_SCALAR_FIRST, _SCALAR_LAST = [3, 0, 1, 2], [1, 2, 3, 0]


class Convention:
    """Their velocity is T(q)·qd, their acceleration T·(qdd + drift), and their effort T⁻ᵀ·forces.

    By default nothing differs.
    """

    def their_position(self, q: Array) -> Array:
        return q

    def own_position(self, theirs: Array) -> Array:
        return theirs

    def axes(self, q: Array) -> Array:
        """T"""
        return np.eye(q.shape[-1])

    def drift(self, q: Array, qd: Array) -> Array:
        """T⁻¹·Ṫ·qd"""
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


class PinocchioSpherical(Convention):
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


class MujocoSpherical(PinocchioSpherical):
    """The same, with the quaternion's scalar first."""

    def their_position(self, q: Array) -> Array:
        return _unit(q)[..., _SCALAR_FIRST]

    def own_position(self, theirs: Array) -> Array:
        return _unit(theirs)[..., _SCALAR_LAST]


class MujocoBall(PinocchioSpherical):
    """For our ball joint, which is MuJoCo's."""

    def axes(self, q: Array) -> Array:
        return np.eye(3)


class PinocchioBall(MujocoBall):
    """For our ball joint: the same, with the quaternion's scalar last."""

    def their_position(self, q: Array) -> Array:
        return _unit(q)[..., _SCALAR_LAST]

    def own_position(self, theirs: Array) -> Array:
        return _unit(theirs)[..., _SCALAR_FIRST]


class MujocoFree(Convention):
    """Scalar first; the linear velocity in the world's axes, then the angular in the child's."""

    def their_position(self, q: Array) -> Array:
        return _joined(q[..., :3], MujocoSpherical().their_position(q[..., 3:]))

    def own_position(self, theirs: Array) -> Array:
        return _joined(theirs[..., :3], MujocoSpherical().own_position(theirs[..., 3:]))

    def axes(self, q: Array) -> Array:
        return _linear_first(np.eye(3), _to_child(q[..., 3:]))


@dataclass(frozen=True)
class Reframed(Convention):
    """A free joint whose two frames are not ours: its pose is `before`·(ours)·`after`.

    With r from our child's origin to theirs, it moves at ω and v + ω × r, turned by `before`.
    """

    free: Convention
    before: Pose
    after: Pose

    def their_position(self, q: Array) -> Array:
        return self.free.their_position(_composed(self.before, q, self.after))

    def own_position(self, theirs: Array) -> Array:
        return _composed(
            self.before.inverse(), self.free.own_position(theirs), self.after.inverse()
        )

    def axes(self, q: Array) -> Array:
        return self.free.axes(_composed(self.before, q, self.after)) @ self._adjoint(q)

    def drift(self, q: Array, qd: Array) -> Array:
        X, omega = self._adjoint(q), qd[..., :3]
        centripetal = np.cross(omega, np.cross(omega, self._offset(q)))
        free = self.free.drift(_composed(self.before, q, self.after), times(X, qd))
        return _joined(0 * centripetal, centripetal) + times(np.linalg.inv(X), free)

    def _offset(self, q: Array) -> Array:
        return Pose(rotation_xyzw=q[..., 3:]).rotation @ self.after.translation

    def _adjoint(self, q: Array) -> Array:
        """Takes our velocities to those between their frames."""
        R, r = self.before.rotation, self._offset(q)
        X = np.zeros((*q.shape[:-1], 6, 6))
        X[..., :3, :3] = X[..., 3:, 3:] = R
        X[..., 3:, :3] = R @ np.cross(r[..., None, :], np.eye(3))  # −[r]×
        return X


def times(matrix: NDArray[np.floating], vector: Array) -> Array:
    return np.asarray(np.einsum("...ij,...j", matrix, vector))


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


def _composed(before: Pose, q: Array, after: Pose) -> Array:
    """before·q·after, for a position and a quaternion. The quaternion keeps its sign."""
    turn = _unit(q[..., 3:])
    position = (before @ Pose(q[..., :3], turn) @ after).translation
    return _joined(position, _product(_product(before.rotation_xyzw, turn), after.rotation_xyzw))


def _product(a: Array, b: Array) -> Array:
    """Of quaternions whose scalar is last."""
    u, s, v, t = a[..., :3], a[..., 3:], b[..., :3], b[..., 3:]
    return _joined(s * v + t * u + np.cross(u, v), s * t - (u * v).sum(axis=-1, keepdims=True))
