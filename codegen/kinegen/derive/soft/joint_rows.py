"""The rows of dry friction, limits and couplings, which act on coordinates."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial

from kinegen.derive.algebra.quaternions import Quaternion
from kinegen.derive.algebra.vectors import Vector, dot
from kinegen.derive.geometry.points import normalized_or
from kinegen.derive.soft import laws
from kinegen.derive.soft.rows import Constraint, ConstraintKind, Rows, Source
from kinegen.derive.soft.softness import RowInputs
from kinegen.model.soft.scene import BallLimit, Coupling, Friction, Limit, Scene, coordinates
from kinegen.program.operands import Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, note, unless

EQUALITY = ConstraintKind("equality", laws.equality)
_FRICTION = ConstraintKind("dry_friction", laws.dry_friction)
_LIMIT = ConstraintKind("limit", laws.one_sided, may_be_inactive=True)

#: The entries of a row of J, by velocity coordinate.
Entries = Mapping[int, Scalar]


def sources(scene: Scene) -> Iterator[Source[RowInputs]]:
    for friction in scene.frictions:
        yield Source(
            _FRICTION, [coordinates(friction.length)], partial(_friction, friction), friction
        )
    for limit in scene.limits:
        (lower, upper), ends = limit.range, [coordinates(limit.length)]
        sides = [side for side, bound in ((1, lower), (-1, upper)) if math.isfinite(bound)]
        # One row serves both ends, unless the margins overlap so that both can be active.
        for own in [[side] for side in sides] if upper - lower <= 2 * limit.margin else [sides]:
            yield Source(_LIMIT, ends, partial(_limit, limit, own), limit)
    for ball in scene.ball_limits:
        ends = [tuple(range(ball.velocity, ball.velocity + 3))]
        yield Source(_LIMIT, ends, partial(_ball_limit, ball), ball)
    for coupling in scene.couplings:
        both = dict.fromkeys((*coordinates(coupling.first), *coordinates(coupling.second)))
        yield Source(EQUALITY, [tuple(both)], partial(_coupling, coupling))


def _velocity(J: Entries, at: RowInputs) -> Scalar:
    return dot(J.values(), [at.qd[k] for k in J])


def _friction(friction: Friction, at: RowInputs, rows: Rows) -> None:
    spring, J = at.spring(friction.softness, 0), at.lengths[friction.length].J.entries
    inverse = at.inverse_inertias.of_joints(friction)
    reference, stiffness = spring.reference(0, _velocity(J, at)), spring.stiffness(inverse)
    bound = at.tree.value(friction.loss) / stiffness
    rows(0).write(
        [[*J.values()]], [reference], stiffness, inverse_inertia=inverse, coefficient=bound
    )


def _limit(limit: Limit, sides: list[int], at: RowInputs, rows: Rows) -> None:
    """The row of the nearer end among `sides`, where 1 is the lower and -1 the upper."""
    (lower, upper), measured = limit.range, at.lengths[limit.length]
    length = measured.value
    is_upper = let(length > (lower + upper) / 2 if len(sides) == 2 else sides == [-1])
    from_lower = let(length - lower) if 1 in sides else 0
    distance = Select(is_upper, let(upper - length) if -1 in sides else 0, from_lower)
    J = (measured.J * Select(is_upper, -1, 1)).entries
    extent = max(abs(bound) for bound in limit.range if math.isfinite(bound))
    _one_sided(limit, at, rows(0), distance, J, extent + limit.softness.solimp[2])


def _ball_limit(limit: BallLimit, at: RowInputs, rows: Rows) -> None:
    w, *v = at.q[limit.position : limit.position + 4]
    rotation = Quaternion(Vector(v), w).normalized().log().bound()
    axis = normalized_or(Vector.unit(0), rotation)
    J = dict(enumerate(-axis, start=limit.velocity))
    _one_sided(limit, at, rows(0), limit.angle - axis.dot(rotation), J, limit.angle)


def _one_sided(
    limit: Limit | BallLimit, at: RowInputs, row: Constraint, gap: Scalar, J: Entries, extent: float
) -> None:
    residual = let(gap - limit.margin)
    row.is_inactive = is_inactive = let(~let(residual < 0))
    with unless(is_inactive):
        spring, inverse = at.spring(limit.softness, residual), at.inverse_inertias.of_joints(limit)
        reference = spring.reference(residual, _velocity(J, at))
        row.write(
            [[*J.values()]],
            [reference],
            Select(is_inactive, 0, spring.stiffness(inverse)),
            inverse_inertia=inverse,
            z_round_off=at.z_round_off(reference, extent),
        )


def _coupling(coupling: Coupling, at: RowInputs, rows: Rows) -> None:
    note("A coupling: one length is a polynomial of another.")
    first, second = at.lengths[coupling.first], at.lengths[coupling.second]
    x = let(second.value - coupling.references[1]) if coupling.second else 0
    value, slope = let(0), let(0)
    for coefficient in reversed(coupling.polynomial):  # By Horner's rule.
        value, slope = let(value * x + coefficient), let(slope * x + value)
    J: dict[int, Scalar] = defaultdict(int)
    for length, factor in (first, 1), (second, -slope):
        for k, entry in length.J.entries.items():
            J[k] += factor * entry
    residual = let(first.value - coupling.references[0] - value)
    spring = at.spring(coupling.softness, residual)
    inverse = at.inverse_inertias.of_joints(coupling)
    reference = spring.reference(residual, _velocity(J, at))
    rows(0).write([[*J.values()]], [reference], spring.stiffness(inverse), inverse_inertia=inverse)
