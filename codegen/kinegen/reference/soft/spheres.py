"""The pairs that a caller's spheres make with the shapes that move."""

from __future__ import annotations

import numpy as np

from kinegen.model.records import GROUND, Matrix, Placement
from kinegen.model.soft.scene import Geom
from kinegen.reference.mechanics import Reference
from kinegen.reference.soft.distances import PlacedPair
from kinegen.reference.soft.points import Placed


def moving_shapes(reference: Reference, q: Matrix) -> list[Placed]:
    assert reference.soft
    frames = reference.frames(q)
    return [Placed.of(geom, frames) for geom in reference.soft.moving_shapes]


def sphere_pairs(reference: Reference, q: Matrix, spheres: Matrix) -> list[list[PlacedPair]]:
    """By shape. A row of `spheres` is a centre and a radius."""
    assert reference.soft
    paired = (geom for pair in reference.soft.pairs for geom in (pair.first, pair.second))
    names = [*dict.fromkeys(geom.name for geom in (*paired, *reference.soft.moving_shapes))]
    balls = [
        Placed(Geom("ball", GROUND, "sphere", Placement(), (row[3], 0, 0)), np.eye(3), row[:3])
        for row in spheres
    ]
    return [
        [
            PlacedPair((names.index(shape.geom.name), len(names) + i), shape, ball)
            for i, ball in enumerate(balls)
        ]
        for shape in moving_shapes(reference, q)
    ]
