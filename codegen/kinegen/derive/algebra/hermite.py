"""A cable element's interpolation: r(s) = Σ S_k e_k, for e = (r_A, r′_A, r_B, r′_B)."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import sympy as sp

from kinegen.derive.algebra.vectors import Vector, dot
from kinegen.model.records import Matrix
from kinegen.program.operands import Scalar


@cache
def _formulas(order: int) -> Any:
    x, L = sp.symbols("x L")
    S = (1 - 3 * x**2 + 2 * x**3, L * (x - 2 * x**2 + x**3), 3 * x**2 - 2 * x**3, L * (x**3 - x**2))
    return sp.lambdify((x, L), [sp.diff(S_k, x, order) / L**order for S_k in S], "math")


def shape(fraction: Scalar, length: float, order: int = 0) -> list[Scalar]:
    """S or a derivative of it by arc length, at a fraction of the element: a number or a symbol."""
    return list(_formulas(order)(fraction, length))


def interpolate(S: Sequence[Scalar], e: Sequence[Scalar]) -> Vector:
    """Σ S_k e_k. In the plane, z is zero."""
    dimension = len(e) // 4
    return Vector(dot(S, e[a::dimension]) if a < dimension else 0 for a in range(3)).bound()


def spread(S: Sequence[Scalar], force: Vector, dimension: int) -> list[Scalar]:
    """The transpose of `interpolate`: a force's share on each of the element's coordinates."""
    return [dot([S_k], [force[a]]) for S_k in S for a in range(dimension)]


def gauss(count: int) -> Matrix:
    """Rows of a point and a weight, for the interval from 0 to 1."""
    points, weights = np.polynomial.legendre.leggauss(count)
    return np.column_stack([(points + 1) / 2, weights / 2])
