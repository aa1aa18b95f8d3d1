"""The signed distance of two convex shapes, from the support function h of their difference.

It is -min h(n) over unit vectors n, whether they overlap or not. The hull of some support points
brackets that minimum, and Newton's method on its optimality conditions then reaches round-off.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls
from scipy.spatial import ConvexHull

from kinegen.model.records import Matrix
from kinegen.reference.soft.points import ContactPoint, Placed, unit
from kinegen.reference.soft.solids import solid

#: Relative to the shapes' size: the width of a bracket in which Newton's method is tried.
_BRACKET, _ROUND_OFF = 1e-6, 1e-13
#: Qhull moves points by less than this.
_JOGGLE = 1e-9
_MOST_REFINEMENTS, _MOST_NEWTON_STEPS = 80, 12
#: Each refinement adds the support points of this many facets, those nearest to the origin.
_FACETS = 8
_AROUND = np.array([np.divide(x, math.hypot(*x)) for x in product((-1, 0, 1), repeat=3) if any(x)])


class _Minimum(NamedTuple):
    h: float
    normal: Matrix
    #: The point of the second shape, without its ball.
    witness: Matrix


def nearest(a: Placed, b: Placed, margin: float = np.inf) -> ContactPoint | None:
    """The contact of least penetration, or of least distance. None if it is beyond the margin."""
    first, second = solid(a.geom).radius, solid(b.geom).radius
    difference = _Difference(a, b)
    if not (found := difference.minimum(-(margin + first + second) / difference.size)):
        return None
    distance, n = -found.h * difference.size - first - second, found.normal
    point = a.p + found.witness * difference.size - (second + distance / 2) * n
    return ContactPoint(distance, point, n) if distance < margin else None


class _Difference:
    """The first shape less the second, without their balls, in units of their size."""

    def __init__(self, a: Placed, b: Placed) -> None:
        self.a, self.b, self.size = a, b, a.geom.radius + b.geom.radius
        self.solids = solid(a.geom), solid(b.geom)
        #: The ellipsoids add |E n| to h.
        self.E = [(x.R * solid(x.geom).semi_axes).T / self.size for x in (a, b)]

    def support(self, n: Matrix) -> tuple[Matrix, Matrix, Matrix]:
        """For each direction: the indices of both vertices, the point, and its part in b."""
        a, b = self.a, self.b
        (i, x), (j, y) = self.solids[0].support(n @ a.R), self.solids[1].support(-n @ b.R)
        on_a, on_b = x @ a.R.T / self.size, (y @ b.R.T + b.p - a.p) / self.size
        return np.stack([i, j], axis=-1), on_a - on_b, on_b

    def minimum(self, floor: float) -> _Minimum | None:
        """None if it is below the floor."""
        directions = np.vstack([_AROUND, unit(self.b.p - self.a.p, _AROUND[0])])
        known, upper = list(self.support(directions)), np.inf
        for _ in range(_MOST_REFINEMENTS):
            indices, points, on_b = known
            upper = min(upper, np.sum(directions * points[-len(directions) :], axis=1).min())
            if upper < floor:
                return None
            lower, directions, simplex = _lower_bound(points)
            new = self.support(directions)
            if (gap := directions[0] @ new[1][0] - lower) < _BRACKET:
                for found in self._stationary(indices[simplex], directions[0]):
                    if found.h <= min(upper, lower + gap) + _ROUND_OFF:
                        return found
                if gap < _ROUND_OFF:
                    break
            known = list(map(np.concatenate, zip(known, new, strict=True)))
        weights = _weights(points[simplex] - lower * directions[0])
        return _Minimum(lower, directions[0], weights @ on_b[simplex])

    def _stationary(self, indices: Matrix, n: Matrix) -> Iterator[_Minimum]:
        """Points near n at which h is stationary, with some of these pairs of vertices active."""
        a, b, pairs = self.a, self.b, np.array(sorted(set(map(tuple, indices))))
        on_a = self.solids[0].vertices[pairs[:, 0]] @ a.R.T / self.size
        on_b = (self.solids[1].vertices[pairs[:, 1]] @ b.R.T + b.p - a.p) / self.size
        for shape in a, b:  # On a cylinder's cap h has a kink, and the other shape has the point.
            if shape.geom.kind == "cylinder":
                axis = shape.R[:, 2] * np.copysign(1, shape.R[:, 2] @ n)
                _, point, witness = self.support(axis)
                h = float(axis @ point)
                yield _Minimum(h, axis, witness if shape is a else witness + point - h * axis)
        for count in range(min(len(pairs), 3), 0, -1):
            for active in map(list, combinations(range(len(pairs)), count)):
                if found := self._newton(on_a[active], on_b[active], n):
                    yield found

    def _newton(self, on_a: Matrix, on_b: Matrix, n: Matrix) -> _Minimum | None:
        """Solves Σ λᵢ wᵢ + Σ ∇|E n| = h n and (wᵢ - w₀)·n = 0, with |n| = Σ λᵢ = 1 and λ ≥ 0."""
        w, edges = on_a[0] - on_b[0], (on_a - on_b)[1:] - (on_a - on_b)[0]
        for _ in range(_MOST_NEWTON_STEPS):
            (slope_a, bend_a), (slope_b, bend_b) = (_derivatives(E, n) for E in self.E)
            point = w + slope_a + slope_b
            h, rows = point @ n, np.vstack([n, edges])
            K = np.zeros((3 + len(rows), 3 + len(rows)))
            K[:3, :3], K[3:, :3], K[:3, 3:] = bend_a + bend_b - h * np.eye(3), rows, rows.T
            solution = np.linalg.lstsq(K, [*h * n - point, 0, *-edges @ n], rcond=None)[0]
            step, weights = solution[:3], np.append(1 - solution[4:].sum(), solution[4:])
            n = (n + step) / np.linalg.norm(n + step)
            if np.abs(step).max() < _ROUND_OFF:
                found = _Minimum(float(n @ self.support(n)[1]), n, weights @ on_b - slope_b)
                is_active = abs(found.h - h) < _ROUND_OFF and weights.min() > -_ROUND_OFF
                return found if is_active else None
        return None


def _derivatives(E: Matrix, n: Matrix) -> tuple[Matrix, Matrix]:
    """The gradient and Hessian of |E n|."""
    length = float(np.linalg.norm(E @ n)) or np.inf
    gradient = E.T @ E @ n / length
    return gradient, (E.T @ E - np.outer(gradient, gradient)) / length


def _weights(points: Matrix) -> Matrix:
    """Those of the convex combination that is nearest to the origin."""
    weights = nnls(np.vstack([points.T, np.ones(len(points))]), np.eye(4)[3])[0]
    return np.asarray(weights / weights.sum())


def _lower_bound(points: Matrix) -> tuple[float, Matrix, list[int]]:
    """min h for the hull of these points, directions with the best first, and its simplex."""
    weights = _weights(points)
    closest = weights @ points
    if (distance := float(np.linalg.norm(closest))) > _JOGGLE / 10:
        return -distance, -closest[None] / distance, np.flatnonzero(weights).tolist()
    hull = ConvexHull(points, qhull_options="QJ")  # Joggled, since it may be flat.
    order = np.argsort(-hull.equations[:, 3])[:_FACETS]
    n, depth = hull.equations[order[0], :3], -hull.equations[order[0], 3]
    # Of coplanar facets, take the one that the origin projects into.
    level = np.flatnonzero(points @ n > np.max(points @ n) - _JOGGLE)
    return depth, hull.equations[order, :3], level[_weights(points[level] - depth * n) > 0].tolist()
