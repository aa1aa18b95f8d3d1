"""The kernels that give the forces of contacts: one by one, and summed over each link."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated

from kinegen.derive.algebra.spatial import Force
from kinegen.derive.soft.accelerations import ConstraintSolve
from kinegen.derive.soft.contact_pool import Contact
from kinegen.derive.soft.system import SoftSystem
from kinegen.derive.tree.signatures import (
    CallerLoads,
    Controls,
    Duration,
    Positions,
    Rates,
    RatesOut,
)
from kinegen.derive.tree.tree import Tree
from kinegen.model.records import GROUND
from kinegen.program.arrays import Array, Table, scratch
from kinegen.program.operands import Index
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, loop
from kinegen.program.routine import Out, Routine

VectorsOut = Annotated[Array, Out("max_contacts", 3)]


def contact_wrenches(solve: ConstraintSolve, z: Array) -> Iterator[tuple[Index, Force]]:
    """In loops of the program: each slot, and its wrench on the second shape, at its point."""
    for group in solve.soft.contacts.groups:
        for body_pair in group.body_pairs(solve.rows):
            for row in body_pair:
                f = row.force([*row.part_of(z)])
                # Of the rows that are forces, the torques are only those of their lever arm.
                torques = [entry if n >= 3 else 0 for n, entry in enumerate(f)]
                torque, force = (Force.of(row.times_J_transposed(x)) for x in (torques, f))
                wrench = Force(torque.angular, force.linear) * body_pair.sign
                yield row.index, wrench.bound()


def _wrenches(solve: ConstraintSolve) -> Iterator[tuple[Contact, Force]]:
    for slot, wrench in contact_wrenches(solve, solve.z):
        yield Contact.of(solve.collisions.contacts[slot]), wrench


@Routine
def soft_dynamics(
    tree: Tree,
    q: Positions,
    qd: Rates,
    forces: Rates,
    controls: Controls,
    dt: Duration,
    loads: CallerLoads,
    qdd: RatesOut,
    wrenches: Annotated[Array, Out("links", 6)],
) -> None:
    """The accelerations with contacts, limits, dry friction and actuators, at the start of a step
    of dt, and the wrench that contacts apply to each link, at its origin and in world axes.
    """
    solve = ConstraintSolve(tree, (q, qd, forces, controls, dt, loads), qdd, keeps_z=True)
    links = [(pair.first.link, pair.second.link) for pair in solve.soft.contacts.pairs]
    ids = [[-1 if link is GROUND else tree.target_ids[link] for link in two] for two in links]
    links_of = Table("pair_links", "The two links of each pair.", ids, noun="link")
    wrenches.clear()
    for contact, at_point in _wrenches(solve):
        wrench = at_point.about(-contact.point).bound()
        for link, sign in zip(links_of.gather(contact.pair), (-1, 1), strict=True):
            wrenches.scatter(link, [*wrench * sign], accumulate=True)
    with loop(0, len(wrenches)) as link:
        wrenches[link].write(Force.of(wrenches[link]).about(solve.world.target_pose(link).p))


@Routine
def shape_contacts(
    soft: SoftSystem,
    q: Positions,
    qd: Rates,
    forces: Rates,
    controls: Controls,
    dt: Duration,
    loads: CallerLoads,
    count: Annotated[Array, Out(1)],
    shapes: Annotated[Array, Out("max_contacts", 2)],
    points: VectorsOut,
    normals: VectorsOut,
    depths: Annotated[Array, Out("max_contacts")],
    wrenches: Annotated[Array, Out("max_contacts", 6)],
) -> None:
    """The contacts at the start of a step of dt, in world axes: the ids of their shapes, their
    points, normals towards the second shape, depths, and wrenches on that shape at the point. Past
    the count, ids are -1 and all else is zero.
    """
    inputs, qdd = (q, qd, forces, controls, dt, loads), scratch("qdd", len(qd))
    solve, pool = ConstraintSolve(soft.tree, inputs, qdd, keeps_z=True), soft.contacts.pool
    margins = Table("pair_margin", "Of each pair.", [pair.margin for pair in pool.pairs])
    with loop(0, len(shapes)) as n:
        shapes[n].write((-1, -1))
    for output in count, points, normals, depths, wrenches:
        output.clear()
    for contact, wrench in _wrenches(solve):
        exists = let(contact.pair >= 0)
        n = let(Select(exists, count[0], -1))
        shapes.scatter(n, [pool.shapes_of.gather(2 * contact.pair + k) for k in (0, 1)])
        points.scatter(n, contact.point + solve.world.origin)
        normals.scatter(n, contact.normal)
        depths.scatter(n, -contact.residual - margins.gather(contact.pair))
        wrenches.scatter(n, wrench)
        count.add_at(0, Select(exists, 1, 0))
