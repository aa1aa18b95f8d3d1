"""States in which shapes just touch and limits are just reached, and controls to go with them.

Ordinary states are either clear of a contact or far into it, where its impedance is constant.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from kinegen.model.records import Matrix
from kinegen.model.soft.scene import Limit, Pair, Scene, Softness
from kinegen.reference.soft.collision import candidates, touches
from kinegen.reference.soft.rows import AnyLimit, all_limits, distances, measure
from kinegen.verify.states import State, random_position

#: How far from neutral each try starts, and the most that a step moves it, in radians or metres.
_REACHES, _LONGEST_STEP = (0.2, 0.2, 0.6, 0.6, 1.0, 1.5), 0.5
_MOST_STEPS = 12
#: The depths that are aimed at, as parts of the width of an impedance: one in each of its pieces.
_DEPTHS = 0.3, 0.8
#: An impedance narrower than this, in metres or radians, is aimed past.
_LEAST_WIDTH = 1e-3
#: The speeds and displacements of a state that is nearly at rest, beside ordinary ones.
_SLOW = 1e-4

#: At a state: how far some distances are from what is wanted, in widths, and their rows.
Goal = Callable[[State], tuple[Matrix, Matrix]]


@dataclass(frozen=True)
class Search:
    soft: Scene
    #: Their settings and velocities are used in turn.
    ordinary: Sequence[State]
    rng: np.random.Generator

    def __iter__(self) -> Iterator[tuple[str, State | None]]:
        """Each with its name. It is None if it was not found."""
        kinds: dict[tuple[str, str, int], list[Pair]] = {}
        for pair in self.soft.pairs:
            kinds.setdefault((pair.first.kind, pair.second.kind, pair.condim), []).append(pair)
        for n, ((first, second, condim), pairs) in enumerate(kinds.items()):
            name, depth = f"a {second} touching a {first}, with condim {condim}", _DEPTHS[n % 2]
            goals = [partial(_of_pair, pair, 0, depth) for pair in pairs]
            yield name, self._reach(goals, self.ordinary[n % 2], is_slow=n % 2 == 0)
        if grounded := [pair for pair in self.soft.pairs if pair.first.kind == "plane"]:
            start = self._start(self.ordinary[1], _REACHES[0])
            sunk = _approach(partial(_of_highest, grounded), start)
            if any(touches(pair, sunk.scene.links) for pair in grounded):
                yield "every shape sunk as far as it goes", sunk
        for end, name in enumerate(("lower", "upper")):
            if limits := [x for x in all_limits(self.soft) if _has_end(x, end)]:
                start = self._start(self.ordinary[end], _REACHES[0])
                yield f"the {name} limits", _approach(partial(_of_limits, limits, end), start)

    def at_rest(self) -> State:
        """Nearly at neutral, where equalities hold, and so slow that dry friction sticks."""
        state = self._start(self.ordinary[0], _SLOW)
        return replace(state, qd=_SLOW * state.qd)

    def _start(self, state: State, reach: float) -> State:
        return replace(state, q=random_position(state.reference, self.rng, reach))

    def _reach(self, goals: Sequence[Goal], ordinary: State, *, is_slow: bool) -> State | None:
        """Any one of the goals, or else a state past one. Each try takes the nearest untried."""
        untried, deeper = list(goals), None
        for reach in _REACHES:
            start = self._start(ordinary, reach)
            untried = sorted(untried or goals, key=lambda goal: -abs(goal(start)[0][0]))
            state = _approach(goal := untried.pop(), start)
            if _is_met(errors := goal(state)[0]):
                return replace(state, qd=_SLOW * state.qd) if is_slow else state
            deeper = state if errors[0] < min(_DEPTHS) else deeper
        return deeper


def controls(soft: Scene, rng: np.random.Generator) -> Matrix:
    """A third of those with a range lie outside it."""
    ranges = np.reshape([drive.control_range for drive in soft.drives], (-1, 2))
    lower, upper = np.where(np.isfinite(ranges).all(axis=1)[:, None], ranges, (-1.0, 1.0)).T
    return np.asarray(lower + (upper - lower) * rng.uniform(-0.25, 1.25, len(ranges)))


def idle_controls(soft: Scene, state: State, rng: np.random.Generator) -> Matrix:
    """Those that ask for hardly any force, so that none is clipped."""
    idle = rng.normal(size=len(soft.drives)) * _SLOW
    for n, drive in enumerate(soft.drives):
        length = 1, measure(drive.length, state.scene)[0], 0
        gain, bias = state.scene.value((drive.gain, drive.bias)) @ length
        idle[n] -= bias / gain if gain else 0.0
    return idle


def _approach(goal: Goal, state: State) -> State:
    """By Gauss and Newton's method."""
    for _ in range(_MOST_STEPS):
        errors, J = goal(state)
        if _is_met(errors):
            break
        step = -np.linalg.lstsq(J, errors, rcond=None)[0].astype(float)
        step /= max(1.0, np.abs(step).max(initial=0.0) / _LONGEST_STEP)
        state = replace(state, q=state.reference.integrate(state.q, step))
    return state


def _is_met(errors: Matrix) -> bool:
    return bool(np.abs(errors).max() < 0.1)


def _width(softness: Softness) -> float:
    return max(softness.solimp[2], _LEAST_WIDTH)


def _of_pair(pair: Pair, rank: int, depth: float, state: State) -> tuple[Matrix, Matrix]:
    """`rank` is 0 for its nearest point, and -1 for its furthest."""
    frames = state.scene.links
    touch = sorted(candidates(pair, frames), key=lambda touch: touch.distance)[rank]
    first, second = (frames[geom.link] for geom in (pair.first, pair.second))
    Ja, Jb = (link.carrying((touch.point - link.p) @ link.R).Jv for link in (first, second))
    width = _width(pair.softness)
    error = (touch.distance - pair.margin) / width + depth
    return np.array([error]), np.array([touch.normal @ (Jb - Ja) / width])


def _of_highest(pairs: list[Pair], state: State) -> tuple[Matrix, Matrix]:
    """The highest point of any shape, of those that can move towards their planes."""
    each = [_of_pair(pair, -1, _DEPTHS[1], state) for pair in pairs]
    return max(each, key=lambda goal: (goal[1].any(), goal[0][0]))


def _has_end(limit: AnyLimit, end: int) -> bool:
    return bool(np.isfinite(limit.range[end])) if isinstance(limit, Limit) else True


def _of_limits(limits: list[AnyLimit], end: int, state: State) -> tuple[Matrix, Matrix]:
    errors, rows = [], []
    for limit in limits:
        distance, J = distances(limit, state.scene)[-end]
        errors.append((distance - limit.margin) / _width(limit.softness) + _DEPTHS[end])
        rows.append(J / _width(limit.softness))
    return np.array(errors), np.array(rows)
