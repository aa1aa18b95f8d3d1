"""The efforts of the actuators and soft constraints, for equilibrium and frequencies."""

from __future__ import annotations

from typing import Annotated

from kinegen.derive.algebra.vectors import dot
from kinegen.derive.dynamics.actuators import actuation
from kinegen.derive.soft import laws
from kinegen.derive.soft.accelerations import write_rows
from kinegen.derive.soft.newton import add_row_forces
from kinegen.derive.soft.rows import Group
from kinegen.derive.soft.subtree_origins import SubtreeOrigins
from kinegen.derive.soft.system import CONSTRAINTS, SoftSystem
from kinegen.derive.tree.signatures import Controls, Duration, Positions, Rates, RatesOut
from kinegen.derive.tree.tree import Tree
from kinegen.model.soft.friction_sources import link_pairs, source_count
from kinegen.model.soft.scene import Scene
from kinegen.program.arrays import Array, Table, scratch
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
    fᵀJ qd of each dry friction and of the contacts between each two links.
    """
    scene = tree.scene
    assert scene
    efforts.write(actuation(tree, scene, q, qd, controls)[0])
    powers.clear()
    soft = SoftSystem.of(tree)
    if not (problem := soft.problems[CONSTRAINTS]).groups:
        return
    world, rows = SubtreeOrigins(tree, q), scratch("rows", problem.size)
    write_rows(soft, q, qd, dt, world.poses, world.axes, rows)
    add_row_forces(soft, CONSTRAINTS, world.axes, rows, qdd, efforts)
    note("The power of each source of friction.")
    velocity, acceleration = (soft.motion(CONSTRAINTS, world.axes, x) for x in (qd, qdd))
    for group in problem.groups:
        if indices := _sources_of(group, scene):
            name = f"{group.table.buffer.name}_sources"
            source_of = Table(name, "Each one's entry of the powers.", indices, noun="source")
            for row in group.active(rows):
                power = let(dot(row.force(row.z(acceleration)), row.times_J(velocity)))
                powers.add_at(source_of[row.index], row.stiffness * power)


def _sources_of(group: Group, scene: Scene) -> list[int]:
    """For each of its constraints, or empty if they have no friction."""
    if group.kind.law is laws.dry_friction:
        return [i for i, each in enumerate(scene.frictions) if len(dict(each.J)) == group.width]
    index = {links: i for i, links in enumerate(link_pairs(scene), len(scene.frictions))}
    return [index[frozenset(links)] for links in group.links]
