"""The limits of ball joints and tendons, which each bound several coordinates together.

Every trial point is projected on to them. A step x minimises its quadratic model subject to their
linearisations lower ≤ a · x ≤ upper, with a stiff penalty on each row of an active set.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from functools import reduce
from typing import NamedTuple

import sympy as sp

from kinegen.derive.algebra.vectors import Vector, dot
from kinegen.derive.inverse_kinematics.normal_equations import Penalty
from kinegen.derive.inverse_kinematics.ranges import HUGE, Ranges
from kinegen.derive.items.lengths import Lengths
from kinegen.derive.items.states import Coordinate
from kinegen.derive.tree import manifold
from kinegen.derive.tree.tree import Tree
from kinegen.model.limits import SpatialTendonLimit
from kinegen.program.arrays import Array, scratch, stored, zeros
from kinegen.program.iteration import iterate, until
from kinegen.program.operands import Condition, Index, Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, note, round_off
from kinegen.program.reductions import clipped, root
from kinegen_runtime.package.abi import Status
from kinegen_runtime.package.manifest import BallLimit, TendonLimit

#: The most passes of cyclic projection. In a narrow wedge, the following steps do the rest.
_PROJECTION_PASSES = 100
#: A Newton step towards a spatial tendon's range moves a coordinate by at most this fraction of its
#: own range, since the Jacobian vanishes where the length is greatest or least.
_LONGEST_MOVE = 1 / 8
#: An active row is released once the step ends this many round-offs of its size inside the limit.
_RELEASE = 30
#: In radians. The curvature of a narrower cone counts as that of this one.
_NARROWEST_CONE = 1e-3
#: In a null-space step a penalty is at most this multiple of λ, so that its multiplier has a sign.
_NULL_SPACE_WEIGHT = 1e10

#: By coordinate, the right side of a step's normal equations.
Descent = Callable[[Index], Scalar]


class _Row(NamedTuple):
    """lower ≤ a · x ≤ upper, where |a| is one, or zero if none of its coordinates may move."""

    a: dict[int, Scalar]
    lower: Scalar
    upper: Scalar
    #: The limit's share of the Lagrangian's Hessian, as a multiple of the identity.
    curvature: Scalar = 0


class Inequalities:
    """`units` times a scaled step is a step. A limit whose joints are all held does not count."""

    def __init__(self, tree: Tree, ranges: Ranges, units: Array, applies: Condition) -> None:
        self._ranges, limits, positions = ranges, ranges.limits, ranges.position.values.tolist()
        self._balls = [(ball, positions.index(ball.position)) for ball in limits.balls]
        self._tendons = [
            (t, dict(zip(map(positions.index, t.positions), t.coefficients, strict=True)))
            for t in limits.tendons
        ]
        self._tree, self._spatial = tree, limits.spatial_tendons
        #: The velocity coordinates of each limit.
        self.coupled = [[k, k + 1, k + 2] for _, k in self._balls]
        self.coupled += [list(terms) for _, terms in self._tendons]
        self.coupled += [list(tendon.path.coordinates) for tendon in self._spatial]
        self._units = {k: let(Select(applies, units[k], 0)) for ks in self.coupled for k in ks}

    def project(self, q: Array) -> Scalar:
        """Move q on to the limits. Returns the squared distance that the tendons remain outside."""
        self._project_balls(q)
        if not self._ranges.in_tendons:
            return 0
        note("Project on to each tendon's range in turn, by the joints that have room to move.")
        with iterate(_PROJECTION_PASSES, Status.OK):
            until(self._squared_excess(q) <= 0)
            for tendon, terms in self._tendons:
                self._project_tendon(tendon, terms, q)
            for spatial in self._spatial:
                self._project_spatial_tendon(spatial, q)
            if self._spatial:
                self._project_balls(q)
        return self._squared_excess(q)

    def _project_balls(self, q: Array) -> None:
        for ball, k in self._balls:
            note("Turn a ball joint back to its largest angle, about the same axis.")
            axis, room = _cone(ball, q)
            own, half = q[ball.position :][:4], ball.angle / 2
            sign, is_out = let(Select(own[0] < 0, -1, 1)), let((room < 0) & (self._units[k] > 0))
            pairs = zip([math.cos(half), *(axis * math.sin(half))], own, strict=True)
            own.write(Select(is_out, sign * new, old) for new, old in pairs)

    def linearized(self, q: Array, descent: Descent, is_null: Condition) -> ActiveSet:
        return ActiveSet(list(self._rows(q, descent)), len(self._ranges.constants), is_null)

    def _rows(self, q: Array, descent: Descent) -> Iterator[_Row]:
        for ball, first in self._balls:
            axis, room = _cone(ball, q)
            row = self._row(dict(enumerate(axis, start=first)), -HUGE, room)
            # Across the axis, θ has the Hessian ½ cot(θ/2). The multiplier is a · descent.
            multiplier = clipped(dot(row.a.values(), [let(descent(k)) for k in row.a]), 0, math.inf)
            hessian = 0.5 / math.tan(max(ball.angle, _NARROWEST_CONE) / 2)
            yield row._replace(curvature=let(multiplier * hessian))
        for tendon, terms in self._tendons:
            length, (lower, upper) = self._length(terms, q), tendon.range
            yield self._row(terms, max(lower, -HUGE) - length, min(upper, HUGE) - length)
        for spatial, now in self._measured(q):
            (lower, upper), J = spatial.range, dict(now.J.entries)
            row = self._row(J, max(lower, -HUGE) - now.value, min(upper, HUGE) - now.value)
            # The length l has about the Hessian |J|² / l, that of a straight piece across itself.
            multiplier = clipped(dot(row.a.values(), [let(descent(k)) for k in row.a]), 0, math.inf)
            slope = dot(row.a.values(), [J[k] * self._units[k] for k in row.a])
            yield row._replace(curvature=let(multiplier * slope * _reciprocal(now.value)))
        for k in sorted(self._ranges.in_tendons):
            own, x = self._ranges[k], q[self._ranges.position[k]]
            yield self._row({k: 1}, own.lower - x, own.upper - x)

    def _row(self, terms: dict[int, Scalar], lower: Scalar, upper: Scalar) -> _Row:
        a = {k: let(coefficient * self._units[k]) for k, coefficient in terms.items()}
        scale = _reciprocal(root(dot(a.values(), a.values())))
        ends = (let(let(end) * scale) for end in (lower, upper))
        return _Row({k: let(entry * scale) for k, entry in a.items()}, *ends)

    def _length(self, terms: dict[int, float], q: Array) -> Scalar:
        return let(sum(a * q[self._ranges.position[k]] for k, a in terms.items()))

    def _excess(self, tendon: TendonLimit, terms: dict[int, float], q: Array) -> Scalar:
        """The length minus the nearest one in its range, or zero if that is round-off."""
        length, ranges = self._length(terms, q), self._ranges
        excess = let(length - clipped(length, *tendon.range))
        size = sum(
            abs(a) * sp.Abs(q[ranges.position[k]], evaluate=False)
            + abs(a) * min(ranges.constants[k].draw_width, 1)
            for k, a in terms.items()
        )
        is_free = let(sum(self._units[k] for k in terms)) > 0
        is_out = sp.Abs(excess, evaluate=False) > let(round_off() / 16 * let(size))
        return let(Select(is_free & is_out, excess, 0))

    def _squared_excess(self, q: Array) -> Scalar:
        distances = [
            let(self._excess(tendon, terms, q) / math.hypot(*terms.values()))
            for tendon, terms in self._tendons
        ]
        distances += [self._spatial_excess(*measured, q) for measured in self._measured(q)]
        return let(dot(distances, distances))

    def _projection(
        self, terms: Mapping[int, Scalar], excess: Scalar, q: Array
    ) -> tuple[Scalar, dict[int, Scalar]]:
        """The shortest step that removes a linear length's excess is -multiple · direction."""
        ranges, direction = self._ranges, {}
        for k, a in terms.items():
            own, x, push = ranges[k], q[ranges.position[k]], let(-a * excess)
            has_room = (push > 0) & (x < own.upper) | (push < 0) & (x > own.lower)
            direction[k] = let(Select(has_room, a * self._units[k] ** 2, 0))
        return let(excess * _reciprocal(dot(terms.values(), direction.values()))), direction

    def _project_tendon(self, tendon: TendonLimit, terms: dict[int, float], q: Array) -> None:
        ranges = self._ranges
        multiple, direction = self._projection(terms, self._excess(tendon, terms, q), q)
        for k, rate in direction.items():
            own, x = ranges[k], q[ranges.position[k]]
            moved = clipped(x - multiple * rate, own.lower, own.upper)
            q[ranges.position[k]] = Select(self._units[k] > 0, moved, x)

    def _measured(self, q: Array) -> list[tuple[SpatialTendonLimit, Coordinate]]:
        """Each spatial tendon with its length and Jacobian."""
        lengths = Lengths(self._tree, "limited", (tendon.path for tendon in self._spatial), q)
        return [(tendon, lengths[tendon.path]) for tendon in self._spatial]

    def _spatial_excess(self, tendon: SpatialTendonLimit, now: Coordinate, q: Array) -> Scalar:
        """As `_excess`. Its round-off is that of the length, and that of q through the Jacobian."""
        excess, J = let(now.value - clipped(now.value, *tendon.range)), now.J.entries
        moves = (let(a * q[self._ranges.position[k]]) for k, a in J.items())
        size = now.value + sum(sp.Abs(x, evaluate=False) for x in moves)
        is_free = let(sum(self._units[k] for k in J)) > 0
        is_out = sp.Abs(excess, evaluate=False) > let(round_off() / 4 * let(size))
        return let(Select(is_free & is_out, excess, 0))

    def _project_spatial_tendon(self, tendon: SpatialTendonLimit, q: Array) -> None:
        note("One Newton step towards a spatial tendon's range.")
        ranges, now = self._ranges, dict(self._measured(q))[tendon]
        excess = self._spatial_excess(tendon, now, q)
        multiple, direction = self._projection(now.J.entries, excess, q)
        step, moved = zeros("projection", self._tree.nv), scratch("projected", len(q))
        for k, rate in direction.items():
            longest = _LONGEST_MOVE * ranges.constants[k].draw_width or HUGE
            step[k] = clipped(-multiple * rate, -longest, longest)
        manifold.integrate(self._tree, q, step, moved)
        q.copy_from(moved)
        for k in direction:
            x = q[ranges.position[k]]
            q[ranges.position[k]] = Select(self._units[k] > 0, ranges.clamped(k, x), x)


class ActiveSet:
    """Which end of each row holds the step: 1 for the upper, -1 for the lower, or 0."""

    def __init__(self, rows: list[_Row], nv: int, is_null: Condition) -> None:
        self._rows, self._is_null = rows, is_null
        if rows:
            self._sides, self._counts = zeros("sides", len(rows)), zeros("active_rows", nv)

    def __len__(self) -> int:
        return len(self._rows)

    def acts_on(self, k: Index) -> Condition:
        """Whether an active row has the coordinate, which may then make room for others."""
        return self._counts.booleans[k] if self._rows else sp.false

    def penalties(self, lam: Scalar, trace: Scalar) -> list[Penalty]:
        """Their weight is as large as leaves λ above its round-off, and at least that of JᵀJ."""
        if not self._rows:
            return []
        stiffest = let(trace + lam) / sp.sqrt(round_off())
        weight = let(trace + clipped(lam / let(10 * round_off()), -math.inf, stiffest))
        softer = clipped(weight, -math.inf, _NULL_SPACE_WEIGHT * lam)
        weight, penalties = let(Select(self._is_null, softer, weight)), []
        for row, side in zip(self._rows, self._sides, strict=True):
            target = let(Select(side > 0, row.upper, Select(side < 0, row.lower, 0)))
            one = let(side**2)
            penalties.append(Penalty(row.a, let(one * weight), target, let(one * row.curvature)))
        return penalties

    def update(self, x: Array) -> Scalar:
        """Add the rows that x violates, and release those whose multiplier is negative. Returns the
        number of changes. A null-space step adds only the most violated, since in float32 it cannot
        release one.
        """
        if not self._rows:
            return 0
        note("Update the active limits of ball joints and tendons.")
        values = [let(dot(row.a.values(), [x[k] for k in row.a])) for row in self._rows]
        sides = list(self._sides)
        violations = [
            let(Select(sp.Eq(side, 0), _larger(value - row.upper, row.lower - value), 0))
            for row, value, side in zip(self._rows, values, sides, strict=True)
        ]
        least = let(Select(self._is_null, reduce(_larger, violations), 0))
        changes = stored("changes", [0])
        self._counts.clear()
        for n, (row, value, side) in enumerate(zip(self._rows, values, sides, strict=True)):
            size = let(sum(sp.Abs(x[k], evaluate=False) for k in row.a))
            inside = let(Select(side > 0, row.upper - value, value - row.lower))
            kept = Select(inside > let(_RELEASE * round_off() * size), 0, side)
            is_added = (violations[n] > 0) & (violations[n] >= least)
            self._sides[n] = new = let(Select(is_added, Select(value > row.upper, 1, -1), kept))
            changes.add_at(0, let(new - side) ** 2)
            for k in row.a:
                self._counts.add_at(k, new**2)
        return changes[0]


def _cone(ball: BallLimit, q: Array) -> tuple[Vector, Scalar]:
    """The axis of a ball joint's rotation, which is the gradient of its angle θ, and the room that
    is left, as 2 sin((limit - θ)/2). The quaternion has unit length.
    """
    w, *v = q[ball.position :][:4]
    sine, sign, half = root(dot(v, v)), let(Select(w < 0, -1, 1)), ball.angle / 2
    room = let(2 * math.sin(half) * sign * w - 2 * math.cos(half) * sine)
    return (Vector(v) * let(sign * _reciprocal(sine))).bound(), room


def _reciprocal(x: Scalar) -> Scalar:
    """1/x for x > 0, and otherwise zero."""
    x = let(x)
    return let(Select(x > 0, 1 / let(Select(x > 0, x, 1)), 0))


def _larger(a: Scalar, b: Scalar) -> Scalar:
    return clipped(a, b, math.inf)
