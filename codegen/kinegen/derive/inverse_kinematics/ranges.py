"""Each velocity coordinate's limits and period, and the values that restarts draw for it."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import sympy as sp

from kinegen.derive.tree.tree import Tree
from kinegen.model.items.scales import tied_coordinates
from kinegen.model.limits import PositionLimits, position_limits
from kinegen.model.records import Deformation, Joint
from kinegen.model.soft.scene import Range
from kinegen.program.arrays import Array, Table, scratch
from kinegen.program.operands import Condition, Index, Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, loop, round_off
from kinegen.program.reductions import clipped
from kinegen_runtime.package.coordinates import NO_LIMIT

#: Stands for infinity, which would give NaN in a difference. It fits single precision.
HUGE = 1e30
_HINGES = ("revolute", "continuous")
#: A restart turns a ball joint by a rotation vector with components up to this, in radians.
_BALL_DRAW = 2.2
#: For one with a limit, they are at most this multiple of its largest angle.
_LIMITED_BALL_DRAW = 1.5


class _Range(NamedTuple):
    lower: Scalar = -HUGE
    upper: Scalar = HUGE
    #: 2π if a whole turn changes no pose, and otherwise zero.
    period: Scalar = 0
    #: The same, but only if the model's limits are at least a whole turn apart.
    winding_period: Scalar = 0
    #: A restart draws from this range: a position if `draws_position` is one, or else a step.
    draw_from: Scalar = 0
    draw_width: Scalar = 0
    draws_position: Scalar = 0
    #: One for a deformation that no constraint acts on.
    is_frozen: Scalar = 0
    #: Steps are measured in multiples of this.
    scale: Scalar = 1
    #: An irrational number, the increment of its Weyl sequence.
    increment: Scalar = 0


class Ranges:
    """The model's ranges, narrowed by the call's `bounds`: a row of lower and one of upper."""

    def __init__(self, tree: Tree, bounds: Array) -> None:
        self._is_scaled = bool(tree.constraint_rows)
        self.limits = limits = position_limits(tree.assembly, tree.scope)
        positions, ranges = zip(*_coordinates(tree, limits), strict=True) if tree.nv else ((), ())
        #: By velocity coordinate, as numbers.
        self.constants: tuple[_Range, ...] = ranges
        fixed = {i for tendon in limits.tendons for i in tendon.positions}
        #: The velocity coordinates that move a fixed or spatial tendon with a limit.
        self.in_tendons = {k for k, i in enumerate(positions) if i in fixed}
        self.in_tendons |= _in_spatial_tendons(limits)
        self._in_tendon = Table(
            "in_tendon",
            "One for each coordinate in a tendon that has a limit.",
            [k in self.in_tendons for k in range(tree.nv)],
        )
        self.position = Table(
            "position_of", "Each velocity coordinate's entry of q.", positions, noun="entry"
        )
        self.movable = [k for k, own in enumerate(ranges) if not own.is_frozen]
        winding = [k for k, own in enumerate(ranges) if own.winding_period]
        self.winding = Table(
            "winding", "The angles whose limits allow a whole turn.", winding, noun="dof"
        )
        summary = f"For each velocity coordinate: {', '.join(_Range._fields)}."
        self._table = Table("coordinate_range", summary, ranges or [_Range()])
        self._lower, self._upper = scratch("lower", tree.nv), scratch("upper", tree.nv)
        with loop(0, tree.nv) as k:
            own, lower, upper = _Range(*self._table[k]), bounds[0][k], bounds[1][k]
            self._lower[k] = Select(lower > own.lower, lower, own.lower)
            self._upper[k] = Select(upper < own.upper, upper, own.upper)

    def __getitem__(self, k: Index) -> _Range:
        own = _Range(*self._table[k])._replace(lower=self._lower[k], upper=self._upper[k])
        return own if self._is_scaled else own._replace(scale=1)

    def clamped(self, k: Index, x: Scalar) -> Scalar:
        return clipped(x, self[k].lower, self[k].upper)

    def wrapped(self, k: Index, x: Scalar) -> Scalar:
        """An angle, a turn back if it is more than π from the middle of its limits."""
        own = self[k]
        offset = let(x - let(own.lower + own.upper) / 2)
        return let(
            Select(offset**2 > math.pi**2, x - Select(offset > 0, own.period, -own.period), x)
        )

    def nearest_turn(self, k: Index, x: Scalar, q0: Array) -> Scalar:
        """For a `winding` angle, the x + 2π n within its limits that is nearest to q0."""
        own = self[k]
        margin = clipped(let(own.upper - own.lower) / 2, -math.inf, math.pi)
        centre = clipped(q0[self.position[k]], let(own.lower + margin), let(own.upper - margin))
        return self.clamped(k, x - math.tau * _whole_turns(x - centre))

    def shortest_way(self, k: Index, x: Scalar, goal: Scalar) -> tuple[Scalar, Condition]:
        """The multiple of 2π to subtract from goal - x, and whether the rest passes a limit.

        It may pass one only if the same arc lies within the limits a turn further back.
        """
        own = self[k]
        turns = let(own.winding_period * _whole_turns(goal - x))
        end = let(goal - turns)
        side = let(Select(end > own.upper, 1, Select(end < own.lower, -1, 0)))
        back = let(x - own.winding_period * side)
        fits = let((own.winding_period > 0) & (own.lower <= back) & (back <= own.upper))
        return let(Select(fits, turns, 0)), fits & sp.Ne(side, 0)

    def is_pushed_out(self, k: Index, q: Array, push: Scalar) -> Condition:
        """Whether the coordinate is on a limit, and the push leads beyond that.

        One in a tendon never counts: the tendon may pull it back, so `Inequalities` holds it.
        """
        own, x, push = self[k], q[self.position[k]], let(push)
        is_out = (push > 0) & (x >= own.upper) | (push < 0) & (x <= own.lower)
        return let(is_out & (self._in_tendon[k] <= 0) if self.in_tendons else is_out)

    def fraction(self, k: Index, number: Scalar) -> Scalar:
        """Element `number` of a Weyl sequence in [0, 1), which needs no state."""
        multiple = let(self[k].increment * number)
        return let(multiple - sp.floor(multiple, evaluate=False))

    def restart_step(self, k: Index, q0: Array, fraction: Scalar) -> Scalar:
        own = self[k]
        width = clipped(own.draw_width, -math.inf, let(own.upper - own.lower))
        drawn = clipped(own.draw_from, own.lower, let(own.upper - width)) + width * fraction
        return let(let(drawn - own.draws_position * q0[self.position[k]]) / own.scale)


def no_bounds(tree: Tree) -> Array:
    bounds = scratch("no_bounds", 2, tree.nv)
    with loop(0, tree.nv) as k:
        bounds[0][k], bounds[1][k] = -HUGE, HUGE
    return bounds


def _whole_turns(angle: Scalar) -> Scalar:
    """The nearest whole number of turns. Half a turn either way counts as none."""
    turns = let(angle / math.tau)
    nearest = sp.floor(let(turns + 0.5), evaluate=False)
    return let(Select(turns**2 > 0.25 + round_off(), nearest, 0))


def _coordinates(tree: Tree, limits: PositionLimits) -> Iterator[tuple[int, _Range]]:
    """Each with its entry of q. A rotation of a quaternion has no range, so any entry will do."""
    tied, geared = tied_coordinates(tree.assembly, tree.scope)
    aperiodic = geared | _leaders_without_period(tree)
    in_tendons = {i for tendon in limits.tendons for i in tendon.positions}
    in_spatial_tendons = _in_spatial_tendons(limits)
    angles = {ball.position: ball.angle for ball in limits.balls}
    for joint in tree.layout.independent:
        drive = tree.layout.drives[joint.child]
        for n in range(joint.velocity_count):
            k = drive.velocity + n
            if isinstance(joint, Deformation):
                own = _Range(is_frozen=k not in tied)
            elif joint.type in ("spherical", "ball"):
                draw = min(_BALL_DRAW, _LIMITED_BALL_DRAW * angles.get(drive.position, math.inf))
                own = _Range(draw_from=-draw, draw_width=2 * draw)
            else:
                is_periodic = k not in aperiodic and drive.position not in in_tendons
                ends = limits.ranges[drive.position]
                if k in in_spatial_tendons and min(map(abs, ends)) < NO_LIMIT:
                    is_periodic = False  # `Inequalities` lets no step pass its limits.
                own = _of_joint(joint, n, ends, is_periodic=is_periodic)
            scale = tree.redundancy.coordinate_scales[k] if tree.constraint_rows else 1
            entry = (n + 3) % 6 if joint.type == "floating" else n
            increment = math.sqrt(sp.sieve[k + 1]) % 1
            yield drive.position + entry, own._replace(scale=scale, increment=increment)


def _in_spatial_tendons(limits: PositionLimits) -> set[int]:
    return {k for tendon in limits.spatial_tendons for k in tendon.path.coordinates}


def _of_joint(joint: Joint, n: int, limits: Range, *, is_periodic: bool) -> _Range:
    turns = joint.type in _HINGES or (joint.type == "planar" and n == 2)
    if not turns and joint.type != "prismatic":
        return _Range()  # An unbounded translation has no local minima to escape.
    lower, upper = max(limits[0], -HUGE), min(limits[1], HUGE)
    # Where a limit is missing, draw from a turn, or from a metre either way.
    span, neutral = math.pi if turns else 1.0, joint.neutral[n]
    start = lower if lower > -NO_LIMIT else min(neutral + span, upper) - 2 * span
    stop = upper if upper < NO_LIMIT else max(neutral - span, start) + 2 * span
    period = math.tau if turns and is_periodic else 0
    return _Range(
        lower=lower,
        upper=upper,
        period=period,
        winding_period=period if upper - lower >= period else 0,
        draw_from=start,
        draw_width=stop - start,
        draws_position=1,
    )


def _leaders_without_period(tree: Tree) -> set[int]:
    """The coordinates whose whole turn changes the pose of a mimic joint."""
    return {
        drive.velocity
        for joint in tree.layout.joints
        if joint.mimic and (drive := tree.layout.drives.get(joint.child))
        if joint.type not in _HINGES or drive.multiplier % 1
    }
