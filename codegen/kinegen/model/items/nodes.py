"""Nodes that are not joints. A node owns a group of coordinates, and markers name it."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, field
from typing import Annotated, Any

from kinegen.model import values
from kinegen.model.item import Item
from kinegen.model.records import ZERO
from kinegen.model.values import Amount, Name, Vector


@dataclass(frozen=True)
class PointMass(Item):
    """A mass that moves freely without turning. Its coordinates are its world position.

    It becomes a link and a joint of this name, with `xyz` as the joint's reference.
    """

    name: Name = field()
    mass: Amount
    _: KW_ONLY
    xyz: Vector = ZERO


def _flattened(value: Any, what: str) -> tuple[float, ...]:
    return tuple(values.array(value, what).ravel().tolist())


@dataclass(frozen=True)
class FirstOrderNode(Item):
    """First-order states, which travel in `aux`. They start from `reference`.

    A state's rate is the sum of the coordinate forces and `StateEquation`s on its markers.
    """

    name: Name = field()
    reference: Annotated[tuple[float, ...], _flattened] = (0.0,)
