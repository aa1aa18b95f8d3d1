"""How another library writes each type of joint. Arrays are a joint's part, and may be batches."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kinegen_runtime.native.poses import Pose
from kinegen_runtime.package.abi import Status
from kinegen_runtime.package.coordinates import Array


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
        return _rotation(_joined(0 * half, 0 * half, -np.sin(half), np.cos(half)))

    def drift(self, q: Array, qd: Array) -> Array:
        return qd[..., 2:] * qd[..., [1, 0, 2]] * (1, -1, 0)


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


@dataclass(frozen=True)
class Spherical(Convention):
    """A quaternion, and the angular velocity in the child's axes."""

    #: Whether their quaternion has its scalar first, as MuJoCo's has.
    is_scalar_first: bool
    #: Whether ours is a ball joint, which has its scalar first and its velocity in those axes too.
    is_ball: bool

    def their_position(self, q: Array) -> Array:
        return np.roll(_unit(q), self.is_scalar_first - self.is_ball, axis=-1)

    def own_position(self, theirs: Array) -> Array:
        return np.roll(_unit(theirs), self.is_ball - self.is_scalar_first, axis=-1)

    def axes(self, q: Array) -> Array:
        return np.eye(3) if self.is_ball else _rotation(q).swapaxes(-1, -2)


@dataclass(frozen=True)
class Free(Convention):
    """The pose `before`·(ours)·`after`; its linear velocity, then the angular in the child's axes.

    With r from our child's origin to theirs, theirs moves at v + ω × r. Pinocchio has that in the
    child's axes. MuJoCo has it in the parent's, and the quaternion's scalar first.
    """

    is_mujoco: bool
    before: Pose
    after: Pose

    def their_position(self, q: Array) -> Array:
        position, turn = _composed(self.before, q[..., :3], q[..., 3:], self.after)
        return _joined(position, np.roll(turn, self.is_mujoco, axis=-1))

    def own_position(self, theirs: Array) -> Array:
        position, turn = theirs[..., :3], np.roll(theirs[..., 3:], -self.is_mujoco, axis=-1)
        return _joined(*_composed(self.before.inverse(), position, turn, self.after.inverse()))

    def axes(self, q: Array) -> Array:
        R = _rotation(q[..., 3:])
        angular = (R @ self.after.rotation).swapaxes(-1, -2)
        linear = self.before.rotation if self.is_mujoco else angular
        minus_r_cross = np.cross((R @ self.after.translation)[..., None, :], np.eye(3))
        T = np.zeros((*R.shape[:-2], 6, 6))
        T[..., :3, :3], T[..., :3, 3:], T[..., 3:, :3] = linear @ minus_r_cross, linear, angular
        return T

    def drift(self, q: Array, qd: Array) -> Array:
        omega, v, r = qd[..., :3], qd[..., 3:], _rotation(q[..., 3:]) @ self.after.translation
        linear = np.cross(omega, np.cross(omega, r) if self.is_mujoco else -v)
        return _joined(np.zeros_like(linear), linear)


def times(matrix: NDArray[np.floating], vector: Array) -> Array:
    return np.asarray(np.einsum("...ij,...j", matrix, vector))


def _joined(*parts: Array) -> Array:
    return np.concatenate(parts, axis=-1)


def _unit(quaternion: Array) -> Array:
    length: Array = np.linalg.norm(quaternion, axis=-1, keepdims=True)
    if not (length.all() and np.isfinite(length).all()):
        raise Status.ZERO_QUATERNION.error("q")
    return quaternion / length


def _rotation(quaternion: Array) -> Array:
    return Pose(rotation_xyzw=quaternion).rotation


def _composed(before: Pose, position: Array, turn: Array, after: Pose) -> tuple[Array, Array]:
    """before·(position, turn)·after. The quaternion keeps its sign."""
    product = _product(_product(before.rotation_xyzw, _unit(turn)), after.rotation_xyzw)
    return (before @ Pose(position, turn) @ after).translation, product


def _product(a: Array, b: Array) -> Array:
    """Of quaternions whose scalar is last."""
    u, s, v, t = a[..., :3], a[..., 3:], b[..., :3], b[..., 3:]
    return _joined(s * v + t * u + np.cross(u, v), s * t - (u * v).sum(axis=-1, keepdims=True))
