"""Checks the kernels of distances, whose pair and points may have several right answers."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from kinegen.model.records import GROUND, Matrix, Placement
from kinegen.model.soft.scene import Geom
from kinegen.reference.soft.distances import (
    PlacedPair,
    distance,
    gradient,
    nearest_pairs,
    placed_pairs,
    signed_distance,
)
from kinegen.reference.soft.points import ContactPoint, Placed
from kinegen.verify import gradients, ties
from kinegen.verify.comparisons import KernelCall, NoAnswerError, Outputs
from kinegen.verify.states import State

#: The reference is slow, so `within` takes in only about this many pairs.
_NEAR_PAIRS = 4
#: In parts of a pair's size: how far a margin is from the least distance, and when two are tied.
_OFFSET, _TIED = 1e-3, 1e-5


@lru_cache(maxsize=64)
def _nearest(state: State) -> list[tuple[PlacedPair, ContactPoint]]:
    return nearest_pairs(placed_pairs(state.reference, state.q), _NEAR_PAIRS)


def _size(pair: PlacedPair) -> float:
    return pair.first.geom.radius + pair.second.geom.radius


def _margin(state: State) -> Matrix:
    """Just above the least distance in about half of the states, and just below it in the rest."""
    pair, contact = _nearest(state)[0]
    return np.array([contact.distance + np.copysign(_OFFSET, state.qd.sum()) * _size(pair)])


def _within(state: State) -> Matrix:
    pair, contact = _nearest(state)[-1]
    return np.array([contact.distance + _OFFSET * np.pi * _size(pair)])


def limits(family: str, state: State) -> dict[str, Matrix]:
    """The argument of a family that is chosen to suit the state, if it has one."""
    if family == "collides":
        return {"margin": _margin(state)}
    return {"within": _within(state)} if family == "distances" else {}


def nearest(call: KernelCall, outputs: Outputs) -> float:
    """Of pairs that are equally near, any will do."""
    pairs = {pair.ids: pair for pair in placed_pairs(call.state.reference, call.state.q)}
    least, errors = _nearest(call.state)[0][1].distance, list[float]()
    for row in _distinct_rows(outputs):
        if not (pair := pairs.get(tuple(row["pair"]))) or not (contact := pair.within(np.inf)):
            return np.inf
        errors += _error(call, pair, contact, row), abs(contact.distance - least) / _size(pair)
    return max(errors)


def each_pair(call: KernelCall, outputs: Outputs) -> float:
    errors, within = [0.0], call.arguments[1].item()
    for i, pair in enumerate(placed_pairs(call.state.reference, call.state.q)):
        contact = pair.within(within)
        for row in _distinct_rows({name: x[:, i] for name, x in outputs.items()}):
            if tuple(row["pair"]) != pair.ids:
                return np.inf
            if contact:
                errors.append(_error(call, pair, contact, row))
            elif row["gradient"].any() or row["points"].any():
                return np.inf
            else:
                errors.append(call.error(row["distance"], np.array(within), _size(pair)))
    return max(errors)


def _distinct_rows(outputs: Outputs) -> list[dict[str, Matrix]]:
    """Most lanes give the same bits."""
    rows = (dict(zip(outputs, row, strict=True)) for row in zip(*outputs.values(), strict=True))
    return list({b"".join(x.tobytes() for x in row.values()): row for row in rows}.values())


def _error(call: KernelCall, pair: PlacedPair, contact: ContactPoint, row: Outputs) -> float:
    """Other points than the reference's are right if they are on the surfaces, as far apart."""
    state, size, (a, b) = call.state, _size(pair), row["points"]
    extent = max(size, abs(contact.distance))

    def against(contact: ContactPoint) -> float:
        points = contact.point + np.outer((-0.5, 0.5), contact.distance * contact.normal)
        slopes = gradient(state.reference, state.q, pair, contact)
        return max(
            call.error(row["distance"], np.array(contact.distance), extent),
            call.error(row["points"], points, extent),
            call.error(row["gradient"], slopes, extent),
        )

    if (error := against(contact)) <= call.tolerance or not np.isfinite(row["points"]).all():
        return error
    length = float(np.linalg.norm(b - a))
    is_apart = min(abs(contact.distance), length) > _TIED * size
    normal = np.sign(contact.distance) * (b - a) / length if is_apart else None
    own = ContactPoint(contact.distance, (a + b) / 2, contact.normal if normal is None else normal)
    heights = abs(_height(pair.first, a, size)), abs(_height(pair.second, b, size))
    return min(error, max(against(own), max(heights) / extent))


def _height(shape: Placed, point: Matrix, size: float) -> float:
    """The signed distance of a point from a shape."""
    ball = Placed(Geom("ball", GROUND, "sphere", Placement(), (size, 0, 0)), np.eye(3), point)
    contact = signed_distance(shape, ball)
    assert contact
    return contact.distance + size


def derivative(call: KernelCall, outputs: Outputs) -> float:
    """That of a pair or of points which round-off decides does not exist."""
    if (error := gradients.gradient(call, outputs)) <= call.tolerance:
        return error
    found = _nearest(call.state)
    if call.function is distance:
        (pair, contact), *others = found
        if others and others[0][1].distance - contact.distance < _TIED * _size(pair):
            raise NoAnswerError("two pairs of shapes are equally near")
        found = found[:1]
    for pair, contact in found:
        nudge = _TIED * _size(pair)
        for moved in ties.nudged(pair.second, nudge):
            other = signed_distance(pair.first, moved)
            if not other or np.abs(other.point - contact.point).max() > ties.JUMP * nudge:
                names = f'"{pair.first.geom.name}" and "{pair.second.geom.name}"'
                raise NoAnswerError(f"round-off decides the nearest points of {names}")
    return error
