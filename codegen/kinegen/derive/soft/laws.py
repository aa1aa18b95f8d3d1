"""The force law f(z) = -∂s/∂z of each kind of soft constraint, for z = J a - a_ref.

Each cost s is convex. Forces are given per unit of the stiffness 1/R, and friction rows are scaled
so that a pyramid is regular and an elliptic cone is circular.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import sympy as sp

from kinegen.derive.algebra.vectors import dot
from kinegen.derive.joints.base import Values
from kinegen.program.operands import Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let
from kinegen.program.reductions import clipped


@dataclass
class LinearizedLaw:
    """f(z) ≈ intercept - D z near some point, where D = ∂²s/∂z²."""

    D: list[list[Scalar]]
    intercept: Values

    def times_D(self, z: Values) -> list[Scalar]:
        return [let(dot(row, z)) for row in self.D]

    def force(self, z: Values) -> list[Scalar]:
        return [let(c - f) for c, f in zip(self.intercept, self.times_D(z), strict=True)]


#: Takes the z to linearise at, and the law's coefficient: a bound of dry friction or a cone's μ.
Law = Callable[[Values, Scalar], LinearizedLaw]


def equality(z: Values, _: Scalar) -> LinearizedLaw:
    """f = -z."""
    return LinearizedLaw([[1]], [0])


def one_sided(z: Values, _: Scalar) -> LinearizedLaw:
    """f = max(-z, 0): a limit, or a contact without friction."""
    return LinearizedLaw([[let(Select(z[0] < 0, 1, 0))]], [0])


def dry_friction(z: Values, bound: Scalar) -> LinearizedLaw:
    """f = clip(-z, -bound, bound). With a bound of zero it never sticks, even at z = 0."""
    sticks, slipping_force = let(sp.Abs(z[0])) < bound, let(Select(z[0] > 0, -bound, bound))
    return LinearizedLaw([[let(Select(sticks, 1, 0))]], [let(Select(sticks, 0, slipping_force))])


def pyramid(z: Values, _: Scalar) -> LinearizedLaw:
    """s = Σ min(z₀ ± zⱼ, 0)² / 2: each edge of the pyramid is a one-sided row."""
    D: list[list[Scalar]] = [[0] * len(z) for _ in z]
    for j in range(1, len(z)):
        plus, minus = (let(Select(z[0] < -sign * z[j], 1, 0)) for sign in (1, -1))
        D[j][j] = let(plus + minus)
        D[0][j] = D[j][0] = let(plus - minus)
        D[0][0] = let(D[0][0] + D[j][j])
    return LinearizedLaw(D, [0] * len(z))


def _length(tangential: Values) -> tuple[Scalar, Scalar]:
    """T and 1/T, with 1 for the inverse of zero."""
    squared = let(dot(tangential, tangential))
    inverse = let(1 / sp.sqrt(Select(squared > 0, squared, 1)))
    return let(squared * inverse), inverse


class _LinearizedCone(LinearizedLaw):
    """D = sticking 1 + sliding g gᵀ + curvature (P - h hᵀ), where h is the direction of slip,
    g = (-1, μh), and P keeps the tangential part.
    """

    def __init__(self, z: Values, mu: Scalar, T: Scalar, inverse: Scalar) -> None:
        depth = let(mu * T - z[0])
        presses, slides = let(depth > 0), let(mu * z[0] + T > 0)
        self._mu, self._h = mu, [let(x * inverse) for x in z[1:]]
        self._sticking = let(Select(presses & ~slides, 1, 0))
        is_sliding, scale = let(presses & slides), let(1 / let(1 + mu**2))
        self._sliding = let(Select(is_sliding, scale, 0))
        self._curvature = let(Select(is_sliding, depth * let(scale * mu * inverse), 0))
        span = range(len(z))
        rows = [self.times_D([int(i == j) for j in span]) for i in span]
        super().__init__([[rows[min(i, j)][max(i, j)] for j in span] for i in span], [0] * len(z))

    def times_D(self, z: Values) -> list[Scalar]:
        slip = let(dot(self._h, z[1:]))
        along_g = let(self._sliding * let(self._mu * slip - z[0]))
        along_h = let(self._mu * along_g - self._curvature * slip)
        across = let(self._sticking + self._curvature)
        tangential = (let(across * x + along_h * h) for x, h in zip(z[1:], self._h, strict=True))
        return [let(self._sticking * z[0] - along_g), *tangential]


def ellipse(z: Values, mu: Scalar) -> LinearizedLaw:
    """With T = |z₁…|: s = 0 if it separates, |z|²/2 if it sticks, else (μT - z₀)² / 2(1 + μ²)."""
    return _LinearizedCone(z, mu, *_length(z[1:]))


def normalized(z: Values) -> list[Scalar]:
    """z / T, or z if T is zero. An elliptic cone's D is the same there."""
    _, inverse = _length(z[1:])
    return [let(x * inverse) for x in z]


def normalized_ellipse(z: Values, mu: Scalar) -> LinearizedLaw:
    """As `ellipse`, at a `normalized` z. It does not wait for a square root and a division."""
    return _LinearizedCone(z, mu, let(dot(z[1:], z[1:])), 1)


def cone_force(z: Values, mu: Scalar) -> list[Scalar]:
    """f(z) of an elliptic cone."""
    T, inverse = _length(z[1:])
    normal = _normal_force(z[0], T, mu, 0, 0)
    bound = let(mu * normal)
    scale = let(Select(bound > T, 1, bound * inverse))
    return [normal, *(let(-scale * x) for x in z[1:])]


def relaxed_cone_point(y: Values, mu: Scalar, r_normal: Scalar, r_tangent: Scalar) -> list[Scalar]:
    """The solution of z = y + r f(z) for an elliptic cone and a diagonal r, `normalized`."""
    T, inverse = _length(y[1:])
    normal = _normal_force(y[0], T, mu, r_normal, r_tangent)
    if_stuck = let(T * let(1 / let(1 + r_tangent)))
    slip = clipped(let(T - let(r_tangent * mu) * normal), if_stuck, math.inf)
    along_normal = let((y[0] + r_normal * normal) / let(Select(slip > 0, slip, 1)))
    return [along_normal, *(let(x * inverse) for x in y[1:])]


def _normal_force(y0: Scalar, T: Scalar, mu: Scalar, r_normal: Scalar, r_tangent: Scalar) -> Scalar:
    """f₀ at z = y + r f(z), where T = |y₁…|."""
    normal_scale, tangent_scale = let(1 + r_normal), let(1 + r_tangent)
    if_stuck = let(-y0 * let(1 / normal_scale))
    if_sliding = let(let(mu * T - y0) * let(1 / let(normal_scale + let(mu**2) * tangent_scale)))
    return clipped(clipped(if_sliding, if_stuck, math.inf), 0, math.inf)
