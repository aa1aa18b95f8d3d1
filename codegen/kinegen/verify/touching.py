"""States in which contacts and limits are active, with controls and efforts to go with them.

Random states are either clear of a contact or deep in it, and miss the narrow branches. So each
wanted state is stated as a `Goal`, and approached from a few random ones.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from math import inf
from typing import NamedTuple

import numpy as np

from kinegen.model.records import Matrix
from kinegen.model.soft.scene import ContactPair, Limit, Scene, Softness
from kinegen.reference.soft.collision import box_distance, placed, sphere_distance
from kinegen.reference.soft.drives import gain_and_bias
from kinegen.reference.soft.rows import AnyLimit, Rows, all_equalities, all_limits, measure
from kinegen.reference.soft.solver import constraint_efforts
from kinegen.verify import goals, ties
from kinegen.verify.goals import NUDGE, Bounds, Goal, approach, assembled, stepped, untangled
from kinegen.verify.states import State, random_position

#: How far from neutral each try starts, in radians or metres.
REACHES = 0.2, 0.2, 0.6, 1.0, 1.5, 3.0
#: Ranges of depth, in widths of the impedance curve: one on each side of its default midpoint.
DEPTHS = (0.2, 0.4), (0.7, 0.9)
#: The velocities and displacements of a state that is nearly at rest, relative to ordinary ones.
_SLOW = 1e-4
#: The acceleration that deepens a pressed constraint, in widths per time step squared.
_PRESSING = 10


class Pressed(NamedTuple):
    """A state, with efforts that make a constraint carry force in it, and a time step."""

    state: State
    efforts: Matrix
    duration: float
    is_singular: bool = False


#: States by name. None stands for those that were not found.
Found = Iterator[tuple[str, Pressed | None]]
#: A state, and the values of a goal there.
Reached = tuple[State, Bounds]


@dataclass(frozen=True)
class StateFinder:
    """Searches for the states of one scene."""

    soft: Scene
    #: Their settings and velocities are used in turn.
    ordinary: Sequence[State]
    rng: np.random.Generator
    judge: ties.Judge

    def just_active(self) -> Iterator[tuple[str, State | None]]:
        """For each kind of contact, and for the limits."""
        kinds = self.pairs_by(lambda pair: f"{title_of(pair)}, with condim {pair.condim}")
        for n, (name, pairs) in enumerate(kinds.items()):
            found = None
            for depth in DEPTHS[n % 2], (DEPTHS[0][0], inf):
                found = found or self.reach([partial(goals.of_pair, x, depth) for x in pairs], n)
            yield name, found and (found[0] if n % 2 else _slowed(found[0]))
        if grounded := [pair for pair in self.soft.pairs if pair.first.kind == "plane"]:
            sunk = self._towards(partial(goals.of_highest, grounded, DEPTHS[1]), 1)
            if any(found.pair.first.kind == "plane" for found in sunk.touching):
                yield "every shape sunk as far as it goes", sunk
        for end, name in enumerate(("lower", "upper")):
            if limits := [x for x in all_limits(self.soft) if _has_end(x, end)]:
                yield f"the {name} limits", self._at_limits(limits, end)

    def softness_branches(self) -> Found:
        """For each softness and each piece of its impedance curve. One takes the long step."""
        soft = self.soft
        by_softness: dict[tuple[str, Softness], list[Callable[..., Bounds]]] = defaultdict(list)
        for pair in self.ranked:
            by_softness["contact", pair.softness].append(partial(goals.of_pair, pair))
        for limit in all_limits(soft):
            for end in (end for end in (0, 1) if _has_end(limit, end)):
                name = f"{'upper' if end else 'lower'} {type(limit).__name__}"
                by_softness[name, limit.softness].append(partial(goals.of_limits, [limit], end))
        for item in all_equalities(soft):
            goal = partial(goals.of_equality, soft, item)
            by_softness[type(item).__name__, item.softness].append(goal)
        for (kind, softness), own in by_softness.items():
            middle = softness.solimp[3]
            pieces = {
                "below the midpoint": (0.6 * middle, 0.9 * middle),
                "above the midpoint": (0.1 + 0.9 * middle, 0.4 + 0.6 * middle),
                "past the width": (1.1, 3.0),
            }
            for n, (name, depth) in enumerate(pieces.items()):
                duration = self.long_step if n == 1 else soft.timestep
                found = self.reach([partial(goal, depth) for goal in own], n)
                pressed = found and self.pressed(*found, duration=duration)
                yield f"a {kind.lower()} {name} of solimp {softness.solimp}", pressed

    @property
    def long_step(self) -> float:
        """One at which `refsafe` raises every time constant."""
        soft = self.soft
        items = *soft.pairs, *all_limits(soft), *soft.frictions, *all_equalities(soft)
        return max([soft.timestep, *(item.softness.solref[0] for item in items)])

    def at_rest(self) -> State:
        """Nearly at neutral, where equalities hold, and so slow that dry friction sticks."""
        return _slowed(untangled(self.start(0, _SLOW)))

    @cached_property
    def neutral(self) -> State:
        return self.at_rest()

    def freedom(self, pair: ContactPair) -> int:
        """How many coordinates move one shape relative to the other."""
        return self._freedoms[links_of(pair)]

    @cached_property
    def _freedoms(self) -> dict[object, int]:
        by_links = {links_of(pair): pair for pair in self.soft.pairs}
        return {
            links: int(np.sum(np.abs(J).max(axis=0, initial=0) > NUDGE))
            for links, pair in by_links.items()
            for J in [goals.relative_jacobian(pair, self.neutral, np.zeros(3))]
        }

    @cached_property
    def ranked(self) -> list[ContactPair]:
        """The pairs, from the nearest to touching at neutral."""
        shapes = placed(self.soft.pairs, self.neutral.scene.links)
        gaps = [abs(max(sphere_distance(a, b), box_distance(a, b))) for _, a, b in shapes]
        return [self.soft.pairs[k] for k in np.argsort(gaps, kind="stable")]

    def pairs_by(self, key: Callable[[ContactPair], str]) -> dict[str, list[ContactPair]]:
        """A few of each group to try: in turn the freest to move and the nearest to touching."""
        groups = defaultdict(list)
        for pair in self.ranked:
            groups[key(pair)].append(pair)
        for name, nearest in groups.items():
            freest = sorted(nearest, key=self.freedom, reverse=True)
            in_turn = chain.from_iterable(zip(freest, nearest[: len(REACHES)], strict=False))
            groups[name] = list(dict.fromkeys(in_turn))[: len(REACHES)]
        return groups

    def start(self, turn: int, reach: float) -> State:
        state = self.ordinary[turn % 2]
        start = assembled(replace(state, q=random_position(state.reference, self.rng, reach)))
        return start if stepped(start).is_assembled else state

    def is_usable(self, state: State) -> bool:
        return stepped(state).is_assembled and not self.judge.overflows(state)

    def reach(self, choices: Sequence[Goal], turn: int) -> Reached | None:
        """A state that meets any one of the goals. Each try takes the next.

        One whose contacts are in doubt is passed over once.
        """
        doubtful = None
        for n, reach in enumerate(REACHES):
            goal = choices[n % len(choices)]
            state = approach(goal, self.start(turn, reach))
            if goal(state).are_met and self.is_usable(state := untangled(state, goal)):
                if doubtful or not self.judge.doubt(state):
                    return state, goal(state)
                doubtful = state, goal(state)
        return doubtful

    def _towards(self, goal: Goal, turn: int) -> State:
        """As far as the contacts fit into the pool."""
        start = self.start(turn, REACHES[0])
        state = approach(goal, start)
        change = start.reference.difference(start.q, state.q)
        for fraction in 0.7 ** np.arange(1, 12):
            if not self.judge.overflows(state):
                break
            state = assembled(
                replace(start, q=start.reference.integrate(start.q, fraction * change))
            )
        return state

    def _at_limits(self, limits: list[AnyLimit], end: int) -> State:
        """At all of them, or at fewer if the contacts of that state overflow the pool."""
        goal = partial(goals.of_limits, limits, end, DEPTHS[end])
        state = untangled(approach(goal, self.start(end, REACHES[0])), goal)
        is_crowded = len(limits) > 1 and self.judge.overflows(state)
        return self._at_limits(limits[::2], end) if is_crowded else state

    def pressed(
        self, state: State, bounds: Bounds, duration: float = 0.0, sliding: float = 0.0
    ) -> Pressed:
        """With the efforts, by inverse dynamics, for accelerations that deepen the constraint.

        `sliding` scales random accelerations that leave all of the goal's values as they are.
        """
        Z, duration = stepped(state).rows.motions, duration or self.soft.timestep
        J = bounds.J @ Z
        deepening = _PRESSING / self.soft.timestep**2 * np.linalg.pinv(J[:1])[:, 0]
        scales = np.sqrt(np.diag(Z.T @ state.mass_matrix @ Z))
        noise = self.rng.normal(size=len(scales)) / scales * np.linalg.norm(scales * deepening)
        a = Z @ (deepening + sliding * (noise - np.linalg.pinv(J, NUDGE) @ J @ noise))
        blocks = list(Rows(state.reference.soft or self.soft, state.scene, duration))
        smooth = state.reference.inverse_dynamics(state.q, state.qd, a)
        return Pressed(state, smooth - constraint_efforts(blocks, a), duration)


def controls(soft: Scene, rng: np.random.Generator) -> Matrix:
    """A third of those with a range lie outside it."""
    ranges = np.reshape([actuator.control_range for actuator in soft.actuators], (-1, 2))
    lower, upper = np.where(np.isfinite(ranges).all(axis=1)[:, None], ranges, (-1.0, 1.0)).T
    return np.asarray(lower + (upper - lower) * rng.uniform(-0.25, 1.25, len(ranges)))


def idle_controls(soft: Scene, state: State, rng: np.random.Generator) -> Matrix:
    """Those that ask for hardly any force, so that none is clipped."""
    idle = rng.normal(size=len(soft.actuators)) * _SLOW
    for n, actuator in enumerate(soft.actuators):
        length = measure(actuator.length, state.scene)[0]
        gain, bias = gain_and_bias(actuator, state.scene, length, 0.0)[:, 0]
        idle[n] -= bias / gain if gain and not actuator.activation else 0.0
    return idle


def _slowed(state: State) -> State:
    return assembled(replace(state, qd=_SLOW * state.qd))


def title_of(pair: ContactPair) -> str:
    return f"{pair.second.kind} against {pair.first.kind}"


def links_of(pair: ContactPair) -> object:
    return pair.first.link, pair.second.link


def _has_end(limit: AnyLimit, end: int) -> bool:
    return bool(np.isfinite(limit.range[end])) if isinstance(limit, Limit) else True
