"""The fluid's part of implicitfast's D: Σ JᵀBJ over the solids, with B = -∂wrench/∂twist.

As in MuJoCo, B is made symmetric, except on a lone free body. D then has the sparsity of M. Lift
can make it indefinite, so it is not factored into rows. Each entry Dₖₘ becomes the row
s aₖ + aₘ / s with b = Dₖₘ, and the rows on one coordinate take back what that adds to the diagonal.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from functools import partial
from itertools import product
from typing import Any, Protocol

from kinegen.derive.algebra.spatial import Force, Motion, Pose
from kinegen.derive.algebra.vectors import dot
from kinegen.derive.dynamics.fluid import Immersed, immersed, wind
from kinegen.derive.joints.base import Values
from kinegen.derive.soft.columns import NO_COLUMN, Columns, column_of, columns_to
from kinegen.derive.soft.joint_rows import EQUALITY
from kinegen.derive.soft.rows import Rows, Source
from kinegen.derive.soft.subtree_origins import SubtreeOrigins, subtree_root
from kinegen.derive.tree.tree import Tree
from kinegen.model.soft.fluid import fluid_of
from kinegen.program.arrays import Array, Table, stored
from kinegen.program.operands import Scalar
from kinegen.program.recorder import let, loop, note
from kinegen.program.tangent import Tangent

#: The entries of a matrix by row and column. Those that are missing are zero.
Entries = defaultdict[tuple[int, int], Scalar]

_SIX_BY_SIX = tuple(product(range(6), range(6)))


class _Inputs(Protocol):
    """What the rows read: the step h, the explicit accelerations a, and the fluid's D."""

    h: Scalar
    a: Array
    fluid: Entries


def matrix(world: SubtreeOrigins, qd: Array, unsymmetric: Container[int]) -> Entries:
    """D, as M is made from composite inertias. B stays as it is on the coordinates given."""
    tree, D = world.tree, Entries(int)
    if not (solids := immersed(tree)):
        return D
    columns = Columns(tree, world.axes)
    velocities, composite = columns.motions(qd), defaultdict[int, Entries](lambda: Entries(int))
    for solid in solids:
        if (j := int(tree.tables.last_column[solid.body])) == NO_COLUMN:
            continue
        note(f"The fluid's damping of {tree.bodies[solid.body].name}, in world axes.")
        W = _unit_wrenches(world, solid)
        velocity = (velocities[j] - Motion(linear=wind(tree))).bound()
        B = _slopes(solid, [velocity.dot(wrench) for wrench in W])
        is_symmetric = columns.coordinate[j] not in unsymmetric
        if is_symmetric:
            B = [[let((B[m][n] + B[n][m]) / 2) for n in range(6)] for m in range(6)]
        W_T = list(zip(*W, strict=True))
        BW_T = [[let(dot(row, column)) for row in B] for column in W_T]
        for m, n in _SIX_BY_SIX:
            row, column = sorted((m, n)) if is_symmetric else (m, n)
            composite[j][m, n] += dot(W_T[row], BW_T[column])
    for j in reversed(columns.all):
        K = {entry: let(composite[j][entry]) for entry in _SIX_BY_SIX}
        for entry in _SIX_BY_SIX:
            composite[columns.previous[j]][entry] += K[entry]
        right = Force.of(dot([K[m, n] for n in range(6)], columns.S(j)) for m in range(6)).bound()
        left = Force.of(dot([K[m, n] for m in range(6)], columns.S(j)) for n in range(6)).bound()
        for i in columns_to(tree, j):
            k, m = columns.coordinate[i], columns.coordinate[j]
            D[k, m] = let(D[k, m] + columns.S(i).dot(right))
            if i != j:
                D[m, k] = let(D[m, k] + columns.S(i).dot(left))
    return D


def _unit_wrenches(world: SubtreeOrigins, solid: Immersed) -> list[Force]:
    """Torques about the solid's axes and forces along them, about the origin of its subtree."""
    pose = world.pose(solid.body).then(solid.body_T_solid)
    origin = world.pose(subtree_root(world.tree, solid.body)).p
    X = Pose(pose.R, (pose.p - origin).bound()).transform
    return [X.force_to_parent(Force.unit(axis)).bound() for axis in range(6)]


def _slopes(solid: Immersed, twist: Values) -> list[list[Scalar]]:
    """B. Storing the twist gives each of its entries a symbol of its own to differentiate by."""
    own = Motion.of(stored("twist", twist))
    along = [Tangent({x: 1}) for x in own]
    return [[-tangent(f) for tangent in along] for f in solid.wrench(own).bound()]


def sources(tree: Tree, solved_apart: Container[int]) -> Iterator[Source[Any]]:
    """The rows for the entries of D, but for those on some coordinates."""
    fluid, entries = fluid_of(tree.assembly), set[tuple[int, int]]()
    for solid in fluid.solids(tree.layout) if fluid else ():
        path = [tree.tables.coordinate[j] for j in columns_to(tree, column_of(tree, solid.link))]
        entries.update((k, m) for k, m in product(path, path) if k <= m and k not in solved_apart)
    diagonal = sorted(k for k, m in entries if k == m)
    # With s² = √(Mₖₖ / Mₘₘ), what is added to the diagonal has the size of what is there.
    sizes = {k: tree.inertia_scales[k] or 1.0 for k in diagonal}
    scales = {(k, m): math.pow(sizes[k] / sizes[m], 0.25) for k, m in sorted(entries) if k < m}
    if diagonal:
        yield Source(EQUALITY, [(k,) for k in diagonal], partial(_write_diagonal, diagonal, scales))
    if scales:
        J = Table("fluid_rows", "Of each entry of D.", [(s, 1 / s) for s in scales.values()])
        yield Source(EQUALITY, list(scales), partial(_write_couplings, list(scales), J))


def _write_diagonal(
    coordinates: Sequence[int], scales: dict[tuple[int, int], float], at: _Inputs, rows: Rows
) -> None:
    b = {k: at.fluid[k, k] for k in coordinates}
    for (k, m), s in scales.items():
        b[k] -= at.fluid[k, m] * s**2
        b[m] -= at.fluid[k, m] / s**2
    dampings = stored("fluid_diagonal", b.values())
    with loop(0, len(dampings)) as n:
        rows(n).write([[1]], [-at.a[rows(n).ends[0]]], at.h * dampings[n])


def _write_couplings(entries: Sequence[tuple[int, int]], J: Table, at: _Inputs, rows: Rows) -> None:
    dampings = stored("fluid_couplings", (at.fluid[entry] for entry in entries))
    with loop(0, len(dampings)) as n:
        row, own = rows(n), [*J[n]]
        row.write([own], [-dot(own, [at.a[k] for k in row.ends])], at.h * dampings[n])
