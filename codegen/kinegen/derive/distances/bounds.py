"""Lower bounds of signed distances, from bounding volumes."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import accumulate, groupby
from typing import Annotated

import sympy as sp

from kinegen.derive.algebra.spatial import Pose
from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.distances.bundles import Bundle
from kinegen.derive.distances.placed import Placed
from kinegen.derive.distances.proximity import Proximity, Shapes
from kinegen.derive.geometry.points import absolute
from kinegen.model.soft.scene import ShapeKind
from kinegen.program.arrays import Array, Table
from kinegen.program.operands import Scalar
from kinegen.program.recorder import let, loop, note
from kinegen.program.routine import Out, Routine, piecewise_constant


def greatest(values: Iterable[Scalar]) -> Scalar:
    return let(sp.Max(*map(let, values), evaluate=False))


def box_distance(point: Vector, half_sizes: Vector) -> Scalar:
    """The signed distance of a point from a box about the origin. It has no derivative inside."""
    heights = (absolute(point) - half_sizes).bound()
    twice = (heights + absolute(heights)).bound()  # Of max(h, 0)², gcc would make a branch.
    return let(sp.sqrt(let(twice.dot(twice))) / 2 + sp.Min(greatest(heights), 0, evaluate=False))


def ball_bound(centre: Vector, radius: Scalar, shape: Placed) -> Scalar:
    """For a sphere and a shape. It is exact for a plane, a sphere, a capsule and a box."""
    offset, own = (centre - shape.centre).bound(), shape.dimensions
    if shape.kind == "plane":
        return let(shape.axis.dot(offset) - radius)
    if shape.kind == "sphere":
        return let(sp.sqrt(let(offset.dot(offset))) - radius - own.radius)
    return let(box_distance(shape.local(centre), Vector(own.box)) - radius - own.radius)


def face_bound(centre: Vector, radius: Scalar, shape: Placed) -> Scalar:
    """A sphere's greatest separation from a shape's bounding box along the normals of its faces."""
    heights = absolute(shape.local(centre)) - Vector(shape.dimensions.box)
    return let(greatest(heights) - radius - shape.dimensions.radius)


def box_bound(a: Placed, b: Placed, a_T_b: Pose) -> Scalar:
    """The greatest separation of two shapes' bounding boxes along the normals of their faces."""
    R, p = a_T_b.R, a_T_b.p
    half_a, half_b = Vector(a.dimensions.box), Vector(b.dimensions.box)
    gaps = [
        sp.Abs(let(offset[i])) - own[i] - absolute(axes.rows[i]).dot(other)
        for offset, own, axes, other in ((p, half_a, R, half_b), (R.T @ p, half_b, R.T, half_a))
        for i in range(3)
    ]
    return let(greatest(gaps) - a.dimensions.radius - b.dimensions.radius)


@piecewise_constant
@Routine
def bound_bundles(
    space: Proximity, shapes: Shapes, bounds: Annotated[Array, Out("bundles")]
) -> None:
    """A lower bound of the distances in each bundle of pairs. It only culls."""
    enclosed = [space.rows[bundle.enclosed] for bundle in space.bundles]
    balls = Table("bundle_sphere", "The sphere of each bundle.", enclosed, noun="volume")
    runs = [(*key, len([*own])) for key, own in groupby(space.bundles, key=_other_side)]
    rows = [space.rows[others] for _, others, _ in runs]
    volumes = Table("run_volume", "What a run of bundles shares.", rows, noun="volume")
    starts = [0, *accumulate(count for *_, count in runs)]
    first = Table("first_in_run", "Where each run starts.", starts, noun="first")
    start = 0
    for volume, own in groupby(volume for volume, *_ in runs):
        note(f"Spheres against a {volume}.")
        with loop(start, start := start + len([*own])) as run:
            other = space.placed(volume, volumes[run], shapes)
            with loop(first[run], first[run + 1]) as i:
                ball = space.placed("box", balls[i], shapes)
                bounds[i] = (face_bound if volume == "box" else ball_bound)(
                    ball.centre, ball.outer_radius, other
                )


def _other_side(bundle: Bundle) -> tuple[ShapeKind, frozenset[int]]:
    return bundle.volume, bundle.others
