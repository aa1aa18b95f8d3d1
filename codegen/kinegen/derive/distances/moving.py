"""Loops over the shapes that move, which are those that the caller's spheres are obstacles for."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from kinegen.derive.distances.placed import Kind, routine_kinds
from kinegen.derive.distances.proximity import Proximity
from kinegen.program.arrays import Table
from kinegen.program.operands import Index, Scalar
from kinegen.program.recorder import loop

#: Takes a shape's id, and the length by which its ball must grow to hold all of its cluster. That
#: is negative for a cluster that is not worth a test. The loop over the cluster runs within it.
Guard = Callable[[Index, Scalar], AbstractContextManager[None]]


class Moving(NamedTuple):
    #: Its place among the shapes that move, and its id.
    place: Index
    shape: Index
    kind: Kind


def moving_ids(space: Proximity) -> list[int]:
    assert space.tree.scene
    ids = {geom.name: i for i, geom in enumerate(space.geoms)}
    return [ids[geom.name] for geom in space.tree.scene.moving_shapes]


def moving_shapes(space: Proximity, guard: Guard | None = None) -> Iterator[Moving]:
    """It yields once for each kind of shape, within loops over clusters and their shapes.

    A cluster has the shapes of one kind that are constant in one body.
    """
    ids, kinds = moving_ids(space), dict[Kind, dict[object, list[int]]]()
    for place, shape in reversed([*enumerate(ids)]):  # A hand is more often near than a shoulder.
        geom = space.geoms[shape]
        kind = geom.kind if geom.heights else routine_kinds("sphere", geom.kind)[1]
        key = geom.name if geom.variables else space.frames[shape].body
        kinds.setdefault(kind, {}).setdefault(key, []).append(place)
    shape_at = Table("moving_shapes", "The shapes that move.", ids, noun="shape")
    for kind, by_key in kinds.items():
        clusters, name = [*by_key.values()], f"moving_{kind}"
        places = Table(name, "Places, by cluster.", np.concatenate(clusters), noun="place")
        starts = [0, *accumulate(map(len, clusters))]
        first = Table(f"{name}_start", "Where each cluster starts.", starts, noun="first")
        shapes, lengths = zip(*(_hub(space, [ids[k] for k in x]) for x in clusters), strict=True)
        hub = Table(f"{name}_hub", "The most central shape of each.", shapes, noun="shape")
        growth = Table(f"{name}_growth", "What that needs to hold the others.", lengths)
        with (
            loop(0, len(clusters)) as n,
            guard(hub[n], growth[n]) if guard and max(lengths) >= 0 else nullcontext(),
            loop(first[n], first[n + 1]) as k,
        ):
            yield Moving(places[k], shape_at[places[k]], kind)


def _hub(space: Proximity, shapes: Sequence[int]) -> tuple[int, float]:
    if len(shapes) < 3:
        return shapes[0], -1
    centres = np.array([space.frames[i].offset[:3, 3] for i in shapes])
    radii = [space.dimensions[i].reach + space.dimensions[i].radius for i in shapes]
    reaches = (np.linalg.norm(centres[:, None] - centres, axis=-1) + radii).max(axis=1)
    hub = shapes[reaches.argmin()]
    return hub, max(float(reaches.min() - space.dimensions[hub].radius), 0)
