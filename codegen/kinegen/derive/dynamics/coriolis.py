"""The Coriolis matrix that the Christoffel symbols give (Echeandia and Wensing, 2021)."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from kinegen.derive.algebra.spatial import Force, Inertia, Motion
from kinegen.derive.algebra.vectors import Matrix
from kinegen.derive.flexible.particles import add_particle_coriolis
from kinegen.derive.tree.signatures import Positions, Rates, SquareOut
from kinegen.derive.tree.tree import Tree
from kinegen.derive.tree.world import World
from kinegen.program.arrays import Array, chain, scratch
from kinegen.program.operands import Scalar
from kinegen.program.recorder import loop, note
from kinegen.program.routine import Routine


@dataclass(frozen=True)
class BodyCoriolis:
    """The matrix B by which a change of velocity changes the force that bodies need.

    B s = İ s + s x* h, for the inertia I and momentum h. Both add over bodies. The linear part of s
    cancels, as steady translation must, so only the rate of the inertia tensor is kept.
    """

    tensor_rate: Matrix
    momentum: Force

    @staticmethod
    def of(entries: Array | list[Scalar]) -> BodyCoriolis:
        return BodyCoriolis(Matrix.symmetric(entries[:6]), Force.of(entries[6:12]))

    @staticmethod
    def moving(inertia: Inertia, velocity: Motion) -> BodyCoriolis:
        return BodyCoriolis(inertia.tensor_rate(velocity), (inertia @ velocity).bound())

    def __iter__(self) -> Iterator[Scalar]:
        return iter((*self.tensor_rate.upper, *self.momentum))

    def __matmul__(self, s: Motion) -> Force:
        w, h = s.angular, self.momentum
        return Force(self.tensor_rate @ w + w.cross(h.angular), w.cross(h.linear * 2))

    def transposed(self, s: Motion) -> Force:
        w, h = s.angular, self.momentum
        return Force(self.tensor_rate @ w + h.angular.cross(w) + (h.linear * 2).cross(s.linear))


@Routine
def coriolis_matrix(tree: Tree, q: Positions, qd: Rates, out: SquareOut) -> None:
    """The matrix C with C qd = velocity product forces and C + C' = the rate of M."""
    world, tables = World(tree, q, qd), tree.tables
    inertias, rates = world.inertias(), scratch("rates", len(tree.bodies), 12)
    note("Each body's matrix B, by which a change of velocity changes the force that it needs.")
    with loop(0, len(tree.bodies)) as i:
        rates[i].write(BodyCoriolis.moving(Inertia.of(inertias[i]), world.velocity(i)))
    world.sum_subtrees(inertias)
    world.sum_subtrees(rates)
    note("Entry (i, j) is S_i' (I dS_j/dt + B S_j / 2), with I and B of the outer axis's subtree.")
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
    if tree.flexible:
        add_particle_coriolis(tree, q, qd, out)
