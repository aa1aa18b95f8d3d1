"""Derivatives of rigid-body inverse dynamics, in world axes (Singh, Russell and Wensing, 2022).

Moving coordinate j carries its subtree rigidly along S_j. Seen from that subtree, what changes is
only the velocity and acceleration that it inherits, by ψ̇_j and ψ̈_j, and the force that it needs
changes by I ψ̈_j + B ψ̇_j. A change of velocity acts in the same way, without the displacement.
"""

from __future__ import annotations

from typing import Annotated

from kinegen.derive.algebra.spatial import Force, Motion
from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.derivatives.columns import (
    Disturbance,
    Subtree,
    column,
    describe_columns,
    turned_back,
    write_column,
)
from kinegen.derive.dynamics.loads import AppliedLoad
from kinegen.derive.dynamics.mass_matrix import add_rotors
from kinegen.derive.rigid.kinematics import add_column
from kinegen.derive.tree.configuration import Configuration
from kinegen.derive.tree.signatures import CallerLoads, Positions, Rates, SquareOut
from kinegen.derive.tree.tree import Tree
from kinegen.derive.tree.world import World, floats
from kinegen.program.arrays import Array, chain, scratch
from kinegen.program.operands import Index, Scalar
from kinegen.program.recorder import let, loop, note, when
from kinegen.program.routine import In, Out, Routine


@Routine
def rigid_derivatives(
    tree: Tree,
    q: Positions,
    qd: Rates,
    qdd: Rates,
    loads: CallerLoads,
    by_q: SquareOut,
    by_qd: SquareOut,
    M: SquareOut,
) -> None:
    """The derivatives of M qdd + C qd + g, less the wrenches among the loads."""
    at, tables, count = Configuration(tree, q), tree.tables, tree.sizes["columns"]
    axes, disturbances = scratch("axes", 6, count), scratch("disturbances", 18, count)
    subtrees = scratch("subtrees", Subtree.SIZE, count)
    for out in by_q, by_qd, M:
        out.clear()
    describe_columns(tree, q, qd, qdd, axes, disturbances, subtrees)
    with when(loads.count, "!=", 0):
        add_load_derivatives(tree, q, loads, subtrees[:6], by_q)
    note("Inward: sum over each subtree.")
    with loop(0, Subtree.SIZE) as n:
        sums = list(subtrees[n])
        for j in reversed(range(count)):
            if (inboard := tables.previous[j]) >= 0:
                subtrees[n][inboard] = sums[inboard] = let(sums[inboard] + sums[j])
    pair_columns(tree, 6 if floats(at) else 0, axes, disturbances, subtrees, by_q, by_qd, M)
    several = (i for i, body in tree.outward if body.joint.velocity_count > 1)
    forces = {i: column(subtrees, tables.last_column[i], 6) for i in several}
    add_within_joints(at, forces, by_q)
    add_rotors(tree, M)


@Routine
def pair_columns(
    tree: Tree,
    base_count: int,
    axes: Annotated[Array, In(6, "columns")],
    disturbances: Annotated[Array, In(18, "columns")],
    subtrees: Annotated[Array, In(Subtree.SIZE, "columns")],
    by_q: SquareOut,
    by_qd: SquareOut,
    M: SquareOut,
) -> None:
    """Add the entries of each column with itself, and with each that is inboard of it."""
    tables, count, outs = tree.tables, tree.sizes["columns"], (by_q, by_qd, M)
    forces = scratch("forces", 24, count)
    note("The derivatives of each subtree's force by its axis's q, q̇ and q̈.")
    with loop(0, count) as i:
        S, own, moved = _axis(axes, i), Disturbance.at(disturbances, i), Subtree.at(subtrees, i)
        I, B = moved.inertia, moved.B
        F_by_q = I @ own.psi_ddot + B @ own.psi_dot + S.cross_force(moved.force)
        changes = [F.bound() for F in (F_by_q, I @ own.by_rate + B @ S, I @ S)]
        entries = (entry for F in changes for entry in F)
        write_column(forces, i, (*entries, *B.transposed(S).angular, *map(S.dot, changes)))

    def pair(i: Index, base: range) -> None:
        outer, x = tables.coordinate[i], column(forces, i, 24)
        changes, BS = [Force.of(x[n : n + 6]) for n in (0, 6, 12)], Force(Vector(x[18:21]))
        IS = changes[2]

        def couple(inner: Index, S: Motion, d: Disturbance) -> None:
            felt = d.psi_ddot.dot(IS) + d.psi_dot.dot(BS), d.by_rate.dot(IS) + S.dot(BS), S.dot(IS)
            for out, entry, F in zip(outs, felt, changes, strict=True):
                out[outer].add_at(inner, entry)
                out[inner].add_at(outer, S.dot(F))

        for out, entry in zip(outs, x[21:], strict=True):
            out[outer].add_at(outer, entry)
        for j in base:  # For the base's translations, ψ̇ = ψ̈ = 0.
            own = Disturbance.at(disturbances, j) if j < 3 else Disturbance()
            couple(tables.coordinate[j], Motion.unit(j), own)
        if not isinstance(i, int):
            previous = tables.previous_in_limb if base else tables.previous
            with chain(previous[i], previous) as j:
                couple(tables.coordinate[j], _axis(axes, j), Disturbance.at(disturbances, j))

    note("The axes of a floating base are the unit motions, so its entries need few products.")
    base = range(base_count)
    for i in base:
        pair(i, base[:i])
    note("Pair each column with those inboard of it.")
    with loop(len(base), count) as i:
        pair(i, base)


def _axis(axes: Array, j: Index) -> Motion:
    return Motion.of(column(axes, j, 6))


@Routine
def add_load_derivatives(
    tree: Tree,
    q: Positions,
    loads: CallerLoads,
    forces: Annotated[Array, Out(6, "columns")],
    by_q: SquareOut,
) -> None:
    """Take each load as fixed in its body, and subtract S ×* F for its part F in world axes."""
    world, tables = World(tree, q), tree.tables
    with loop(0, loads.count) as n:
        load = AppliedLoad.of(loads[n], world)
        last, fixed = tables.last_column[load.body], load.fixed.bound()
        with when(last, ">=", 0):
            add_column(forces, last, [*-load.wrench])
        with chain(last, tables.previous) as j:
            turned = Motion(world.S(j).angular, Vector()).cross_force(fixed)
            turned = turned.bound().about(-load.point).bound()
            with chain(last, tables.previous) as i:
                by_q[tables.coordinate[i]].add_at(tables.coordinate[j], world.S(i).dot(turned))


def add_within_joints(
    at: Configuration, sums: Array | dict[int, list[Scalar]], by_q: Array
) -> None:
    """The terms (∂S_j/∂q_i)ᵀ F, for two axes of one joint."""
    for b, body in at.tree.outward:
        if body.joint.velocity_count > 1:
            note(f"Between the axes of the joint of {body.name}.")
            S, F = at.axes(b), Force.of(sums[b][:6]).about(at.pose(b).p).bound()
            for i, moved in enumerate(body.coordinates):
                carried = S[i].cross_force(F).bound()
                for j, row in enumerate(body.coordinates):
                    counted = S[j].dot(carried) if j < i else 0
                    left = turned_back(S[i], S[j]).dot(F) if body.joint.axes_in_parent else 0
                    by_q[row].add_at(moved, left - counted)
