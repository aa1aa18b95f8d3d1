"""Derivatives of rigid-body inverse dynamics, in world axes (Singh, Russell and Wensing, 2022).

Moving coordinate j carries its subtree rigidly along S_j. Seen from that subtree, what changes is
only the velocity and acceleration that it inherits, by ψ̇_j and ψ̈_j, and the force that it needs
changes by I ψ̈_j + B ψ̇_j. A change of velocity acts in the same way, without the displacement.
"""

from __future__ import annotations

from kinegen.derive.algebra.spatial import Force, Inertia, Motion
from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.dynamics.coriolis import BodyCoriolis
from kinegen.derive.dynamics.loads import AppliedLoad
from kinegen.derive.dynamics.mass_matrix import add_rotors
from kinegen.derive.tree.configuration import Configuration
from kinegen.derive.tree.signatures import CallerLoads, Positions, Rates, SquareOut
from kinegen.derive.tree.tree import Tree
from kinegen.derive.tree.world import World
from kinegen.program.arrays import Array, Loads, chain, scratch
from kinegen.program.recorder import loop, note
from kinegen.program.routine import Routine


class Disturbances:
    """For each column: ψ̇ and ψ̈ per unit of its position, and ψ̈ per unit of its velocity."""

    def __init__(self, world: World, q: Array, qd: Array, qdd: Array) -> None:
        tree, tables = world.tree, world.tree.tables
        self.world, self.accelerations = world, world.accelerations(qd, qdd)
        self.rows = scratch("disturbances", len(world.axes), 3, 6)
        note("How moving each axis disturbs the motion that its subtree inherits.")
        with loop(0, len(world.axes)) as j:
            parent, S = tables.parent[tables.owner[j]], world.S(j)
            v, a = world.velocity(parent), Motion.of(self.accelerations[parent])
            psi_dot = v.cross(S).bound()
            self.rows[j].flat.write((*psi_dot, *a.cross(S) + v.cross(psi_dot), *psi_dot * 2))
        at = Configuration(tree, q)
        for i, body in tree.outward:
            if body.joint.velocity_count > 1:
                self._add_turning_axes(at, i, qd, qdd)

    def _add_turning_axes(self, at: Configuration, i: int, qd: Array, qdd: Array) -> None:
        """The axes of one joint turn each other. Those in the parent do not go with the subtree."""
        world, body = self.world, at.tree.bodies[i]
        note(f"The axes of the joint of {body.name} turn within it.")
        p, v, v_parent = at.pose(i).p, world.velocity(i), world.velocity(body.parent)
        axes = list(zip(body.coordinates, at.axes(i), strict=True))
        # The joint's velocity and its rate in the child, both at the child's origin.
        v_joint, a_joint = (sum((S * x[k] for k, S in axes), Motion()).bound() for x in (qd, qdd))
        a_joint -= Motion(linear=v_joint.angular.cross(v_joint.linear))
        for j, (_, S) in enumerate(axes, start=at.tree.tables.first_column[i]):
            if not body.joint.axes_in_parent:
                self.rows[j][2].add(v_joint.cross(S).bound().at(-p))
                continue
            dv, da = (_turned_back(S, motion).at(-p).bound() for motion in (v_joint, a_joint))
            coupling = S.angular.cross(v_joint.linear) + v_joint.angular.cross(S.linear)
            by_rate = v_joint.cross(S).bound().at(-p) - Motion(linear=coupling)
            self.rows[j].flat.add((*dv, *da + (v_parent + v).cross(dv), *by_rate))

    def __getitem__(self, column: int) -> list[Motion]:
        return [Motion.of(row) for row in self.rows[column]]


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
    world, tables = World(tree, q, qd), tree.tables
    disturbances = Disturbances(world, q, qd, qdd)
    inertias, sums = world.inertias(), scratch("sums", len(tree.bodies), 18)
    note("Each body's force and B, and then those of each subtree.")
    with loop(0, len(tree.bodies)) as i:
        I, v = Inertia.of(inertias[i]), world.velocity(i)
        f = I @ Motion.of(disturbances.accelerations[i]) + v.cross_force((I @ v).bound())
        sums[i].write((*f, *BodyCoriolis.moving(I, v)))
    for out in by_q, by_qd, M:
        out.clear()
    _add_loads(world, loads, sums, by_q)
    world.sum_subtrees(inertias)
    world.sum_subtrees(sums)

    note("Pair each column with itself and with each that is inboard of it.")
    with loop(0, len(world.axes)) as i:
        body, outer, S = tables.owner[i], tables.coordinate[i], world.S(i)
        I, F = Inertia.of(inertias[body]), Force.of(sums[body][:6])
        B, (psi_dot, psi_ddot, by_rate) = BodyCoriolis.of(sums[body][6:]), disturbances[i]
        IS, BS = (I @ S).bound(), B.transposed(S).bound()
        F_by_q = (I @ psi_ddot + B @ psi_dot + S.cross_force(F)).bound()
        F_by_qd = (I @ by_rate + B @ S).bound()
        for out, force in (by_q, F_by_q), (by_qd, F_by_qd), (M, IS):
            out[outer].add_at(outer, S.dot(force))
        with chain(tables.previous[i], tables.previous) as j:
            inner, S_inner = tables.coordinate[j], world.S(j)
            psi_dot, psi_ddot, by_rate = disturbances[j]
            by_q[outer].add_at(inner, psi_ddot.dot(IS) + psi_dot.dot(BS))
            by_qd[outer].add_at(inner, by_rate.dot(IS) + S_inner.dot(BS))
            M[outer].add_at(inner, S_inner.dot(IS))
            for out, force in (by_q, F_by_q), (by_qd, F_by_qd), (M, IS):
                out[inner].add_at(outer, S_inner.dot(force))
    add_within_joints(Configuration(tree, q), sums, by_q)
    add_rotors(tree, M)


def _turned_back(S: Motion, motion: Motion) -> Motion:
    """The rate of a motion that is fixed in the parent, as a child that moves along S sees it."""
    return Motion(motion.angular.cross(S.angular), motion.linear.cross(S.angular))


def _add_loads(world: World, loads: Loads, sums: Array, by_q: Array) -> None:
    tables = world.tree.tables
    note("Take each load as if it turned with its body, then turn its world-fixed part back.")
    with loop(0, loads.count) as n:
        load = AppliedLoad.of(loads[n], world)
        sums[load.body][:6].add(-load.wrench)
        fixed = load.fixed.bound()
        with chain(tables.last_column[load.body], tables.previous) as j:
            turned = Motion(world.S(j).angular, Vector()).cross_force(fixed)
            turned = turned.bound().about(-load.point).bound()
            with chain(tables.last_column[load.body], tables.previous) as i:
                by_q[tables.coordinate[i]].add_at(tables.coordinate[j], world.S(i).dot(turned))


def add_within_joints(at: Configuration, sums: Array, by_q: Array) -> None:
    """Between the axes of one joint, S_j does not stand still as axis i moves."""
    for b, body in at.tree.outward:
        if body.joint.velocity_count > 1:
            note(f"Between the axes of the joint of {body.name}.")
            S, F = at.axes(b), Force.of(sums[b][:6]).about(at.pose(b).p).bound()
            for i, column in enumerate(body.coordinates):
                carried = S[i].cross_force(F).bound()
                for j, row in enumerate(body.coordinates):
                    counted = S[j].dot(carried) if j < i else 0
                    left = _turned_back(S[i], S[j]).dot(F) if body.joint.axes_in_parent else 0
                    by_q[row].add_at(column, left - counted)
