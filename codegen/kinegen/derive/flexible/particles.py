"""The inertia of flexible bodies. A particle with velocity J q̇ needs the force m (J q̈ + J̇ q̇)."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Annotated

from kinegen.derive.algebra.vectors import Vector, dot
from kinegen.derive.flexible.nodes import Nodal, NodalForces
from kinegen.derive.tree.parts import Part
from kinegen.derive.tree.signatures import Positions, Rates, RatesOut, SquareOut
from kinegen.derive.tree.tree import Tree
from kinegen.derive.tree.world import World
from kinegen.program.arrays import Array, scratch, stored
from kinegen.program.operands import Index, Scalar
from kinegen.program.recorder import let, loop, note
from kinegen.program.routine import In, Routine


@dataclass(frozen=True)
class Particle:
    """In the world. J has `width` columns, each of which belongs to a velocity coordinate."""

    mass: Scalar
    p: Vector
    width: int
    coordinate: Callable[[Index], Index]
    J: Callable[[Index], Vector]
    J_dot: Callable[[Index], Vector]

    def columns(self) -> Iterator[tuple[Index, Index]]:
        """In a loop: each column's number, and its coordinate."""
        with loop(0, self.width) as j:
            yield j, self.coordinate(j)

    def sum(self, term: Callable[[Index, Index], Vector]) -> Vector:
        """Over `columns`."""
        return _sum(self.width, lambda j: term(j, self.coordinate(j)))

    def velocity(self, qd: Array) -> Vector:
        return self.sum(lambda j, k: self.J(j) * qd[k])

    def acceleration(self, qd: Array, qdd: Array) -> Vector:
        return self.sum(lambda j, k: self.J(j) * qdd[k] + self.J_dot(j) * qd[k])

    def push(self, force: Vector, efforts: Array) -> None:
        """Add Jᵀf."""
        force = force.bound()
        for j, k in self.columns():
            efforts.add_at(k, self.J(j).dot(force))


def particles(
    tree: Tree, q: Array, qd: Array | None = None, parts: Iterable[Part] | None = None
) -> Iterator[Particle]:
    """In a loop for each flexible body. J̇ needs qd."""
    parts = list(tree.flexible.values() if parts is None else parts)
    world = World(tree, q, qd) if any(part.body for part in parts) else None
    for part in parts:
        note("For each particle of a flexible body.")
        with loop(0, len(part.masses.values)) as i:
            local = _in_own_frame(part, i, q)
            yield _carried(local, part, world, qd) if world and part.body else local


def _in_own_frame(part: Part, i: Index, q: Array) -> Particle:
    def shape(j: Index) -> Vector:
        return Vector(part.shapes[part.width * i + j])

    def own(j: Index) -> Index:
        return part.movers[part.width * i + j]

    u = _sum(part.width, lambda j: shape(j) * q[part.drive.position + own(j)])
    return Particle(
        part.masses[i],
        (Vector(part.origins[i]) + u).bound(),
        part.width,
        lambda j: part.drive.velocity + own(j),
        shape,
        lambda j: Vector(),
    )


def _carried(local: Particle, part: Part, world: World, qd: Array | None) -> Particle:
    """The same particle as its frame moves. The frame's columns follow the particle's own."""
    columns, coordinates = part.columns, part.coordinates
    width, pose = len(coordinates.values), world.pose(part.body)
    J, J_dot, p = scratch("J", width, 3), scratch("J_dot", width, 3), pose.point(local.p)
    with loop(0, part.width) as j:
        J[j].write(pose.R @ local.J(j))
    with loop(part.width, width) as j:
        J[j].write(world.S(columns[j - part.width]).at(p).linear)
    if qd is not None:
        frame = world.velocity(part.body)
        v = (frame.at(p).linear + pose.R @ local.velocity(qd)).bound()
        with loop(0, part.width) as j:
            J_dot[j].write(frame.angular.cross(Vector(J[j])))
        with loop(part.width, width) as j:
            column = columns[j - part.width]
            J_dot[j].write(world.S_dot(column).at(p).linear + world.S(column).angular.cross(v))
    return Particle(
        local.mass,
        (p + world.origin).bound(),
        width,
        coordinates.__getitem__,
        lambda j: Vector(J[j]),
        lambda j: Vector(J_dot[j]),
    )


def _sum(count: int, term: Callable[[Index], Vector]) -> Vector:
    total = stored("sum", Vector())
    with loop(0, count) as j:
        total.add(term(j))
    return Vector(total)


@Routine
def add_particle_efforts(tree: Tree, q: Positions, qd: Rates, qdd: Rates, out: RatesOut) -> None:
    """Add the efforts that accelerate the flexible bodies and carry their weight."""
    g = Vector(tree.settings.gravity)
    for particle in particles(tree, q, qd, tree.modal_links):
        particle.push((particle.acceleration(qd, qdd) - g) * particle.mass, out)
    for part in tree.cables:
        note("A cable's particles sum to the same constant mass matrix in each element.")
        accelerations = Nodal(part, "e_rates", partial(part.rate, qdd))
        forces, d = NodalForces(part), part.dimension
        with loop(0, part.cable.elements) as i:
            e_ddot = accelerations.of(i)
            shares = zip(part.element_mass, part.element_weight, strict=True)
            f = (dot(M, e_ddot[a::d]) - let(m) * g[a] for M, m in shares for a in range(d))
            forces.add(i, f)
        forces.add_to(out, 1)


@Routine
def add_particle_mass(tree: Tree, q: Positions, M: SquareOut) -> None:
    """Add the flexible bodies' mass matrix, the sum of m J' J."""
    add_mass_of(particles(tree, q), M)


def add_mass_of(each: Iterable[Particle], M: Array) -> None:
    for particle in each:
        for j, k in particle.columns():
            particle.push(particle.J(j) * particle.mass, M[k])


@Routine
def add_particle_coriolis(tree: Tree, q: Positions, qd: Rates, C: SquareOut) -> None:
    """Add the flexible bodies' Coriolis matrix, the sum of m J' times the rate of J."""
    for particle in particles(tree, q, qd):
        for j, row in particle.columns():
            momentum = (particle.J(j) * particle.mass).bound()
            for n, column in particle.columns():
                C[row].add_at(column, momentum.dot(particle.J_dot(n)))


@Routine
def add_mass_load(
    tree: Tree, number: int, q: Positions, acceleration: Annotated[Array, In(3)], out: RatesOut
) -> None:
    """Add the generalized force of a load in proportion to one flexible body's mass."""
    for particle in particles(tree, q, parts=[list(tree.flexible.values())[number]]):
        particle.push(Vector(acceleration) * particle.mass, out)


def add_mass_jacobian(tree: Tree, part: Part, q: Array, out: Array) -> None:
    for axis in range(3):
        add_mass_load(tree, part.number, q, stored("unit", Vector.unit(axis)), out[axis])
