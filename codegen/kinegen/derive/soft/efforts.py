"""The efforts of the actuators and soft constraints, for equilibrium and frequencies."""

from __future__ import annotations

from typing import Annotated

from kinegen.derive.algebra.vectors import dot
from kinegen.derive.dynamics.activations import steady_inputs
from kinegen.derive.dynamics.actuators import Actuation
from kinegen.derive.soft import laws
from kinegen.derive.soft.accelerations import constraint_rows
from kinegen.derive.soft.contact_pool import Contact
from kinegen.derive.soft.newton import add_row_forces
from kinegen.derive.soft.rows import Constraint
from kinegen.derive.soft.subtree_origins import SubtreeOrigins
from kinegen.derive.soft.system import CONSTRAINTS, SoftSystem
from kinegen.derive.tree.signatures import Controls, Duration, Positions, Rates, RatesOut
from kinegen.derive.tree.tree import Tree
from kinegen.model.soft.friction_sources import link_pairs, source_count
from kinegen.model.soft.scene import coordinates
from kinegen.program.arrays import Array, Table
from kinegen.program.operands import Scalar
from kinegen.program.recorder import let, note
from kinegen.program.routine import Out, Routine
from kinegen.program.statements import Program


def scene_efforts(tree: Tree) -> Program:
    assert tree.scene
    return efforts_and_powers.program(tree, source_count(tree.scene))


@Routine
def efforts_and_powers(
    tree: Tree,
    sources: int,
    q: Positions,
    qd: Rates,
    qdd: Rates,
    controls: Controls,
    dt: Duration,
    efforts: RatesOut,
    powers: Annotated[Array, Out("sources")],
) -> None:
    """The actuators' efforts plus Jᵀf(J qdd - a_ref) of the soft constraints, and the power
    fᵀJ qd of each dry friction and of the contacts between each two links. Activations are steady.
    """
    scene = tree.scene
    assert scene
    efforts.write(Actuation(tree, q, qd, steady_inputs(tree, controls)).efforts)
    powers.clear()
    soft = SoftSystem.of(tree)
    if not (problem := soft.problems[CONSTRAINTS]).groups:
        return
    world = SubtreeOrigins(tree, q)
    found, rows = constraint_rows(soft, q, qd, dt, world)
    add_row_forces(soft, CONSTRAINTS, world.axes, rows, qdd, efforts)
    note("The power of each source of friction.")
    velocity, acceleration = (soft.motion(CONSTRAINTS, world.axes, x) for x in (qd, qdd))

    def power(row: Constraint) -> Scalar:
        return row.stiffness * let(dot(row.force(row.z(acceleration)), row.times_J(velocity)))

    summary = "Each one's entry of the powers."
    for group in (group for group in problem.groups if group.kind.law is laws.dry_friction):
        widths = (len(coordinates(friction.length)) for friction in scene.frictions)
        own = [i for i, width in enumerate(widths) if width == group.width]
        source_of = Table(f"{group.table.buffer.name}_sources", summary, own, noun="source")
        for row in group.active(rows):
            powers.add_at(source_of[row.index], power(row))
    index = {links: i for i, links in enumerate(link_pairs(scene), len(scene.frictions))}
    own = [index[frozenset((pair.first.link, pair.second.link))] for pair in soft.contacts.pairs]
    source_of = Table("pair_sources", summary, own, noun="source")
    for group in soft.contacts.groups:
        for row in group.active(rows):
            source = source_of.gather(Contact.of(found.contacts[row.index]).pair)
            powers.scatter(source, power(row), accumulate=True)
