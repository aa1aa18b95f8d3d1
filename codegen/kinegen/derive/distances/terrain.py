"""The prism of a height field that is nearest to a shape, or overlaps it most."""

from __future__ import annotations

from typing import Annotated

import sympy as sp

from kinegen.derive.algebra.spatial import Pose
from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.distances.bounds import box_distance, greatest
from kinegen.derive.distances.convex import exact_gap, rough_gap
from kinegen.derive.distances.placed import DIMENSION_COUNT, Dimensions
from kinegen.derive.distances.proximity import Proximity
from kinegen.derive.distances.solids import Solid
from kinegen.derive.geometry.height_field_prisms import Grid, Prism, Triangle
from kinegen.derive.geometry.minkowski import packed
from kinegen.derive.geometry.points import absolute
from kinegen.program.arrays import Array, Table, scratch
from kinegen.program.operands import Index
from kinegen.program.recorder import branch, let, note
from kinegen.program.reductions import clipped
from kinegen.program.routine import INDEX, In, Out, Routine, piecewise_constant

#: A distance, and the six vertices of a prism relative to the shape's centre.
FOUND_SIZE = 19


@piecewise_constant
@Routine
def nearest_prism(
    space: Proximity,
    precision: str,
    field: Annotated[Index, INDEX],
    shape: Annotated[Array, In(13 + DIMENSION_COUNT)],
    found: Annotated[Array, Out(FOUND_SIZE)],
) -> None:
    """Replace the distance and the prism if one is nearer, for one lane.

    The shape is its pose in the frame of the field's bounding box, its core and its dimensions.
    """
    sizes = Table("field_sizes", "Of each field.", [geom.size for geom in space.geoms])
    pose, size, core, own = Pose.of(shape[:12]), Vector(sizes[field]), shape[12], shape[13:]
    origin = (pose.p + Vector.unit(2) * (space.table[field][2] - size[2])).bound()
    grid, dimensions = Grid(space.fields, field, size, origin), Dimensions.of(own)
    note("The box about the core, in the field's axes. Its bottom touches the core.")
    extent = Vector(absolute(row).dot(Vector(dimensions.box)) for row in pose.R.rows).bound()
    solid = Solid(space.solids.hulls, core, Pose(pose.R), dimensions)
    lower = Vector((-extent[0], -extent[1], solid.support(-Vector.unit(2)).point[2]))

    def consider(triangle: Triangle) -> None:
        prism, gap = Prism(grid, triangle), scratch("gap", 1)
        (a, _, c), bottom = prism.corners, grid.lower[2]
        middle = Vector((a[0] + c[0], a[1] + c[1], prism.highest + bottom)) - lower - extent
        sides = Vector((*grid.spacing, prism.highest - bottom)) + extent - lower
        with branch(box_distance(middle * 0.5, sides * 0.5) - dimensions.radius < found[0]):
            vertices = [*prism.corners, *(Vector((x, y, bottom)) for x, y, _ in prism.corners)]
            numbers = [x for vertex in vertices for x in vertex]
            pair = packed([*numbers, *own], core, Pose(pose.R), found[0])
            (exact_gap if precision == "exact" else rough_gap)(space.prisms, pair, gap)
            with branch(gap[0] < found[0]):
                found.write([gap[0], *numbers])

    note("A prism under its centre bounds the distance, and so the cells that may be nearer.")
    column, row = (
        clipped(sp.floor(let(-grid.lower[i] * grid.inverse_spacing[i])), 0, grid.cells[i] - 1)
        for i in range(2)
    )
    consider(Triangle(column, row, let(1)))
    around = (extent + Vector([greatest((found[0] + dimensions.radius, 0))] * 3)).bound()
    for triangle, _ in grid.under(-around, around, sp.true):
        consider(triangle)
