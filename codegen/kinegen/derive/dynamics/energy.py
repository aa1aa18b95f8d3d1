"""Kernels for kinetic and potential energy."""

from __future__ import annotations

from kinegen.derive.algebra.spatial import Inertia
from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.dynamics.passive import joint_forces, spring_lengths
from kinegen.derive.flexible.elements import add_elastic_energy
from kinegen.derive.flexible.particles import particles
from kinegen.derive.items.connectors import actions
from kinegen.derive.items.markers import Markers
from kinegen.derive.tree.signatures import NumberOut, Positions, Rates
from kinegen.derive.tree.tree import Tree
from kinegen.derive.tree.world import World
from kinegen.program.recorder import let, loop, note
from kinegen.program.routine import Routine


@Routine
def kinetic_energy(tree: Tree, q: Positions, qd: Rates, out: NumberOut) -> None:
    """The kinetic energy of the links and rotors."""
    world = World(tree, q, qd)
    inertias = world.inertias()
    note("That of the rotors, and v' I v / 2 for each body.")
    rotors = ((k, rotor) for k, rotor in enumerate(tree.armature) if rotor != 0)
    out[0] = sum(let(rotor / 2) * qd[k] ** 2 for k, rotor in rotors)
    with loop(1, len(tree.bodies)) as i:
        v = world.velocity(i)
        out.add_at(0, let(v.dot(Inertia.of(inertias[i]) @ v)) / 2)
    for particle in particles(tree, q, qd):
        speed = particle.velocity(qd)
        out.add_at(0, particle.mass * let(speed.dot(speed)) / 2)


@Routine
def potential_energy(tree: Tree, q: Positions, out: NumberOut) -> None:
    """The energy in gravity, which is zero at the world's origin, and in springs."""
    world = World(tree, q)
    composite = world.sum_subtrees(world.inertias())
    note("Gravity works on the first moment of the whole robot.")
    whole = Inertia.of(composite[0])
    out[0] = -Vector(tree.settings.gravity).dot(whole.moment + world.origin * whole.mass)
    markers = Markers(tree, q)
    out.add_at(0, sum(let(action.energy()) for action in actions(markers)))
    for _, energy in joint_forces(markers, spring_lengths(tree, q)):
        out.add_at(0, energy)
    for particle in particles(tree, q):
        out.add_at(0, -particle.mass * let(Vector(tree.settings.gravity).dot(particle.p)))
    add_elastic_energy(tree, q, out)
