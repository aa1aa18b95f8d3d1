"""The Coriolis matrix that the Christoffel symbols give (Echeandia and Wensing, 2021)."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from kinegen.derive.kernel import Positions, Rates, SquareOut, kernel
from kinegen.derive.spatial import Force, Inertia, Motion
from kinegen.derive.tree import Tree
from kinegen.derive.world import World
from kinegen.program.arrays import Array, scratch
from kinegen.program.recorder import chain, loop
from kinegen.program.statements import Scalar


@dataclass(frozen=True)
class BodyCoriolis:
    """The matrix B by which a change of velocity changes the force that bodies need.

    B s = İ s + s x* h, for the inertia I and momentum h. Both add over bodies.
    """

    inertia_rate: Inertia
    momentum: Force

    @staticmethod
    def of(entries: Array) -> BodyCoriolis:
        return BodyCoriolis(Inertia.of((0, *entries[:9])), Force.of(entries[9:15]))

    @staticmethod
    def moving(inertia: Inertia, velocity: Motion) -> BodyCoriolis:
        return BodyCoriolis(inertia.rate(velocity), (inertia @ velocity).bound())

    def __iter__(self) -> Iterator[Scalar]:
        return iter((*list(self.inertia_rate)[1:], *self.momentum))

    def __matmul__(self, s: Motion) -> Force:
        return self.inertia_rate @ s + s.cross_force(self.momentum)

    def transposed(self, s: Motion) -> Force:
        return self.inertia_rate @ s - s.cross_force(self.momentum)


@kernel()
def coriolis_matrix(tree: Tree, q: Positions, qd: Rates, out: SquareOut) -> None:
    """The matrix C with C qd = velocity product forces and C + C' = the rate of M."""
    world, tables = World(tree, q, qd), tree.tables
    inertias, rates = world.inertias(), scratch("rates", len(tree.bodies), 15)
    with loop(0, len(tree.bodies)) as i:
        rates[i].write(BodyCoriolis.moving(Inertia.of(inertias[i]), world.velocity(i)))
    world.sum_subtrees(inertias)
    world.sum_subtrees(rates)
    # Each entry is S_iᵀ (I Ṡ_j + B S_j / 2), with I and B summed beyond the outer joint.
    out.clear()
    with loop(0, len(world.axes)) as i:
        body, outer, S = tables.owner[i], tables.coordinate[i], world.S(i)
        I, B = Inertia.of(inertias[body]), BodyCoriolis.of(rates[body])
        F = (I @ world.S_dot(i) + (B @ S) * 0.5).bound()
        IS, BS = (I @ S).bound(), (B.transposed(S) * 0.5).bound()
        out[outer].add_at(outer, S.dot(F))
        with chain(tables.previous[i], tables.previous) as j:
            inner, S_inner = tables.coordinate[j], world.S(j)
            out[inner].add_at(outer, S_inner.dot(F))
            out[outer].add_at(inner, world.S_dot(j).dot(IS) + S_inner.dot(BS))
