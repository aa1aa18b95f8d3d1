"""Lower bounds of signed distances, from bounding volumes."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import groupby
from typing import Annotated

import sympy as sp

from kinegen.derive.algebra.spatial import Pose
from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.distances.placed import Placed
from kinegen.derive.distances.proximity import Proximity, Shapes
from kinegen.derive.geometry.points import absolute
from kinegen.program.arrays import Array, Table
from kinegen.program.operands import Scalar
from kinegen.program.recorder import let, loop, note
from kinegen.program.routine import Out, Routine, piecewise_constant


def greatest(values: Iterable[Scalar]) -> Scalar:
    return let(sp.Max(*map(let, values), evaluate=False))


def box_distance(point: Vector, half_sizes: Vector) -> Scalar:
    """The signed distance of a point from a box about the origin. It has no derivative inside."""
    heights = (absolute(point) - half_sizes).bound()
    outside = Vector(greatest((height, 0)) for height in heights)
    return let(sp.sqrt(let(outside.dot(outside))) + sp.Min(greatest(heights), 0, evaluate=False))


def ball_bound(centre: Vector, radius: Scalar, shape: Placed) -> Scalar:
    """For a sphere and a shape. It is exact for a plane, a sphere, a capsule and a box."""
    offset, own = (centre - shape.centre).bound(), shape.dimensions
    if shape.kind == "plane":
        return let(shape.axis.dot(offset) - radius)
    if shape.kind == "sphere":
        return let(sp.sqrt(let(offset.dot(offset))) - radius - own.radius)
    return let(box_distance(shape.local(centre), Vector(own.box)) - radius - own.radius)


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
    sides = [space.rows[side] for x in space.bundles for side in (x.enclosed, x.others)]
    rows = Table("bundle_volumes", "The sphere and the other volume of each.", sides, noun="volume")
    start = 0
    for volume, own in groupby(bundle.volume for bundle in space.bundles):
        note(f"A sphere against a {volume}.")
        with loop(start, start := start + len([*own])) as i:
            ball = space.placed("box", rows[2 * i], shapes)
            other = space.placed(volume, rows[2 * i + 1], shapes)
            bounds[i] = ball_bound(ball.centre, ball.outer_radius, other)
