"""A scene whose shapes have the poses and sizes that their parameters give."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from kinegen.model import values
from kinegen.model.records import Placement
from kinegen.model.soft.scene import Geom, Scene


def with_shapes_evaluated(scene: Scene, value: Callable[[Any], Any]) -> Scene:
    @cache
    def evaluated(geom: Geom) -> Geom:
        assert geom.variables
        xyz, rpy, xyzw, size, origin = map(value, geom.variables)
        first, then = values.placement(xyz, None, xyzw), values.placement(xyz, rpy, None)
        R = np.dot(first.rotation, then.rotation)
        placement = Placement(values.triple(xyz + R @ origin, "xyz"), values.rows(R))
        return replace(geom, placement=placement, size=tuple(size.tolist()) or geom.size)

    def own(geom: Geom) -> Geom:
        return evaluated(geom) if geom.variables else geom

    pairs, query_pairs = (
        tuple(replace(x, first=own(x.first), second=own(x.second)) for x in given)
        for given in (scene.pairs, scene.query_pairs)
    )
    moving = tuple(map(own, scene.moving_shapes))
    return replace(scene, pairs=pairs, query_pairs=query_pairs, moving_shapes=moving)
