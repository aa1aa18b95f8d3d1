"""Rangefinders: in a loop over the rays, a loop over the visible shapes of each kind."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Annotated

import numpy as np
import sympy as sp

from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.sensors.rays import FAR, Chord, Ray, box_chord, chord, least, slab
from kinegen.derive.sensors.state import FrameTable, SensedState
from kinegen.derive.tree.tree import Tree
from kinegen.model.soft.scene import Geom, ShapeKind
from kinegen.model.soft.sensor_layout import Entries
from kinegen.model.soft.sensors import Rangefinder, Visible
from kinegen.program.arrays import Array, Table, stored
from kinegen.program.operands import Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import (
    as_index,
    lane_max,
    let,
    loop,
    note,
    round_off,
    unless,
    when,
)
from kinegen.program.reductions import clipped
from kinegen.program.routine import In, Out, Routine


def write_ranges(state: SensedState, layout: Sequence[Entries[Rangefinder]], out: Array) -> None:
    if not layout:
        return
    tree, world = state.tree, state.world
    geoms = [item.geom for item in tree.assembly.of_type(Visible)]
    # Each mesh and height field has tables of its own, and so is a group by itself.
    groups: dict[ShapeKind | int, list[Geom]] = {}
    for n, geom in enumerate(geoms):
        groups.setdefault(n if geom.vertices or geom.heights else geom.kind, []).append(geom)
    rays = FrameTable(tree, "rangefinder", [x.sensor.frame for x in layout])
    starts = Table("rangefinder_entry", "In sensordata.", [x.start for x in layout], noun="entry")
    note("Rangefinders.")
    with loop(0, len(layout)) as s:
        pose, nearest = rays.pose(world, s), stored("nearest", [FAR])
        for key, own in groups.items():
            shapes = FrameTable(tree, f"visible_{key}", own)
            sizes = Table(f"visible_{key}_size", "Of each shape.", [*map(_size, own)])
            with loop(0, len(own)) as n, when(shapes.link[n], "!=", rays.link[s]):
                ray = Ray(pose.p, pose.R.column(2)).within(shapes.pose(world, n))
                if isinstance(key, int):
                    cast_at_asset(tree, key, stored("ray", [*ray.p, *ray.u]), nearest)
                else:
                    nearest[0] = least(nearest[0], _hit(key, Vector(sizes[n]), ray))
        out[starts[s]] = Select(nearest[0] < FAR / 2, nearest[0], -1)


def _size(geom: Geom) -> list[float]:
    return [FAR if geom.kind == "plane" and x <= 0 else x for x in geom.size]


def _hit(kind: ShapeKind, size: Vector, ray: Ray) -> Scalar:
    """A plane is seen only from above."""
    if kind != "plane":
        return chord(kind, size, ray).first_hit
    descends = let(ray.u[2] < -(round_off() ** 2))
    t = let(-ray.p[2] / Select(descends, ray.u[2], -1))
    x, y, _ = (let(sp.Abs(entry)) for entry in ray.at(t))
    return let(Select(descends & (t >= 0) & (x <= size[0]) & (y <= size[1]), t, FAR))


@Routine
def cast_at_asset(
    tree: Tree, shape: int, ray: Annotated[Array, In(6)], nearest: Annotated[Array, Out(1)]
) -> None:
    """Lower the nearest distance to where a ray meets a visible mesh or height field."""
    geom = tree.assembly.of_type(Visible)[shape].geom
    cast = _cast_at_terrain if geom.heights else _cast_at_mesh
    cast(f"visible_{shape}", geom, Ray(Vector(ray[:3]), Vector(ray[3:])), nearest)


def _cast_at_mesh(name: str, geom: Geom, ray: Ray, nearest: Array) -> None:
    """Solve p + t u = a + α e₁ + β e₂ for each triangle by Cramer's rule (Möller and Trumbore)."""
    corners = np.reshape(geom.vertices, (-1, 3, 3))
    rows = np.hstack([corners[:, 0], *(corners[:, k] - corners[:, 0] for k in (1, 2))])
    triangles = Table(f"{name}_triangle", "A corner and the two edges from it.", rows)
    bounds = box_chord(ray, [x + 1e-3 * max(geom.size) for x in geom.size])
    with unless(~bounds.is_ahead), loop(0, len(rows)) as n:
        a, first, second = (Vector(triangles[n][k : k + 3]) for k in (0, 3, 6))
        offset, normal = (ray.p - a).bound(), first.cross(second).bound()
        moment, facing = offset.cross(ray.u).bound(), let(-normal.dot(ray.u))
        crosses = let(facing**2 > round_off() ** 2 * let(normal.dot(normal)))
        inverse = let(1 / Select(crosses, facing, 1))
        products = second.dot(moment), -first.dot(moment), normal.dot(offset)
        alpha, beta, t = (let(let(x) * inverse) for x in products)
        slack = round_off()
        is_inside = (alpha >= -slack) & (beta >= -slack) & (alpha + beta <= 1 + slack)
        nearest[0] = least(nearest[0], Select(crosses & is_inside & (t >= 0), t, FAR))


def _cast_at_terrain(name: str, geom: Geom, ray: Ray, nearest: Array) -> None:
    """The base is a box. Above it, the ray's height over the ground is linear in t between the
    lines on which the column, the row or their difference is whole. Go from one to the next.
    """
    assert geom.heights
    (x, y, depth), top = geom.size, float(geom.heights.array.max())
    base = Ray(ray.p + Vector((0, 0, depth / 2)), ray.u)
    nearest[0] = least(nearest[0], box_chord(base, (x, y, depth / 2)).first_hit)
    if not top:
        return
    terrain = _Terrain(name, geom, ray)
    sides = slab(ray.p[0], ray.u[0], x) & slab(ray.p[1], ray.u[1], y)
    bounds = sides & slab(ray.p[2] - top / 2, ray.u[2], top / 2)
    enters, exits = bounds.start, bounds.end
    start, end = (let(Select(bounds.is_ahead, t, 0)) for t in bounds & Chord(0, FAR))
    last = stored("last", [start, clearance := terrain.clearance(start)])
    is_walled = bounds.is_ahead & (enters >= 0) & (clearance <= 0)
    hit = stored("hit", [Select(is_walled, enters, FAR)])
    crossings = let(end - start) * sum(let(sp.Abs(rate)) for _, rate in terrain.lines)
    most = 2 * (geom.heights.rows + geom.heights.columns) + 4
    with loop(0, as_index(lane_max(crossings + 5), most)):
        t0, c0 = last
        with unless(is_done := let((hit[0] < FAR / 2) | (t0 >= end))):
            t1 = let(Select(is_done, t0, least(end, terrain.next_line(t0))))
            c1 = terrain.clearance(t1)
            crosses = let(~is_done & (((c0 > 0) & (c1 <= 0)) | ((c0 < 0) & (c1 >= 0))))
            hit[0] = Select(crosses, t0 + (t1 - t0) * let(c0 / Select(crosses, c0 - c1, 1)), hit[0])
            last.write((t1, c1))
    note("A ray that starts under the ground may leave through a side.")
    leaves = bounds.is_ahead & (last[1] < 0)
    nearest[0] = least(nearest[0], least(hit[0], Select(leaves, exits, FAR)))


class _Terrain:
    """A height field along a ray, in the coordinates of its grid."""

    def __init__(self, name: str, geom: Geom, ray: Ray) -> None:
        assert geom.heights
        self._ray, self._counts = ray, (geom.heights.columns, geom.heights.rows)
        self._heights = Table(f"{name}_height", "Row after row.", geom.heights.array.ravel())
        scales = [(n - 1) / (2 * half) for n, half in zip(self._counts, geom.size, strict=False)]
        column, row = (
            (let(scale * (p + half)), let(scale * u))
            for scale, half, p, u in zip(scales, geom.size, *ray, strict=False)
        )
        #: The column, the row and their difference: each at t = 0, and its rate.
        self.lines = column, row, (let(column[0] - row[0]), let(column[1] - row[1]))

    def next_line(self, t: Scalar) -> Scalar:
        """The next t at which one of them is whole. A line within round-off has been passed."""
        result = let(FAR)
        for start, rate in self.lines:
            speed, sign = let(sp.Abs(rate)), let(Select(rate < 0, -1, 1))
            along = let(sign * start + speed * t)
            slack = let(round_off() * (let(sp.Abs(start)) + sum(self._counts)))
            moves, line = let(speed > round_off()), let(sp.floor(let(along + slack)) + 1)
            result = least(result, Select(moves, t + (line - along) / Select(moves, speed, 1), FAR))
        return result

    def clearance(self, t: Scalar) -> Scalar:
        """The ray's height over the ground."""
        column, row = (let(start + rate * t) for start, rate in self.lines[:2])
        j, i = (
            clipped(sp.floor(x), 0, n - 2) for x, n in zip((column, row), self._counts, strict=True)
        )
        a, b, width = let(column - j), let(row - i), self._counts[0]
        corner, is_lower = let(i * width + j), let(a > b)
        places = corner, corner + Select(is_lower, 1, width), corner + width + 1
        first, middle, opposite = map(self._heights.gather, places)
        more, less = clipped(a, b, math.inf), least(a, b)
        height = first + more * let(middle - first) + less * let(opposite - middle)
        return let(self._ray.at(t)[2] - height)
