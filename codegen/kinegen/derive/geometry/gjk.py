"""The distance of two cores, by the algorithm of Gilbert, Johnson and Keerthi (GJK)."""

from __future__ import annotations

from typing import Annotated

import sympy as sp

from kinegen.derive.algebra.vectors import CYCLE, Vector
from kinegen.derive.geometry.minkowski import (
    POINT_SIZE,
    SIMPLEX_SIZE,
    ConvexPairs,
    Pair,
    PairArray,
    Simplex,
    position,
    support,
)
from kinegen.derive.geometry.points import normalized_or
from kinegen.program.arrays import Array, scratch, stored
from kinegen.program.iteration import iterate, until
from kinegen.program.operands import Condition, Index, Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import as_index, branch, broadcast, let, loop, note
from kinegen.program.reductions import clipped
from kinegen.program.routine import In, Out, Routine, piecewise_constant
from kinegen_runtime.package.abi import Status

_ITERATIONS, _CULLING_STEPS = 100, 4


@piecewise_constant
@Routine
def cull(pairs: ConvexPairs, pair: PairArray, is_near: Annotated[Array, Out(1)]) -> None:
    """Clear the flag in the lanes where a plane separates two shapes by more than their margin.

    It takes a few steps of Gilbert's algorithm, on the cube maps' bounds of the support functions.
    """
    cores = Pair(pairs, pair)
    nearest, reach = stored("nearest", -pairs.direction(pair)), cores.reach + 8 * cores.resolution
    with iterate(_CULLING_STEPS, Status.OK):
        x = Vector(nearest)
        (a, slack_a), (b, slack_b) = cores.first.bound(-x), cores.second.bound(x)
        w = (a - b).bound()
        is_far = let(x.dot(w) - slack_a - slack_b > reach * sp.sqrt(let(x.dot(x))))
        is_near[0] = Select(is_far, 0, is_near[0])
        until(is_near[0] < 1)
        e = (w - x).bound()
        nearest.write(x + e * clipped(-x.dot(e) / let(e.dot(e)), 0, 1))


@Routine
def gjk(
    pairs: ConvexPairs,
    pair: PairArray,
    limit: Annotated[Array, In(1)],
    result: Annotated[Array, Out(SIMPLEX_SIZE)],
) -> None:
    """The simplex, normal and distance at which two cores are nearest.

    It stops early if they touch, or are farther apart than the limit. In any case they are at least
    the given distance apart along the given normal.
    """
    cores, simplex = Pair(pairs, pair), Simplex.of(result)
    tolerance, resolution = cores.tolerance, cores.resolution
    far = let(sp.Max(limit[0], resolution))
    simplex.normal.write(normalized_or(Vector.unit(0), pairs.direction(pair), cores.first.size))
    newest, count = scratch("newest", POINT_SIZE), stored("count", [0]).indices(3)
    upper = stored("upper_bound", [2 * far + 2 * tolerance])
    with iterate(_ITERATIONS, Status.OK):
        support(pairs, pair, simplex.normal, newest)
        w, size = Vector(newest[:3]), count[0]
        simplex.distance[0] = lower = let(-Vector(simplex.normal).dot(w))
        until((lower > far) | (upper[0] - lower <= tolerance))
        with branch((broadcast(size) > 2) & (lower <= 0)):
            until(_surround_origin(simplex, w))
        nearest = _Nearest(simplex, w, size, resolution)
        count[0] = nearest.keep(newest)
        upper[0] = distance = let(sp.sqrt(nearest.squared_distance[0]))
        until(distance <= resolution)
        simplex.normal.write(Vector(nearest.point) * (-1 / distance))


def _surround_origin(simplex: Simplex, w: Vector) -> Condition:
    """Whether the line from w through the origin meets the triangle."""
    p = [position(simplex.points, k) for k in range(3)]
    x, y, z = (let(w.dot((p[j] - w).cross(p[k] - w))) for _, j, k in CYCLE)
    return (x > 0) & (y > 0) & (z > 0) | (x < 0) & (y < 0) & (z < 0)


class _Nearest:
    """The nearest point to the origin on the vertex w and the edges and triangles that it adds."""

    def __init__(self, simplex: Simplex, w: Vector, count: Index, resolution: Scalar) -> None:
        self._simplex, self._resolution = simplex, resolution
        self.point, self.squared_distance = stored("nearest", w), stored("squared", [w.dot(w)])
        #: The other points' places in the simplex, in ascending order, and their weights.
        self._others, self._weights = stored("others", [0, 0]), stored("weights", [0, 0])
        note("The nearest point is inside the newest vertex, or one of its edges or triangles.")
        with loop(0, count) as i:
            e = (position(simplex.points, i) - w).bound()
            along, squared = let(-e.dot(w)), let(e.dot(e))
            with branch((along > 0) & (along < squared)):
                # The cross products keep it perpendicular to e, however near the origin.
                point = e.cross(w.cross(e)) * (1 / squared)
                self._offer(point, (i, 0), (along / squared, 0))
        with loop(1, count) as j, loop(0, j) as i:
            e, f = ((position(simplex.points, k) - w).bound() for k in (i, j))
            n = e.cross(f).bound()
            across, squared = n.cross(w).bound(), let(n.dot(n))
            s, t = let(-across.dot(f)), let(across.dot(e))
            with branch((s > 0) & (t > 0) & (s + t < squared)):
                self._offer(n * (let(n.dot(w)) / squared), (i, j), (s / squared, t / squared))

    def _offer(
        self, point: Vector, others: tuple[Index, Index], weights: tuple[Scalar, Scalar]
    ) -> None:
        """A later candidate has at least as many points, and wins a tie."""
        point, least = point.bound(), self.squared_distance[0]
        squared = let(point.dot(point))
        with branch(squared <= least + self._resolution * sp.sqrt(least)):
            self.point.write(point)
            self.squared_distance[0] = squared
            self._others.write(map(broadcast, others))
            self._weights.write(weights)

    def keep(self, newest: Array) -> Index:
        """Reduce the simplex to the points that have a weight, and give their number."""
        points, (s, t) = self._simplex.points, self._weights
        rows = [list(points[as_index(k, 2)]) for k in self._others]
        for k, (row, weight) in enumerate(zip(rows, (s, t), strict=True)):
            points[k + 1].write(Select(weight > 0, x, y) for x, y in zip(row, newest, strict=True))
        points[0].write(newest)
        self._simplex.weights.write([1 - s - t, s, t])
        return as_index(1 + Select(s > 0, 1, 0) + Select(t > 0, 1, 0), 3)
