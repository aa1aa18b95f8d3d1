"""What the search knows of each velocity coordinate: its limits, its period and its restarts."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import sympy as sp

from kinegen.derive.search.flags import HUGE, choose, is_positive, larger, smaller
from kinegen.derive.tree.tree import Tree
from kinegen.model.items.scales import tied_coordinates
from kinegen.model.records import Deformation, Joint
from kinegen.program.arrays import Array, Table
from kinegen.program.operands import Index, Scalar
from kinegen.program.recorder import let, round_off
from kinegen_runtime.package.coordinates import NO_LIMIT

_HINGES = ("revolute", "continuous")
#: Three such components, in radians, reach any rotation of a ball joint but a few half turns.
_BALL_DRAW = 2.2


class _Range(NamedTuple):
    lower: Scalar = -HUGE
    upper: Scalar = HUGE
    middle: Scalar = 0
    #: A whole turn if that changes nothing, and otherwise zero.
    period: Scalar = 0
    #: The same, but only if the limits are at least a whole turn apart.
    winding_period: Scalar = 0
    #: A restart draws from this range: a position if `draws_position` is one, or else a step.
    draw_from: Scalar = 0
    draw_width: Scalar = 0
    draws_position: Scalar = 0
    #: One for a deformation that no constraint acts on.
    keeps_shape: Scalar = 0
    #: What the search measures it by.
    scale: Scalar = 1
    #: An irrational number, whose multiples are its draws.
    seed: Scalar = 0


class Ranges:
    def __init__(self, tree: Tree) -> None:
        self._is_scaled = bool(tree.constraint_rows)
        positions, ranges = zip(*_coordinates(tree), strict=True) if tree.nv else ((), ())
        self.position = Table(
            "position_of", "Each velocity coordinate's entry of q.", positions, noun="entry"
        )
        self.movable = [k for k, own in enumerate(ranges) if not own.keeps_shape]
        winding = [k for k, own in enumerate(ranges) if own.winding_period]
        self.winding = Table(
            "winding", "The angles whose limits allow a whole turn.", winding, noun="dof"
        )
        summary = f"For each velocity coordinate: {', '.join(_Range._fields)}."
        self._table = Table("coordinate_range", summary, ranges or [_Range()])

    def __getitem__(self, k: Index) -> _Range:
        own = _Range(*self._table[k])
        return own if self._is_scaled else own._replace(scale=1)

    def clamped(self, k: Index, x: Scalar) -> Scalar:
        own = self[k]
        return choose(own.lower - x, own.lower, choose(x - own.upper, own.upper, x))

    def around(self, k: Index, x: Scalar) -> Scalar:
        """An angle, a turn back if it is more than half of one from the middle of its limits."""
        own = self[k]
        off = let(x - own.middle)
        return choose(off**2 - math.pi**2, x - choose(off, own.period, -own.period), x)

    def unwound(self, k: Index, x: Scalar, q0: Array) -> Scalar:
        """A `winding` angle, with the whole turns that are nearest to q0 within its limits."""
        own = self[k]
        centre = smaller(larger(q0[self.position[k]], own.lower + math.pi), own.upper - math.pi)
        return self.clamped(k, let(x - math.tau * whole_turns(x - centre)))

    def shortest_way(self, k: Index, x: Scalar, goal: Scalar) -> tuple[Scalar, Scalar]:
        """The whole turns to take from goal - x, and a flag: whether what is left passes a limit.

        It may pass one only if the same arc lies within the limits a turn further back.
        """
        own = self[k]
        turns = let(own.winding_period * whole_turns(goal - x))
        end = let(goal - turns)
        is_above, is_below = is_positive(end - own.upper), is_positive(own.lower - end)
        back = let(x - own.winding_period * (is_above - is_below))
        fits = choose(own.lower - back, 0, choose(back - own.upper, 0, 1))
        return let(fits * turns), choose(own.winding_period, fits * (is_above + is_below), 0)

    def is_pushed_out(self, k: Index, q: Array, push: Scalar) -> Scalar:
        """A flag: whether the coordinate is on a limit, and the push leads beyond that."""
        own, x = self[k], q[self.position[k]]
        room = choose(push, own.upper - x, choose(-push, x - own.lower, 1))
        return choose(room, 0, 1)

    def fraction(self, k: Index, number: Scalar) -> Scalar:
        """The draw of this number, between 0 and 1: Weyl's sequence, which needs no state."""
        multiple = let(self[k].seed * number)
        return let(multiple - sp.floor(multiple, evaluate=False))

    def restart_step(self, k: Index, q0: Array, fraction: Scalar) -> Scalar:
        own = self[k]
        drawn = own.draw_from + own.draw_width * fraction
        return let(let(drawn - own.draws_position * q0[self.position[k]]) / own.scale)


def whole_turns(angle: Scalar) -> Scalar:
    """The nearest whole number of turns. Half a turn either way counts as none."""
    turns = let(angle / math.tau)
    is_far = is_positive(turns**2 - 0.25 - round_off())
    return let(is_far * let(sp.floor(let(turns + 0.5), evaluate=False)))


def _coordinates(tree: Tree) -> Iterator[tuple[int, _Range]]:
    """Each with its entry of q. A rotation of a quaternion has no range, so any entry will do."""
    tied, geared = tied_coordinates(tree.assembly, tree.scope)
    aperiodic = geared | _leaders_without_period(tree)
    for joint in tree.layout.independent:
        drive = tree.layout.drives[joint.child]
        for n in range(joint.velocity_count):
            k = drive.velocity + n
            if isinstance(joint, Deformation):
                own = _Range(keeps_shape=k not in tied)
            else:
                own = _of_joint(joint, n, is_periodic=k not in aperiodic)
            scale = tree.redundancy.coordinate_scales[k] if tree.constraint_rows else 1
            entry = (n + 3) % 6 if joint.type == "floating" else n
            seed = math.sqrt(sp.sieve[k + 1]) % 1
            yield drive.position + entry, own._replace(scale=scale, seed=seed)


def _of_joint(joint: Joint, n: int, *, is_periodic: bool) -> _Range:
    if joint.type in ("spherical", "ball"):
        return _Range(draw_from=-_BALL_DRAW, draw_width=2 * _BALL_DRAW)
    turns = joint.type in _HINGES or (joint.type == "planar" and n == 2)
    if not turns and joint.type != "prismatic":
        return _Range()  # What slides freely has no wrong side to get stuck on.
    lower, upper = max(joint.limits[0], -HUGE), min(joint.limits[1], HUGE)
    # Where a limit is missing, draw from a turn, or from a metre either way.
    span, neutral = math.pi if turns else 1.0, joint.neutral[n]
    start = lower if lower > -NO_LIMIT else min(neutral + span, upper) - 2 * span
    stop = upper if upper < NO_LIMIT else max(neutral - span, start) + 2 * span
    period = math.tau if turns and is_periodic else 0
    return _Range(
        lower=lower,
        upper=upper,
        middle=(lower + upper) / 2,
        period=period,
        winding_period=period if upper - lower >= period else 0,
        draw_from=start,
        draw_width=stop - start,
        draws_position=1,
    )


def _leaders_without_period(tree: Tree) -> set[int]:
    """The coordinates of which a whole turn leaves some mimic joint in another place."""
    return {
        drive.velocity
        for joint in tree.layout.joints
        if joint.mimic and (drive := tree.layout.drives.get(joint.child))
        if joint.type not in _HINGES or drive.multiplier % 1
    }
