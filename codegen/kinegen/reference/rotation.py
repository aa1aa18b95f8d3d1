"""Rotation matrices, rotation vectors and quaternions, as numbers."""

from __future__ import annotations

import numpy as np

from kinegen.model.records import Matrix


def skew(v: Matrix) -> Matrix:
    x, y, z = np.asarray(v).tolist()
    return np.array([[0.0, -z, y], [z, 0.0, -x], [-y, x, 0.0]])


def cross(a: Matrix, b: Matrix) -> Matrix:
    """For single vectors, on which `np.cross` is several times slower."""
    return skew(a) @ b


def about(axis: Matrix, angle: float) -> Matrix:
    """Rodrigues' formula, for a unit axis."""
    K = skew(axis)
    return np.eye(3) + float(np.sin(angle)) * K + 2 * float(np.sin(angle / 2)) ** 2 * K @ K


def from_vector(rotation: Matrix) -> Matrix:
    angle = float(np.linalg.norm(rotation))
    return about(rotation / (angle or 1), angle)


def from_quaternion(quaternion: Matrix) -> Matrix:
    return from_vector(vector_of(quaternion))


def vector_of(quaternion: Matrix) -> Matrix:
    """The shortest rotation vector of a quaternion of any length."""
    v, w = np.copysign(1, quaternion[3]) * quaternion[:3], abs(quaternion[3])
    sine = np.linalg.norm(v)
    return 2 * np.arctan2(sine, w) * v / sine if sine else np.zeros(3)


def vector_rate(rotation: Matrix, spin: Matrix) -> Matrix:
    """A rotation vector's time derivative, at an angular velocity in the rotated axes."""
    half, K = float(np.linalg.norm(rotation)) / 2, skew(rotation)
    second = (1 - half / np.tan(half)) / (4 * half**2) if half > 1e-4 else 1 / 12
    return np.asarray(spin + (K / 2 + second * K @ K) @ spin)


def quaternion_of(R: Matrix) -> Matrix:
    """One of a rotation's two unit quaternions e: the largest column of 4 e eᵀ, normalised."""
    outer, trace = np.empty((4, 4)), np.trace(R)
    outer[:3, :3], outer[3, 3] = R + R.T + (1 - trace) * np.eye(3), 1 + trace
    outer[3, :3] = outer[:3, 3] = (R - R.T)[[2, 0, 1], [1, 2, 0]]
    column = outer[np.argmax(np.diag(outer))]
    return np.asarray(column / np.linalg.norm(column))


def product(a: Matrix, b: Matrix) -> Matrix:
    v = a[3] * b[:3] + b[3] * a[:3] + cross(a[:3], b[:3])
    return np.append(v, a[3] * b[3] - a[:3] @ b[:3])


def turned(quaternion: Matrix, rotation: Matrix) -> Matrix:
    """A unit quaternion, after a further rotation in the parent's axes."""
    angle = np.linalg.norm(rotation)
    turn = np.append(rotation * np.sinc(angle / 2 / np.pi) / 2, np.cos(angle / 2))
    return product(turn, quaternion / np.linalg.norm(quaternion))
