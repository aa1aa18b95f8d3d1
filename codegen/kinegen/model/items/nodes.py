"""Nodes that are not joints. A node owns a group of coordinates, and markers name it."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, field

from numpy.typing import ArrayLike

from kinegen.model import item as items
from kinegen.model import values
from kinegen.model.item import Item
from kinegen.model.records import ZERO


@dataclass(frozen=True)
class PointMass(Item):
    """A mass that moves freely without turning. Its coordinates are its world position.

    It becomes a link and a joint of this name, with `xyz` as the joint's reference.
    """

    name: str = field()
    mass: float
    _: KW_ONLY
    xyz: ArrayLike = ZERO

    checks = {"name": values.name_of, "mass": values.amount, "xyz": values.triple}


@dataclass(frozen=True)
class FirstOrderNode(Item):
    """First-order states, which travel in `aux`. They start from `reference`.

    A state's rate is the sum of the coordinate forces and `StateEquation`s on its markers.
    """

    name: str = field()
    reference: tuple[float, ...] = (0.0,)

    checks = {
        "name": values.name_of,
        "reference": lambda value, what: items.numbers(values.array(value, what).ravel(), what),
    }
