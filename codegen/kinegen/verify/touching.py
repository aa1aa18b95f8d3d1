"""States in which contacts and limits are active, with controls and efforts to go with them.

Random states are either clear of a contact or deep in it, and miss the narrow branches. So each
wanted state is stated as bounds on some functions of q, which Gauss-Newton steps then satisfy.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import inf
from typing import NamedTuple

import numpy as np

from kinegen.model.records import Matrix
from kinegen.model.soft.scene import ContactPair, Limit, Scene, Softness
from kinegen.reference import rotation
from kinegen.reference.soft.collision import collide, contacts
from kinegen.reference.soft.points import Placed
from kinegen.reference.soft.rows import (
    AnyEquality,
    AnyLimit,
    Rows,
    all_equalities,
    all_limits,
    distances,
    measure,
)
from kinegen.reference.soft.solver import constraint_efforts
from kinegen.verify.shape_branches import Branch, branches, least_size
from kinegen.verify.states import State, random_position

#: How far from neutral each try starts, and the longest Gauss-Newton step, in radians or metres.
_REACHES, _LONGEST_STEP = (0.2, 0.2, 0.6, 1.0, 1.5, 3.0), 0.5
_MOST_STEPS = 16
#: Ranges of depth, in widths of the impedance curve: one on each side of its default midpoint.
_DEPTHS = (0.2, 0.4), (0.7, 0.9)
#: A narrower impedance curve, in metres or radians, counts as this wide.
_LEAST_WIDTH = 1e-3
#: The velocities and displacements of a state that is nearly at rest, relative to ordinary ones.
_SLOW = 1e-4
#: The step of a central difference, in radians or sizes of a shape.
_NUDGE = 1e-7
#: The acceleration that deepens a pressed constraint, in widths per time step squared.
_PRESSING = 10

Range = tuple[float, float]


class Bounds(NamedTuple):
    """lower ≤ value ≤ upper. The first value is a constraint's depth, in widths."""

    #: A row of value, lower and upper for each.
    rows: Matrix
    #: The gradients of the values.
    J: Matrix

    @property
    def are_met(self) -> bool:
        values, lower, upper = self.rows.T
        return bool(np.all((lower <= values) & (values <= upper)))


Goal = Callable[[State], Bounds]


class Pressed(NamedTuple):
    """A state, with efforts that make a constraint carry force in it, and a time step."""

    state: State
    efforts: Matrix
    duration: float


@dataclass(frozen=True)
class StateFinder:
    """Each method gives states by name, and None for one that was not found."""

    soft: Scene
    #: Their settings and velocities are used in turn.
    ordinary: Sequence[State]
    rng: np.random.Generator

    def just_active(self) -> Iterator[tuple[str, State | None]]:
        """For each kind of contact, and for the limits."""
        kinds = self._pairs_by(lambda pair: f"{_title(pair)}, with condim {pair.condim}")
        for n, (name, pairs) in enumerate(kinds.items()):
            goals = [partial(_of_pair, pair, _DEPTHS[n % 2]) for pair in pairs]
            deeper = [partial(_of_pair, pair, (_DEPTHS[0][0], inf)) for pair in pairs]
            found = self._reach(goals, n) or self._reach(deeper, n)
            yield name, found and (found[0] if n % 2 else _slowed(found[0]))
        if grounded := [pair for pair in self.soft.pairs if pair.first.kind == "plane"]:
            sunk = _approach(partial(_of_highest, grounded), self._start(1, _REACHES[0]))
            if any(contacts(pair, sunk.scene.links) for pair in grounded):
                yield "every shape sunk as far as it goes", sunk
        for end, name in enumerate(("lower", "upper")):
            if limits := [x for x in all_limits(self.soft) if _has_end(x, end)]:
                goal = partial(_of_limits, limits, end, _DEPTHS[end])
                yield f"the {name} limits", _approach(goal, self._start(end, _REACHES[0]))

    def shape_branches(self) -> Iterator[tuple[str, Pressed | None]]:
        """For each branch of each collision routine. Those not found share one name."""
        for title, pairs in self._pairs_by(_title).items():
            missed, by_pair = [], [(pair, branches(pair)) for pair in pairs[: len(_REACHES)]]
            for n, name in enumerate(by_pair[0][1]):
                goals = [
                    partial(_of_pair, pair, (-inf, inf), branch=x[name]) for pair, x in by_pair
                ]
                if pressed := self._pressed(goals, n, self.soft.timestep, sliding=2):
                    yield f"{title} ({name})", pressed
                else:
                    missed.append(name)
            if missed:
                yield f"{title} ({'; '.join(missed)})", None

    def softness_branches(self) -> Iterator[tuple[str, Pressed | None]]:
        """For each softness and each piece of its impedance curve. One takes the long step."""
        soft = self.soft
        goals: dict[tuple[str, Softness], list[Callable[..., Bounds]]] = defaultdict(list)
        for pairs in self._pairs_by(lambda pair: str(pair.softness)).values():
            goals["contact", pairs[0].softness] = [partial(_of_pair, pair) for pair in pairs]
        for limit in all_limits(soft):
            for end in (end for end in (0, 1) if _has_end(limit, end)):
                name = f"{'upper' if end else 'lower'} {type(limit).__name__}"
                goals[name, limit.softness].append(partial(_of_limits, [limit], end))
        for item in all_equalities(soft):
            goals[type(item).__name__, item.softness].append(partial(_of_equality, soft, item))
        for (kind, softness), own in goals.items():
            middle = softness.solimp[3]
            pieces = {
                "below the midpoint": (0.6 * middle, 0.9 * middle),
                "above the midpoint": (0.1 + 0.9 * middle, 0.4 + 0.6 * middle),
                "past the width": (1.1, 3.0),
            }
            for n, (name, depth) in enumerate(pieces.items()):
                duration = self.long_step if n == 1 else soft.timestep
                pressed = self._pressed([partial(goal, depth) for goal in own], n, duration)
                yield f"a {kind.lower()} {name} of solimp {softness.solimp}", pressed

    @property
    def long_step(self) -> float:
        """One at which `refsafe` raises every time constant."""
        soft = self.soft
        items = *soft.pairs, *all_limits(soft), *soft.frictions, *all_equalities(soft)
        return max([soft.timestep, *(item.softness.solref[0] for item in items)])

    def at_rest(self) -> State:
        """Nearly at neutral, where equalities hold, and so slow that dry friction sticks."""
        return _slowed(self._start(0, _SLOW))

    def _pairs_by(self, key: Callable[[ContactPair], str]) -> dict[str, list[ContactPair]]:
        """In each group, those that are nearest to touching at neutral come first."""
        frames, groups = self.at_rest().scene.links, defaultdict(list)

        def gap(pair: ContactPair) -> float:
            shapes = (Placed.of(geom, frames) for geom in (pair.first, pair.second))
            return abs(min(contact.distance for contact in collide(*shapes, inf)))

        for pair in sorted(self.soft.pairs, key=gap):
            groups[key(pair)].append(pair)
        return groups

    def _start(self, turn: int, reach: float) -> State:
        state = self.ordinary[turn % 2]
        start = _assembled(replace(state, q=random_position(state.reference, self.rng, reach)))
        return start if _stepped(start).is_assembled else state

    def _reach(self, goals: Sequence[Goal], turn: int) -> tuple[State, Bounds] | None:
        """A state that meets any one of the goals. Each try takes the next."""
        for n, reach in enumerate(_REACHES):
            goal = goals[n % len(goals)]
            state = _approach(goal, self._start(turn, reach))
            if (bounds := goal(state)).are_met and _stepped(state).is_assembled:
                return state, bounds
        return None

    def _pressed(
        self, goals: Sequence[Goal], turn: int, duration: float, sliding: float = 0.0
    ) -> Pressed | None:
        """With the efforts, by inverse dynamics, for accelerations that deepen the constraint.

        `sliding` scales random accelerations that leave all of the goal's values as they are.
        """
        if not (found := self._reach(goals, turn)):
            return None
        state, Z = found[0], _stepped(found[0]).rows.motions
        J = found[1].J @ Z
        deepening = _PRESSING / self.soft.timestep**2 * np.linalg.pinv(J[:1])[:, 0]
        scales = np.sqrt(np.diag(Z.T @ state.mass_matrix @ Z))
        noise = self.rng.normal(size=len(scales)) / scales * np.linalg.norm(scales * deepening)
        a = Z @ (deepening + sliding * (noise - np.linalg.pinv(J, _NUDGE) @ J @ noise))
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
        length = 1, measure(actuator.length, state.scene)[0], 0
        gain, bias = state.scene.value((actuator.gain, actuator.bias)) @ length
        idle[n] -= bias / gain if gain else 0.0
    return idle


def _stepped(state: State) -> State:
    """With only the constraints that a step holds exactly."""
    return replace(state, reference=state.reference.stepped)


def _assembled(state: State) -> State:
    return replace(_stepped(state).assembled(), reference=state.reference)


def _slowed(state: State) -> State:
    return _assembled(replace(state, qd=_SLOW * state.qd))


def _approach(goal: Goal, state: State) -> State:
    """Gauss-Newton steps on the values that are outside their bounds or near them, along the
    motions that hard constraints allow.
    """
    for _ in range(_MOST_STEPS):
        if (bounds := goal(state)).are_met:
            break
        values, lower, upper = bounds.rows.T
        inset = np.minimum((upper - lower) / 3, 0.1)
        errors = values - np.clip(values, lower + inset, upper - inset)
        held = (errors != 0) | (inset < 0.1)
        Z = _stepped(state).rows.motions
        step = -Z @ np.linalg.lstsq(bounds.J[held] @ Z, errors[held], rcond=_NUDGE)[0].astype(float)
        step /= max(1.0, np.abs(step).max(initial=0.0) / _LONGEST_STEP)
        state = _assembled(replace(state, q=state.reference.integrate(state.q, step)))
    return state


def _title(pair: ContactPair) -> str:
    return f"{pair.second.kind} against {pair.first.kind}"


def _width(softness: Softness) -> float:
    return max(softness.solimp[2], _LEAST_WIDTH)


def _of_pair(
    pair: ContactPair, depth: Range, state: State, branch: Branch | None = None, rank: int = 0
) -> Bounds:
    """On the depth of one contact, by rank, or on the mean depth of a branch's contacts."""
    frames, size = state.scene.links, least_size(pair.first, pair.second)
    a, b = Placed.of(pair.first, frames), Placed.of(pair.second, frames)

    def rows(twist: Matrix) -> Matrix:
        moved = b._replace(R=rotation.from_vector(twist[:3]) @ b.R, p=b.p + twist[3:])
        found = sorted(collide(a, moved, inf), key=lambda contact: contact.distance)
        depths = pair.margin - np.array([contact.distance for contact in found])
        if not branch:
            return np.array([(depths[rank] / _width(pair.softness), *depth)])
        depths = depths[: branch.contacts]
        return np.array(
            [
                (depths.mean() / _width(pair.softness), *depth),
                (depths[-1] / size, *branch.depth),
                (float(len(depths) == branch.contacts), 0.5, inf),
                *branch.bounds(a, moved, found[0].point),
            ]
        )

    nudges = _NUDGE * np.repeat([1, size], 3)
    by_twist = np.transpose([rows(x)[:, 0] - rows(-x)[:, 0] for x in np.diag(nudges / 2)]) / nudges
    links = frames[pair.first.link], frames[pair.second.link]
    Ja, Jb = (link.carrying((b.p - link.p) @ link.R).J for link in links)
    return Bounds(rows(np.zeros(6)), by_twist @ (Jb - Ja))


def _of_highest(pairs: list[ContactPair], state: State) -> Bounds:
    """On the highest point of any shape, of those that can move towards their planes."""
    each = [_of_pair(pair, _DEPTHS[1], state, rank=-1) for pair in pairs]
    return max(each, key=lambda bounds: (np.abs(bounds.J).max() > 1e-3, -bounds.rows[0, 0]))


def _has_end(limit: AnyLimit, end: int) -> bool:
    return bool(np.isfinite(limit.range[end])) if isinstance(limit, Limit) else True


def _of_limits(limits: list[AnyLimit], end: int, depth: Range, state: State) -> Bounds:
    rows, gradients = [], []
    for limit in limits:
        distance, J = distances(limit, state.scene)[-end]
        rows.append(((limit.margin - distance) / _width(limit.softness), *depth))
        gradients.append(-J / _width(limit.softness))
    return Bounds(np.array(rows), np.array(gradients))


def _of_equality(soft: Scene, item: AnyEquality, depth: Range, state: State) -> Bounds:
    """An equality's depth is the norm of its residual."""
    block, width = Rows(soft, state.scene, soft.timestep).equality(item), _width(item.softness)
    r, J = block.residual / width, block.J / width
    norm, entries = np.linalg.norm(r), [(x, -depth[1], depth[1]) for x in r]
    return Bounds(np.array([(norm, *depth), *entries]), np.vstack([r @ J / (norm or 1.0), J]))
