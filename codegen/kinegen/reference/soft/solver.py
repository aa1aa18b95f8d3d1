"""Minimises ½ (a - a₀)ᵀ M (a - a₀) + Σ s(J a - reference), by Newton's method to round-off.

Hard constraints confine a to G a + bias = 0.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from kinegen.model.records import Matrix
from kinegen.reference.least_constraint import ScaledJacobian
from kinegen.reference.soft.rows import Block

_MOST_ITERATIONS = 200
#: A step this small relative to the cost's terms is the last, since convergence is quadratic.
_TOLERANCE = 1e-11


class HardRows(NamedTuple):
    """G a + bias = 0."""

    G: ScaledJacobian
    bias: Matrix


def divide(A: Matrix, f: Matrix, hard: HardRows | None, *, is_change: bool = False) -> Matrix:
    """The x with A x + Gᵀλ = f that satisfies the hard rows or, if it is a change, keeps them."""
    if not hard:
        return np.linalg.solve(A, f).astype(float)
    return hard.G.solve(A, f, 0 * hard.bias if is_change else -hard.bias)[0]


class _Problem:
    def __init__(self, M: Matrix, efforts: Matrix, blocks: Sequence[Block]) -> None:
        self.M, self.efforts = M, efforts
        self.J = np.vstack([block.J for block in blocks])
        self.reference = np.concatenate([block.reference for block in blocks])
        self.R = np.concatenate([block.R for block in blocks])
        ends = np.cumsum([0, *(len(block.R) for block in blocks)])
        self.spans = [slice(start, stop) for start, stop in pairwise(ends)]
        #: The bounds of each row's force. Rows in an elliptic cone have none.
        self.least, self.most = np.full((2, ends[-1]), [[-np.inf], [np.inf]])
        self.cones = []
        for block, span in zip(blocks, self.spans, strict=True):
            if block.law == "friction":
                self.least[span], self.most[span] = -block.coefficients, block.coefficients
            elif block.law == "one_sided":
                self.least[span] = 0
            elif block.law == "cone":
                self.cones.append((span, block.coefficients))

    def forces(self, z: Matrix) -> tuple[Matrix, Matrix]:
        """f = -∂s/∂z, and ∂²s/∂z²."""
        f = np.clip(-z / self.R, self.least, self.most)
        curvature = np.diag(((self.least < f) & (f < self.most)) / self.R)
        for span, scales in self.cones:
            if sliding := _on_cone(z[span], self.R[span][0], scales):
                f[span], curvature[span, span] = sliding
        return f, curvature

    def gradient(self, a: Matrix, z: Matrix) -> Matrix:
        return self.M @ a - self.efforts - self.forces(z)[0] @ self.J

    def slope(self, t: float, a: Matrix, z: Matrix, step: Matrix) -> float:
        return float(step @ self.gradient(a + t * step, z + self.J @ (t * step)))


def _on_cone(z: Matrix, R: float, scales: Matrix) -> tuple[Matrix, Matrix] | None:
    """The forces and curvature of an elliptic cone, or None where it sticks."""
    mu, u = scales[0], scales * z
    N, T = u[0], float(np.linalg.norm(u[1:]))
    if mu * T <= N:
        return 0 * z, np.zeros((len(z), len(z)))
    if mu * N + T <= 0:
        return None
    # s = stiffness · depth² / 2
    stiffness, depth, heading = 1 / (R * mu**2 * (1 + mu**2)), N - mu * T, u[1:] / T
    slope = np.append(1, -mu * heading)
    bend = np.outer(slope, slope)
    bend[1:, 1:] -= depth * mu / T * (np.eye(len(heading)) - np.outer(heading, heading))
    return -stiffness * depth * slope * scales, stiffness * bend * np.outer(scales, scales)


def constraint_efforts(blocks: Sequence[Block], a: Matrix) -> Matrix:
    """Jᵀf at given accelerations."""
    if not blocks:
        return 0 * a
    problem = _Problem(np.zeros((len(a), len(a))), 0 * a, blocks)
    return -problem.gradient(a, problem.J @ a - problem.reference)


def solve(
    M: Matrix, efforts: Matrix, blocks: Sequence[Block], hard: HardRows | None = None
) -> tuple[Matrix, list[Matrix]]:
    """The accelerations, and the forces of each block. `efforts` is M a₀."""
    smooth = a = divide(M, efforts, hard)
    if not blocks:
        return a, []
    problem = _Problem(M, efforts, blocks)
    z = problem.J @ a - problem.reference  # Updating z keeps the digits of a stiff row's force.
    for _ in range(_MOST_ITERATIONS):
        f, curvature = problem.forces(z)
        H = M + problem.J.T @ curvature @ problem.J
        step = -divide(H, problem.gradient(a, z), hard, is_change=True)
        size = a @ M @ a + smooth @ M @ smooth + f**2 @ problem.R
        is_last = not step @ H @ step > _TOLERANCE**2 * size
        if not is_last and problem.slope(0, a, z, step) < 0 < problem.slope(1, a, z, step):
            step *= brentq(problem.slope, 0, 1, (a, z, step), xtol=1e-300, disp=False)
        a, z = a + step, z + problem.J @ step
        if is_last:
            f = problem.forces(z)[0]
            return a, [f[span] for span in problem.spans]
    raise np.linalg.LinAlgError("the soft constraints do not converge")
