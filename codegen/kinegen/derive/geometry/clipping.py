"""Clips a convex polygon by a rectangle, in straight-line code.

This is Sutherland-Hodgman clipping on a list of edges. Each side of the rectangle adds one edge,
and an edge that is cut off stays in the list, marked as absent. So no lane has to reorder anything.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import sympy as sp

from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.geometry.choices import Choice
from kinegen.program.operands import Condition, Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let
from kinegen.program.reductions import clipped


class Edge(NamedTuple):
    """Its ends have two coordinates."""

    start: Vector
    end: Vector
    exists: Condition


def clip_polygon(corners: Sequence[Vector], half_x: Scalar, half_y: Scalar) -> list[Edge]:
    """The edges of the part with |x| ≤ half_x and |y| ≤ half_y. Some may have no length."""
    following = [*corners[1:], corners[0]]
    edges = [Edge(p, q, sp.true) for p, q in zip(corners, following, strict=True)]
    return _transposed(_clip_to_slab(_transposed(_clip_to_slab(edges, half_x)), half_y))


def _transposed(edges: Sequence[Edge]) -> list[Edge]:
    return [Edge(Vector((p[1], p[0])), Vector((q[1], q[0])), exists) for p, q, exists in edges]


def _clip_to_slab(edges: Sequence[Edge], half: Scalar) -> list[Edge]:
    """To |x| ≤ half. On each side, a new edge joins the polygon's exit to its re-entry."""
    cuts = [_cut(edge, half) for edge in edges]
    sides = []
    for sign in 1, -1:
        beyond = [_are_beyond(edge, sign, half) for edge in edges]
        exits = [let(e.exists & ~p & q) for e, (p, q) in zip(edges, beyond, strict=True)]
        entries = [let(e.exists & p & ~q) for e, (p, q) in zip(edges, beyond, strict=True)]
        start = Vector((sign * half, Choice(exits[1:]).scalar(cut.end[1] for cut in cuts)))
        end = Vector((sign * half, Choice(entries[1:]).scalar(cut.start[1] for cut in cuts)))
        sides.append(Edge(start, end, let(sp.Or(*exits))))
    return cuts + sides


def _are_beyond(edge: Edge, sign: int, half: Scalar) -> list[Condition]:
    """Whether sign·x > half, at each end."""
    return [let(sign * point[0] > half) for point in (edge.start, edge.end)]


def _cut(edge: Edge, half: Scalar) -> Edge:
    """The part of an edge with |x| ≤ half."""
    p, q = edge.start, edge.end
    above, below = _are_beyond(edge, 1, half), _are_beyond(edge, -1, half)
    exists = let(edge.exists & ~let(sp.And(*above)) & ~let(sp.And(*below)))
    crosses = let(exists & sp.Or(*above, *below))
    slope = let(let(q[1] - p[1]) / let(Select(crosses, let(q[0] - p[0]), 1)))

    def moved_inside(point: Vector) -> Vector:
        x = clipped(point[0], -half, half)
        return Vector((x, let(point[1] + slope * let(x - point[0]))))

    return Edge(moved_inside(p), moved_inside(q), exists)
