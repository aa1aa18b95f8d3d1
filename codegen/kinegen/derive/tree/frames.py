"""Chooses body frames that make the constant transforms sparse."""

from __future__ import annotations

import math
from functools import reduce

import numpy as np

from kinegen.derive.algebra.rotations import Turn
from kinegen.derive.algebra.spatial import Pose, Transform
from kinegen.derive.algebra.vectors import Vector
from kinegen.model.records import Matrix

#: An entry of a rotation this near to 0 or ±1 is round-off. 1.57 is not a right angle.
_ROTATION_ROUND_OFF = 1e-14
#: So is a component below this fraction of the lengths that it was computed from.
_LENGTH_ROUND_OFF = 1e-15


def inverse(pose: Matrix) -> Matrix:
    result = np.eye(4)
    result[:3, :3], result[:3, 3] = pose[:3, :3].T, -pose[:3, :3].T @ pose[:3, 3]
    return result


def compose(*poses: Matrix) -> Matrix:
    """The product of poses, without the round-off that would hide its zeros and ones."""
    result: Matrix = reduce(np.matmul, poses, np.eye(4))
    R, p = result[:3, :3], result[:3, 3]
    R[np.abs(R) < _ROTATION_ROUND_OFF] = 0.0
    # A cosine is within round-off of one long before its sine is: ask the rest of the row.
    alone = (R != 0) & (np.count_nonzero(R, axis=1, keepdims=True) == 1)
    R[alone] = np.sign(R[alone])
    p[np.abs(p) <= _LENGTH_ROUND_OFF * max(np.abs(pose[:3, 3]).max() for pose in poses)] = 0.0
    return result


def facing(child: Matrix) -> Matrix:
    """A screw along z to the frame in which a child's pose is simplest.

    As in Denavit and Hartenberg's convention, x becomes normal to both z axes. The origin comes
    level with the child's, which unlike their common normal is well defined for any two axes.
    """
    axis, origin = child[:3, 2], child[:3, 3]
    x, y = (-axis[1], axis[0]) if axis[:2].any() else origin[:2]
    c, s = _direction(x, y) if x and y else (1.0, 0.0)
    return np.array([[c, -s, 0, 0], [s, c, 0, 0], [0, 0, 1, origin[2]], [0, 0, 0, 1]])


def factors(pose: Matrix) -> Transform:
    """A constant pose as a translation and turns about z, x and z."""
    R = pose[:3, :3]
    first = Turn(2, *_direction(-R[1, 2], R[0, 2])) if R[:2, 2].any() else Turn(2, 1.0, 0.0)
    rest = _matrix(first).T @ R
    second = Turn(0, *_direction(rest[2, 2], -rest[1, 2]))
    rest = _matrix(second).T @ rest
    turns = (first, second, Turn(2, *_direction(rest[0, 0], rest[1, 0])))
    return Transform(Vector(pose[:3, 3]), turns)


def exact(pose: Matrix) -> Transform:
    """A constant pose as one full rotation."""
    return Pose.of([*pose[:3, :3].ravel(), *pose[:3, 3]]).transform


def _direction(x: float, y: float) -> tuple[float, float]:
    c, s = x / math.hypot(x, y), y / math.hypot(x, y)
    if min(abs(c), abs(s)) < _ROTATION_ROUND_OFF:
        return float(round(c)), float(round(s))
    return float(c), float(s)


def _matrix(turn: Turn) -> Matrix:
    block = [[turn.cos, -turn.sin, 0], [turn.sin, turn.cos, 0], [0, 0, 1]]
    return np.roll(np.array(block), turn.axis + 1, axis=(0, 1))
