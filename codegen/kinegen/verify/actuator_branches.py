"""The branches of actuators: each piece of a muscle's curves, and the ends of an activation."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from math import inf

from kinegen.model.soft.muscles import MuscleCurves
from kinegen.model.soft.scene import Activation, Actuator, Length, coordinates
from kinegen.reference.markers import Scene
from kinegen.reference.mechanics import Reference
from kinegen.reference.soft.activations import normalized_state
from kinegen.reference.soft.rows import measure
from kinegen.verify.branches import Branch

#: All muscles run the same loop, so a branch is looked for among this many of them.
_CANDIDATES = 4

#: The name of a branch, and a quantity that takes it between two bounds.
Piece = tuple[str, Callable[[Scene], float], tuple[float, float]]


def of_actuators(reference: Reference) -> Iterator[Branch]:
    by_name: dict[str, list[Piece]] = defaultdict(list)
    for actuator in reference.soft.actuators if reference.soft else ():
        for piece in _pieces(actuator):
            by_name[piece[0]].append(piece)
    for name, pieces in by_name.items():
        yield Branch(name, partial(_margin, pieces[:_CANDIDATES]))


def _margin(pieces: list[Piece], scene: Scene) -> float:
    values = ((quantity(scene), bounds) for _, quantity, bounds in pieces)
    return max(min(x - lower, upper - x) for x, (lower, upper) in values)


def _pieces(actuator: Actuator) -> Iterator[Piece]:
    if actuator.activation:
        yield from _of_activation(actuator.activation)
    for muscle in actuator.gain, actuator.bias:
        if isinstance(muscle, MuscleCurves) and coordinates(actuator.length):
            yield from _of_muscle(muscle, actuator.length)


def _of_activation(own: Activation) -> Iterator[Piece]:
    def w(scene: Scene) -> float:
        return float(scene.aux[own.index])

    if own.dynamics == "muscle":
        yield from _between("a muscle's activation", w, {"0": 0.0, "1": 1.0})
    for side, bounds in ("below", (-inf, own.range[0])), ("above", (own.range[1], inf)):
        if bounds[0] < bounds[1]:
            yield f"an activation {side} its range", w, bounds


def _of_muscle(muscle: MuscleCurves, length: Length) -> Iterator[Piece]:
    def normalized(part: int, scene: Scene) -> float:
        value, J = measure(length, scene)
        return normalized_state(muscle, value, float(J @ scene.qd))[part]

    lmin, lmax = muscle.lmin, muscle.lmax
    knots = {"lmin": lmin, "(lmin + 1) / 2": (lmin + 1) / 2, "1": 1.0}
    knots |= {"(1 + lmax) / 2": (1 + lmax) / 2, "lmax": lmax}
    yield from _between("a muscle's length", partial(normalized, 0), knots)
    knots = {"-1": -1.0, "0": 0.0, "fvmax - 1": max(muscle.fvmax - 1, 0.0)}
    yield from _between("a muscle's velocity", partial(normalized, 1), knots)


def _between(
    title: str, quantity: Callable[[Scene], float], knots: dict[str, float]
) -> Iterator[Piece]:
    for (first, lower), (second, upper) in pairwise({"-∞": -inf, **knots, "∞": inf}.items()):
        if lower < upper:
            yield f"{title} between {first} and {second}", quantity, (lower, upper)
