"""A moving frame, with its Jacobians and their rates."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kinegen.model.records import Matrix
from kinegen.reference.rotation import skew


@dataclass(frozen=True)
class MovingFrame:
    """A moving frame: w = Jw qd is its angular velocity, and v = Jv qd that of its origin."""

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
        return np.vstack([self.Jw, self.Jv])

    @property
    def J_dot(self) -> Matrix:
        return np.vstack([self.Jw_dot, self.Jv_dot])

    def carrying(self, xyz: object, R: object = None) -> MovingFrame:
        """A frame that is fixed in this one."""
        r = self.R @ np.asarray(xyz, dtype=float)
        Jv = self.Jv - skew(r) @ self.Jw
        Jv_dot = self.Jv_dot - skew(r) @ self.Jw_dot - skew(skew(self.w) @ r) @ self.Jw
        turned = self.R if R is None else self.R @ np.asarray(R, dtype=float)
        return MovingFrame(turned, self.p + r, self.Jw, Jv, self.Jw_dot, Jv_dot, self.qd)

    def moving(self, xyz: Matrix, R: Matrix, turns: Matrix, slides: Matrix) -> MovingFrame:
        """A frame that turns at `turns` @ qd and slides at `slides` @ qd in this one's axes."""
        carried, turns, slides = self.carrying(xyz, R), self.R @ turns, self.R @ slides
        return MovingFrame(
            carried.R,
            carried.p,
            carried.Jw + turns,
            carried.Jv + slides,
            carried.Jw_dot + skew(self.w) @ turns,
            carried.Jv_dot + skew(self.w) @ slides - skew(slides @ self.qd) @ self.Jw,
            self.qd,
        )
