"""Tabulates a polytope's support function on a cube map: six faces of k by k cells of directions.

Each cell has a vertex v and a slack s such that h(n) ≤ n·v + s max|nᵢ| for all its directions n.
So one look-up bounds the polytope, and tells hill climbing where to start.
"""

from __future__ import annotations

import math

import numpy as np
import sympy as sp

from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.geometry.choices import argmax
from kinegen.model.records import Matrix
from kinegen.program.operands import Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let

_MOST_CELLS = 24


def cells_to_an_edge(vertex_count: int) -> int:
    """It is even, so that no cell crosses a coordinate plane, and a box has no slack."""
    return min(2 * math.ceil(math.sqrt(vertex_count) / 4), _MOST_CELLS)


def tabulate(vertices: Matrix, k: int) -> tuple[Matrix, Matrix]:
    """Each cell's vertex, which is the support of its centre, and its slack.

    h(n) - n·v is convex, so it is greatest at a corner of the cell.
    """
    ticks = np.linspace(-1, 1, k + 1)
    chosen = np.array([(n @ vertices.T).argmax(axis=2) for n in _grids(ticks[1:] - 1 / k)])
    corners = _grids(ticks)
    heights = np.array([(n @ vertices.T).max(axis=2) for n in corners])
    shifts = [np.s_[:, i : i + k, j : j + k] for i in (0, 1) for j in (0, 1)]
    slacks = [heights[at] - (corners[at] * vertices[chosen]).sum(axis=3) for at in shifts]
    return chosen.ravel(), np.max(slacks, axis=0).ravel()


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
        cell = let(cell) * k + sp.Min(let(sp.floor((minor / largest + 1) * (k / 2))), let(k - 1))
    return let(cell), largest
