"""Kernels for the centre of mass of all links, and the momentum about it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated

from kinegen.derive.algebra.spatial import Force, Inertia
from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.flexible.particles import particles
from kinegen.derive.rigid.kinematics import add_column
from kinegen.derive.tree.signatures import JacobianOut, Positions
from kinegen.derive.tree.tree import Tree
from kinegen.derive.tree.world import World
from kinegen.program.arrays import Array
from kinegen.program.operands import Index
from kinegen.program.recorder import let, loop, note, require
from kinegen.program.routine import Out, Routine
from kinegen_runtime.package.abi import Status


class _Composite:
    """The inertia of each subtree, and the centre of the whole."""

    def __init__(self, tree: Tree, q: Array) -> None:
        self.q, self.world = q, World(tree, q)
        self.inertias = self.world.sum_subtrees(self.world.inertias())
        for particle in particles(tree, q):
            moment = (particle.p - self.world.origin) * particle.mass
            self.inertias[0][:4].add((particle.mass, *moment))
        note("The centre is the first moment of the whole, over its mass.")
        whole = Inertia.of(self.inertias[0])
        require(whole.mass, Status.MASSLESS)
        self.inverse_mass = let(1 / whole.mass)
        self.centre: Vector = (whole.moment * self.inverse_mass).bound()

    def momenta(self) -> Iterator[tuple[Index, Force]]:
        """In a loop over the columns: the momentum that a unit of that coordinate gives."""
        tables = self.world.tree.tables
        note("An axis gives its subtree the momentum I S.")
        with loop(0, len(self.world.axes)) as j:
            inertia = Inertia.of(self.inertias[tables.owner[j]])
            yield tables.coordinate[j], (inertia @ self.world.S(j)).bound()
        for particle in particles(self.world.tree, self.q):
            for j, k in particle.columns():
                own = Force(linear=particle.J(j) * particle.mass)
                yield k, own.about(self.world.origin - particle.p).bound()


@Routine
def center_of_mass(tree: Tree, q: Positions, out: Annotated[Array, Out(3)]) -> None:
    """The world position of the centre of mass of all links."""
    composite = _Composite(tree, q)
    out.write(composite.centre + composite.world.origin)


@Routine
def center_of_mass_jacobian(tree: Tree, q: Positions, out: Annotated[Array, Out(3, "nv")]) -> None:
    """The matrix that takes qd to the velocity of the centre of mass."""
    composite = _Composite(tree, q)
    out.clear()
    for k, momentum in composite.momenta():
        add_column(out, k, [*momentum.linear * composite.inverse_mass])


@Routine
def centroidal_momentum_matrix(tree: Tree, q: Positions, out: JacobianOut) -> None:
    """The matrix that takes qd to angular momentum about the centre of mass, then linear."""
    composite = _Composite(tree, q)
    out.clear()
    for k, momentum in composite.momenta():
        add_column(out, k, [*momentum.about(composite.centre)])
