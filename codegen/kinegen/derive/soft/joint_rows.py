"""The rows of dry friction, limits and couplings, which act on coordinates."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

import sympy as sp

from kinegen.derive.algebra.quaternions import Quaternion
from kinegen.derive.algebra.vectors import Vector, dot
from kinegen.derive.joints.base import Values
from kinegen.derive.soft import laws
from kinegen.derive.soft.rows import Constraint, Kind, Source
from kinegen.derive.soft.shapes import direction
from kinegen.derive.soft.softness import Instant
from kinegen.model.soft.scene import BallLimit, Coupling, Friction, Limit, Scene
from kinegen.program.operands import Index, Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, note, unless

Rows = Callable[[Index], Constraint]

EQUALITY = Kind("equality", laws.equality)
_FRICTION = Kind("dry_friction", laws.dry_friction)
_LIMIT = Kind("limit", laws.one_sided, may_be_absent=True)


def sources(scene: Scene) -> Iterator[Source[Instant]]:
    for friction in scene.frictions:
        yield Source(_FRICTION, [tuple(k for k, _ in friction.rate)], partial(_friction, friction))
    for limit in scene.limits:
        (lower, upper), ends = limit.range, [tuple(term.velocity for term in limit.length)]
        sides = [side for side, bound in ((1, lower), (-1, upper)) if math.isfinite(bound)]
        can_meet_both = upper - lower <= 2 * limit.margin
        for nearer_of in [[side] for side in sides] if can_meet_both else [sides]:
            yield Source(_LIMIT, ends, partial(_limit, limit, nearer_of))
    for ball in scene.ball_limits:
        ends = [tuple(range(ball.velocity, ball.velocity + 3))]
        yield Source(_LIMIT, ends, partial(_ball_limit, ball))
    for coupling in scene.couplings:
        yield Source(EQUALITY, [_coordinates(coupling)], partial(_coupling, coupling))


def _friction(friction: Friction, at: Instant, rows: Rows) -> None:
    spring, J = at.spring(friction.softness, 0), [weight for _, weight in friction.rate]
    reference = spring.reference(0, dot(J, [at.qd[k] for k, _ in friction.rate]))
    stiffness = spring.stiffness(friction.weight)
    bound = at.tree.value(friction.loss) / stiffness
    rows(0).write([J], [reference], stiffness, weight=friction.weight, constant=bound)


def _limit(limit: Limit, sides: list[int], at: Instant, rows: Rows) -> None:
    """At the nearer of some sides: 1 is the lower, and -1 the upper."""
    (lower, upper), length = limit.range, at.length(limit.length)
    if len(sides) == 2:
        side = let(Select(length - (lower + upper) / 2, -1, 1))
        distance = Select(side, let(length - lower), let(upper - length))
    else:
        side, distance = sides[0], length - lower if sides[0] > 0 else upper - length
    J = [side * term.coefficient for term in limit.length]
    rates = [at.qd[term.velocity] for term in limit.length]
    extent = max(abs(bound) for bound in limit.range if math.isfinite(bound))
    _one_sided(limit, at, rows(0), distance, (J, rates), extent + limit.softness.solimp[2])


def _ball_limit(limit: BallLimit, at: Instant, rows: Rows) -> None:
    w, *v = at.q[limit.position : limit.position + 4]
    rotation = Quaternion(Vector(v), w).normalized().log().bound()
    axis = direction(rotation, 1, Vector.unit(0))
    rates = list(at.qd[limit.velocity : limit.velocity + 3])
    _one_sided(limit, at, rows(0), limit.angle - axis.dot(rotation), ([*-axis], rates), limit.angle)


def _one_sided(
    limit: Limit | BallLimit,
    at: Instant,
    row: Constraint,
    distance: Scalar,
    motion: tuple[Values, Values],
    extent: float,
) -> None:
    residual, (J, rates) = let(distance - limit.margin), motion
    is_absent = let(Select(-residual, 0, 1))
    row.mark(is_absent)
    with unless(is_absent):
        spring = at.spring(limit.softness, residual)
        reference = spring.reference(residual, dot(J, rates))
        stiffness = Select(is_absent, 0, spring.stiffness(limit.weight))
        row.write(
            [J], [reference], stiffness, weight=limit.weight, slack=at.slack(reference, extent)
        )


def _coordinates(coupling: Coupling) -> tuple[int, ...]:
    return tuple(dict.fromkeys(term.velocity for term in (*coupling.first, *coupling.second)))


def _coupling(coupling: Coupling, at: Instant, rows: Rows) -> None:
    note("A coupling: one length is a polynomial of another.")
    x = let(at.length(coupling.second) - coupling.references[1]) if coupling.second else 0
    value, slope = sp.S.Zero, sp.S.Zero
    for coefficient in reversed(coupling.polynomial):  # By Horner's rule.
        value, slope = let(value * x + coefficient), let(slope * x + value)
    by_coordinate: dict[int, Scalar] = defaultdict(int)
    for terms, factor in (coupling.first, 1), (coupling.second, -slope):
        for term in terms:
            by_coordinate[term.velocity] += factor * term.coefficient
    J = list(by_coordinate.values())
    residual = let(at.length(coupling.first) - coupling.references[0] - value)
    spring = at.spring(coupling.softness, residual)
    reference = spring.reference(residual, dot(J, [at.qd[k] for k in by_coordinate]))
    rows(0).write([J], [reference], spring.stiffness(coupling.weight), weight=coupling.weight)
