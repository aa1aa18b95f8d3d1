"""Moving frames and mass points, with their Jacobians and those Jacobians' time derivatives."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from kinegen.model.records import Matrix
from kinegen.reference.rotation import skew


class MovingFrame(NamedTuple):
    """w = Jw qd is its angular velocity, and v = Jv qd that of its origin."""

    R: Matrix
    p: Matrix
    Jw: Matrix
    Jv: Matrix
    Jw_dot: Matrix
    Jv_dot: Matrix
    qd: Matrix

    @staticmethod
    def fixed(pose: Matrix, qd: Matrix) -> MovingFrame:
        zero = np.zeros((3, len(qd)))
        return MovingFrame(pose[:3, :3], pose[:3, 3], zero, zero, zero, zero, qd)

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
        return np.concatenate([self.Jw, self.Jv])

    @property
    def J_dot(self) -> Matrix:
        return np.concatenate([self.Jw_dot, self.Jv_dot])

    def carrying(self, xyz: object, R: object = None) -> MovingFrame:
        """A frame that is fixed in this one."""
        r = self.R @ np.asarray(xyz, dtype=float)
        arm = skew(r)
        Jv = self.Jv - arm @ self.Jw
        Jv_dot = self.Jv_dot - arm @ self.Jw_dot + skew(arm @ self.w) @ self.Jw
        turned = self.R if R is None else self.R @ np.asarray(R, dtype=float)
        return MovingFrame(turned, self.p + r, self.Jw, Jv, self.Jw_dot, Jv_dot, self.qd)

    def moving(self, xyz: Matrix, R: Matrix, turns: Matrix, slides: Matrix) -> MovingFrame:
        """A frame that turns at `turns` @ qd and slides at `slides` @ qd in this one's axes."""
        carried, spin = self.carrying(xyz, R), skew(self.w)
        turns, slides = self.R @ turns, self.R @ slides
        return carried._replace(
            Jw=carried.Jw + turns,
            Jv=carried.Jv + slides,
            Jw_dot=carried.Jw_dot + spin @ turns,
            Jv_dot=carried.Jv_dot + spin @ slides - skew(slides @ self.qd) @ self.Jw,
        )


class MassPoints(NamedTuple):
    """n points with an n×n mass matrix, which may be sparse. Arrays have a row for each point."""

    mass: Any
    p: Matrix
    J: Matrix
    J_dot: Matrix

    def weighed(self, values: Matrix) -> Matrix:
        """M values"""
        flat = values.reshape(len(values), math.prod(values.shape[1:]))
        return np.reshape(self.mass @ flat, values.shape)

    def project(self, values: Matrix) -> Matrix:
        """Jᵀ M values"""
        return np.tensordot(self.J, self.weighed(values), ((0, 1), (0, 1)))

    def momentum(self, velocities: Matrix, centre: Matrix) -> Matrix:
        """The angular momentum about `centre` and the linear one, for each column of velocities."""
        momenta = self.weighed(velocities)
        angular = np.cross((self.p - centre)[:, :, None], momenta, axis=1)
        return np.vstack([angular.sum(axis=0), momenta.sum(axis=0)])
