"""Tabulates a polytope's support function on a cube map: six faces of k by k cells of directions.

Each cell has a vertex v and a slack s such that h(n) ≤ n·v + s max|nᵢ| for all its directions n.
So one look-up bounds the polytope, and tells hill climbing where to start.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import sympy as sp
from numpy.typing import NDArray

from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.geometry.choices import argmax
from kinegen.model.records import Matrix
from kinegen.program.operands import Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let
from kinegen.program.reductions import clipped

_MOST_CELLS = 24


class CubeMap(NamedTuple):
    k: int
    #: By cell.
    vertices: NDArray[np.int_]
    slacks: Matrix


def tabulate(points: Matrix, among: Sequence[int]) -> CubeMap:
    """For the hull of some of the points. A cell's vertex is the support of its centre.

    h(n) - n·v is convex, so the slack is its greatest value at a corner of the cell. As k is even,
    no cell crosses a coordinate plane, and a box has no slack.
    """
    k, vertices = min(2 * math.ceil(math.sqrt(len(among)) / 4), _MOST_CELLS), points[list(among)]
    ticks = np.linspace(-1, 1, k + 1)
    chosen = np.array([(n @ vertices.T).argmax(axis=2) for n in _grids(ticks[1:] - 1 / k)])
    corners = _grids(ticks)
    heights = np.array([(n @ vertices.T).max(axis=2) for n in corners])
    shifts = [np.s_[:, i : i + k, j : j + k] for i in (0, 1) for j in (0, 1)]
    slacks = [heights[at] - (corners[at] * vertices[chosen]).sum(axis=3) for at in shifts]
    return CubeMap(k, np.array(among)[chosen.ravel()], np.max(slacks, axis=0).ravel())


def _grids(ticks: Matrix) -> Matrix:
    """Directions on the faces +x, +y, +z, -x, -y and -z. Their two axes follow cyclically."""
    u, v = np.meshgrid(ticks, ticks, indexing="ij")
    faces = (np.dstack([np.full_like(u, sign), u, v]) for sign in (1, -1))
    return np.array([np.roll(face, axis, axis=2) for face in faces for axis in range(3)])


def cell_of(n: Vector, k: Scalar) -> tuple[Scalar, Scalar]:
    """The number of a direction's cell, and max|nᵢ|."""
    largest, axis = argmax(map(sp.Abs, n))
    u, v, major = axis.rolled(n)
    cell = axis.scalar(range(3)) + Select(major < 0, 3, 0)
    for minor in u, v:
        # On an edge of the cube, round-off can take the quotient just past ±1.
        cell = let(cell) * k + clipped(sp.floor((minor / largest + 1) * (k / 2)), 0, k - 1)
    return let(cell), largest
