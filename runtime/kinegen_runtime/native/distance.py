"""`Distance`, which `Core` makes without its constructor."""

from __future__ import annotations

from typing import Generic, NamedTuple, TypeVar

A = TypeVar("A")


class Distance(NamedTuple, Generic[A]):
    """Of the nearest pair of shapes. From `distances`, each field has an axis for the pairs."""

    #: Negative where they overlap: the length of the shortest translation that parts them.
    distance: A
    #: By q, along the tangent of `integrate`: (G,).
    gradient: A
    #: The two shapes, as indices in `shape_names`: (2,).
    pair: A
    #: On each shape, the point that is nearest to the other or deepest in it, in the world: (2, 3).
    points: A
