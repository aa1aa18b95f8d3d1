"""The force law f(z) = -∂s/∂z of each kind of soft constraint, for z = J a - a_ref.

Each cost s is convex. Forces are given per unit of the stiffness 1/R, and friction rows are scaled
so that a pyramid is regular and an elliptic cone is circular.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import sympy as sp

from kinegen.derive.algebra.vectors import dot
from kinegen.derive.joints.base import Values
from kinegen.program.operands import Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let


@dataclass(frozen=True)
class LinearizedLaw:
    """f(z) ≈ intercept - D z near some point, where D = ∂²s/∂z²."""

    D: list[list[Scalar]]
    intercept: Values
    #: f at the point itself, if that has a formula shorter than intercept - D z.
    f: Values = ()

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


def ellipse(z: Values, mu: Scalar) -> LinearizedLaw:
    """With T = |z₁…|: s = 0 if it separates, |z|²/2 if it sticks, else (μT - z₀)² / 2(1 + μ²)."""
    squared = let(dot(z[1:], z[1:]))
    inverse = let(1 / sp.sqrt(Select(squared > 0, squared, 1)))
    T, heading = let(squared * inverse), [0, *(let(x * inverse) for x in z[1:])]
    depth = let(mu * T - z[0])
    presses, slides = let(depth > 0), let(mu * z[0] + T > 0)
    sticking = let(Select(presses & ~slides, 1, 0))
    sliding = let(Select(presses & slides, let(1 / let(1 + mu**2)), 0))
    gradient = [-1, *(let(mu * x) for x in heading[1:])]
    curvature = let(let(sliding * depth) * let(mu * inverse))

    def entry(i: int, j: int) -> Scalar:
        across = let(curvature * (int(i == j > 0) - let(heading[i] * heading[j])))
        return let(let(sliding * gradient[i]) * gradient[j] + across + int(i == j) * sticking)

    span = range(len(z))
    D = [[entry(min(i, j), max(i, j)) for j in span] for i in span]
    f = [let(-sticking * x - let(sliding * depth) * g) for x, g in zip(z, gradient, strict=True)]
    return LinearizedLaw(D, [0] * len(z), f)


#: The laws whose f is the projection of -z onto a convex set, and that can stick or slip.
FRICTIONS = dry_friction, ellipse
