"""Kernels for the centre of mass of all links, and the momentum about it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated

from kinegen.derive.algebra.spatial import Force, Inertia
from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.flexible.particles import particles
from kinegen.derive.rigid.kinematics import add_column
from kinegen.derive.tree.signatures import JacobianOut, NumberOut, Positions
from kinegen.derive.tree.tree import Tree
from kinegen.derive.tree.world import World
from kinegen.program.arrays import Array
from kinegen.program.operands import Index
from kinegen.program.recorder import let, loop, note, require
from kinegen.program.routine import Out, Routine
from kinegen_runtime.package.abi import Status


class Composite:
    """The inertia of each subtree, summed in place of the bodies', and the centre of the whole."""

    def __init__(self, world: World, q: Array, inertias: Array) -> None:
        self.q, self.world, self.inertias = q, world, world.sum_subtrees(inertias)
        for particle in particles(world.tree, q):
            moment = (particle.p - self.world.origin) * particle.mass
            self.inertias[0][:4].add((particle.mass, *moment))
        note("The centre is the first moment of the whole, over its mass.")
        whole = Inertia.of(self.inertias[0])
        require(whole.mass > 0, Status.MASSLESS)
        self.inverse_mass = let(1 / whole.mass)
        self.centre: Vector = (whole.moment * self.inverse_mass).bound()

    @staticmethod
    def of(tree: Tree, q: Array) -> Composite:
        world = World(tree, q)
        return Composite(world, q, world.inertias())

    def momentum(self, column: Index) -> Force:
        """What a unit of a column's motion gives to the rigid bodies that it moves."""
        inertia = Inertia.of(self.inertias[self.world.tree.tables.owner[column]])
        return (inertia @ self.world.S(column)).bound()

    def momenta(self) -> Iterator[tuple[Index, Force]]:
        """In a loop over the columns: the momentum that a unit of that coordinate gives."""
        note("An axis gives its subtree the momentum I S.")
        with loop(0, len(self.world.axes)) as j:
            yield self.world.tree.tables.coordinate[j], self.momentum(j)
        yield from self.particle_momenta()

    def particle_momenta(self) -> Iterator[tuple[Index, Force]]:
        """The part of `momenta` that is in flexible bodies."""
        for particle in particles(self.world.tree, self.q):
            for j, k in particle.columns():
                own = Force(linear=particle.J(j) * particle.mass)
                yield k, own.about(self.world.origin - particle.p).bound()


@Routine
def total_mass(tree: Tree, out: NumberOut) -> None:
    """The mass of all links and flexible bodies."""
    rigid = sum(tree.inertia(i).mass for i in range(len(tree.bodies)))
    out.write([rigid + sum(float(part.masses.values.sum()) for part in tree.flexible.values())])


@Routine
def center_of_mass(tree: Tree, q: Positions, out: Annotated[Array, Out(3)]) -> None:
    """The world position of the centre of mass of all links."""
    composite = Composite.of(tree, q)
    out.write(composite.centre + composite.world.origin)


@Routine
def center_of_mass_jacobian(tree: Tree, q: Positions, out: Annotated[Array, Out(3, "nv")]) -> None:
    """The matrix that takes qd to the velocity of the centre of mass."""
    composite = Composite.of(tree, q)
    out.clear()
    for k, momentum in composite.momenta():
        add_column(out, k, [*momentum.linear * composite.inverse_mass])


@Routine
def centroidal_momentum_matrix(tree: Tree, q: Positions, out: JacobianOut) -> None:
    """The matrix that takes qd to angular momentum about the centre of mass, then linear."""
    composite = Composite.of(tree, q)
    out.clear()
    for k, momentum in composite.momenta():
        add_column(out, k, [*momentum.about(composite.centre)])
