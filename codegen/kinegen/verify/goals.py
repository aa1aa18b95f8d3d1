"""Wanted states, as bounds on some functions of q, and Gauss-Newton steps that satisfy them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from math import inf
from typing import NamedTuple

import numpy as np

from kinegen.model.records import Matrix
from kinegen.model.soft.scene import ContactPair, Scene, Softness
from kinegen.reference import rotation
from kinegen.reference.soft.collision import collide
from kinegen.reference.soft.points import ContactPoint, Placed
from kinegen.reference.soft.rows import AnyEquality, AnyLimit, Rows, distances
from kinegen.reference.soft.separation import nearest
from kinegen.verify.features import (
    FLAT,
    Feature,
    ball_radius,
    over_field,
    thickness,
    triangle_under,
)
from kinegen.verify.shape_branches import Bounded, Branch, least_size
from kinegen.verify.states import State
from kinegen.verify.ties import deep_pairs

#: The longest Gauss-Newton step, in radians or metres.
_LONGEST_STEP, _MOST_STEPS = 0.5, 40
#: The search ends after this many steps without progress.
_PATIENCE = 3
#: Moving pairs apart may tangle others, so it is repeated. More pairs are not worth the time.
_UNTANGLINGS, _MOST_TANGLED = 3, 6
#: A narrower impedance curve, in metres or radians, counts as this wide.
_LEAST_WIDTH = 1e-3
#: The step of a central difference, in radians or sizes of a shape.
NUDGE = 1e-7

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


def stepped(state: State) -> State:
    """With only the constraints that a step holds exactly."""
    return replace(state, reference=state.reference.stepped)


def assembled(state: State) -> State:
    return replace(stepped(state).assembled(), reference=state.reference)


def approach(goal: Goal, state: State) -> State:
    """Gauss-Newton steps on the values that are outside their bounds or near them, along the
    motions that hard constraints allow.
    """
    history = []
    for _ in range(_MOST_STEPS):
        if (bounds := goal(state)).are_met:
            break
        values, lower, upper = bounds.rows.T
        inset = np.minimum((upper - lower) / 3, 0.1)
        errors = values - np.clip(values, lower + inset, upper - inset)
        history.append(np.linalg.norm(errors))
        if len(history) > _PATIENCE and min(history[-_PATIENCE:]) > 0.95 * min(
            history[:-_PATIENCE]
        ):
            break
        held = (errors != 0) | (inset < 0.1)
        Z = stepped(state).rows.motions
        step = -Z @ np.linalg.lstsq(bounds.J[held] @ Z, errors[held], rcond=NUDGE)[0].astype(float)
        step /= max(1.0, np.abs(step).max(initial=0.0) / _LONGEST_STEP)
        state = assembled(replace(state, q=state.reference.integrate(state.q, step)))
    return state


def untangled(state: State, *kept: Goal) -> State:
    """With shapes that are deep in each other moved apart, if that keeps some goals met."""
    goals, moved = list(kept), state
    for _ in range(_UNTANGLINGS):
        deep = deep_pairs(moved)
        if not deep or sum(not pair.first.heights for pair in deep) > _MOST_TANGLED:
            break
        goals += (partial(of_clearance, pair) for pair in deep)
        moved = approach(partial(of_all, goals), moved)
        if not all(goal(moved).are_met for goal in kept) or not stepped(moved).is_assembled:
            break
        state = moved
    return state


def width(softness: Softness) -> float:
    return max(softness.solimp[2], _LEAST_WIDTH)


def shapes(pair: ContactPair, state: State) -> tuple[Placed, Placed]:
    return Placed.of(pair.first, state.scene.links), Placed.of(pair.second, state.scene.links)


def relative_jacobian(pair: ContactPair, state: State, point: Matrix) -> Matrix:
    """Of the second shape's twist relative to the first, at a point."""
    links = (state.scene.links[geom.link] for geom in (pair.first, pair.second))
    first, second = (link.carrying((point - link.p) @ link.R).J for link in links)
    return second - first


def closest(pair: ContactPair, state: State) -> list[ContactPoint]:
    """The pair's contacts, the deepest first, or else one that leads towards them."""
    a, b = shapes(pair, state)
    reach = inf if a.geom.kind == "plane" else pair.margin + pair.gap
    if found := collide(a, b, reach, pair.multiccd):
        return sorted(found, key=lambda contact: contact.distance)
    if a.geom.heights:  # A point of its surface stands in for it.
        point = a.p + a.R @ triangle_under(a.geom, (b.p - a.p) @ a.R).point
        a = Placed(replace(a.geom, kind="sphere", size=(0, 0, 0), heights=None), a.R, point)
    return list(filter(None, [nearest(a, b)]))


def of_pair(pair: ContactPair, depth: Range, state: State, rank: int = 0) -> Bounds:
    """On the depth of one contact, by rank."""
    return _of_contact(pair, closest(pair, state)[rank], depth, state)


def of_clearance(pair: ContactPair, state: State) -> Bounds:
    """The shapes are apart."""
    contact = over_field(*shapes(pair, state)) if pair.first.heights else closest(pair, state)[0]
    return _of_contact(pair, contact, (-inf, -1.0), state)


def of_all(goals: Sequence[Goal], state: State) -> Bounds:
    return Bounds(*map(np.vstack, zip(*(goal(state) for goal in goals), strict=True)))


def _of_contact(pair: ContactPair, contact: ContactPoint, depth: Range, state: State) -> Bounds:
    unit = width(pair.softness)
    J = -contact.normal @ relative_jacobian(pair, state, contact.point)[3:]
    return Bounds(np.array([((pair.margin - contact.distance) / unit, *depth)]), J[None] / unit)


def of_pairs(pairs: Sequence[ContactPair], depth: Range, state: State) -> Bounds:
    """On the depth of each. The first value is their mean."""
    rows, J = of_all([partial(of_pair, pair, depth) for pair in pairs], state)
    return Bounds(np.vstack([rows.mean(axis=0), rows]), np.vstack([J.mean(axis=0), J]))


def of_highest(pairs: Sequence[ContactPair], depth: Range, state: State) -> Bounds:
    """On the highest point of any shape, of those that can move towards their planes."""
    each = [of_pair(pair, depth, state, rank=-1) for pair in pairs]
    return max(each, key=lambda bounds: (np.abs(bounds.J).max() > 1e-3, -bounds.rows[0, 0]))


def of_branch(pair: ContactPair, branch: Branch, state: State) -> Bounds:
    """The first value is the mean depth of the branch's contacts."""
    size = least_size(pair.first, pair.second)

    def rows(a: Placed, b: Placed) -> list[Bounded]:
        within = [] if a.geom.kind == "plane" else collide(a, b, pair.margin)
        found = sorted(within or collide(a, b, inf), key=lambda contact: contact.distance)
        depths = pair.margin - np.array([contact.distance for contact in found[: branch.contacts]])
        return [
            (depths.mean() / width(pair.softness), -inf, inf),
            (depths[-1] / size, *branch.depth),
            (float(len(depths) == branch.contacts), 0.5, inf),
            *branch.bounds(a, b, found[0].point),
        ]

    return _of_pose(pair, rows, state)


def of_features(
    pair: ContactPair, features: Sequence[Feature], depth: float, state: State
) -> Bounds:
    """Their normals are opposed, and their points this deep past each other."""
    size = thickness(pair.first, pair.second)
    apart = pair.margin + ball_radius(pair.first, pair.second) - depth
    axes = ContactPoint(0, *features[1]).axes

    def rows(a: Placed, b: Placed) -> list[Bounded]:
        offset = axes @ ((a.p + a.R @ features[0].point - b.p) @ b.R - features[1].point)
        bounds: list[Bounded] = [((offset[0] - apart) / size, -0.01, 0.01)]
        bounds += ((x / size, -0.02, 0.02) for x in offset[1:])
        if a.geom.kind != "sphere":
            normal = axes @ (a.R @ features[0].normal @ b.R)
            tilts = 2 * normal[1:] / max(1 - normal[0], FLAT)  # The stereographic projection.
            bounds += ((x, -FLAT / 2, FLAT / 2) for x in tilts)
        return bounds

    return _of_pose(pair, rows, state)


def _of_pose(
    pair: ContactPair, rows: Callable[[Placed, Placed], list[Bounded]], state: State
) -> Bounds:
    """Bounds on functions of the two shapes' relative pose, with gradients by differences."""
    a, b = shapes(pair, state)

    def values(twist: Matrix) -> Matrix:
        moved = b._replace(R=rotation.from_vector(twist[:3]) @ b.R, p=b.p + twist[3:])
        return np.array(rows(a, moved))[:, 0]

    nudges = NUDGE * np.repeat([1, thickness(a.geom, b.geom)], 3)
    by_twist = np.transpose([values(x) - values(-x) for x in np.diag(nudges / 2)]) / nudges
    return Bounds(np.array(rows(a, b)), by_twist @ relative_jacobian(pair, state, b.p))


def of_limits(limits: list[AnyLimit], end: int, depth: Range, state: State) -> Bounds:
    rows, gradients = [], []
    for limit in limits:
        distance, J = distances(limit, state.scene)[-end]
        rows.append(((limit.margin - distance) / width(limit.softness), *depth))
        gradients.append(-J / width(limit.softness))
    return Bounds(np.array(rows), np.array(gradients))


def of_equality(soft: Scene, item: AnyEquality, depth: Range, state: State) -> Bounds:
    """An equality's depth is the norm of its residual."""
    block, unit = Rows(soft, state.scene, soft.timestep).equality(item), width(item.softness)
    r, J = block.residual / unit, block.J / unit
    norm, entries = np.linalg.norm(r), [(x, -depth[1], depth[1]) for x in r]
    return Bounds(np.array([(norm, *depth), *entries]), np.vstack([r @ J / (norm or 1.0), J]))
