"""The force of each kind of soft constraint, from z: its acceleration less the reference.

Each law is the negative gradient of a convex cost, and is given per unit of the stiffness 1/R.
Rows of friction are scaled so that a pyramid is regular and an ellipse is a circle.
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
class Piece:
    """A law's tangent at a point: the force is intercept - slope z."""

    slope: list[list[Scalar]]
    intercept: Values

    def stiffness(self, z: Values) -> list[Scalar]:
        return [let(dot(row, z)) for row in self.slope]

    def force(self, z: Values) -> list[Scalar]:
        return [let(c - f) for c, f in zip(self.intercept, self.stiffness(z), strict=True)]


#: From z, and the one number that some laws have.
Law = Callable[[Values, Scalar], Piece]


def equality(z: Values, _: Scalar) -> Piece:
    return Piece([[1]], [0])


def one_sided(z: Values, _: Scalar) -> Piece:
    """A limit, or a contact without friction."""
    return Piece([[let(Select(-z[0], 1, 0))]], [0])


def dry_friction(z: Values, bound: Scalar) -> Piece:
    """f = clip(-z, -bound, bound). With a bound of zero it never sticks, even at z = 0."""
    against = let(Select(z[0], -bound, bound))
    sticks = let(bound - sp.Abs(z[0]))
    return Piece([[let(Select(sticks, 1, 0))]], [let(Select(sticks, 0, against))])


def pyramid(z: Values, _: Scalar) -> Piece:
    """Each of the edges z₀ ± zⱼ is one-sided."""
    slope: list[list[Scalar]] = [[0] * len(z) for _ in z]
    for j in range(1, len(z)):
        ahead, behind = (let(Select(-let(z[0] + sign * z[j]), 1, 0)) for sign in (1, -1))
        slope[j][j] = let(ahead + behind)
        slope[0][j] = slope[j][0] = let(ahead - behind)
        slope[0][0] = let(slope[0][0] + slope[j][j])
    return Piece(slope, [0] * len(z))


def ellipse(z: Values, mu: Scalar) -> Piece:
    """The cost is zero if it parts, |z|²/2 if it sticks, and (z₀ - μT)²/2(1 + μ²) if it slides."""
    squared = let(dot(z[1:], z[1:]))
    inverse = let(1 / sp.sqrt(Select(squared, squared, 1)))
    T, along = let(squared * inverse), [0, *(let(x * inverse) for x in z[1:])]
    depth, outside = let(mu * T - z[0]), let(mu * z[0] + T)
    sticks = let(Select(depth, Select(outside, 0, 1), 0))
    slides = let(Select(depth, Select(outside, let(1 / let(1 + mu**2)), 0), 0))
    gradient = [-1, *(let(mu * x) for x in along[1:])]
    curvature = let(let(slides * depth) * let(mu * inverse))

    def entry(i: int, j: int) -> Scalar:
        turning = let(curvature * (int(i == j > 0) - let(along[i] * along[j])))
        return let(let(slides * gradient[i]) * gradient[j] + turning + int(i == j) * sticks)

    span = range(len(z))
    return Piece([[entry(min(i, j), max(i, j)) for j in span] for i in span], [0] * len(z))
