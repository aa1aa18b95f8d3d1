"""Kernels that give all that a controller needs in one call, for one target or the whole body."""

from __future__ import annotations

from typing import Annotated

from kinegen.derive.algebra.spatial import Force, Inertia, Motion
from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.dynamics.centroidal import Composite
from kinegen.derive.dynamics.inverse_dynamics import inverse_dynamics
from kinegen.derive.dynamics.loads import add_loads
from kinegen.derive.dynamics.mass_matrix import add_axis_inertia, add_rotors, mass_matrix
from kinegen.derive.dynamics.passive import add_passive_forces
from kinegen.derive.flexible.particles import add_particle_efforts, add_particle_mass, particles
from kinegen.derive.rigid import kinematics
from kinegen.derive.tree.signatures import (
    BodyIndex,
    CallerLoads,
    CallerTargets,
    JacobianOut,
    Offset,
    PoseOut,
    Positions,
    Rates,
    RatesOut,
    SixOut,
    SquareOut,
)
from kinegen.derive.tree.tree import Tree
from kinegen.derive.tree.world import World
from kinegen.program.arrays import Array, chain, scratch, zeros
from kinegen.program.recorder import loop, note
from kinegen.program.routine import Out, OutPerTarget, Routine


@Routine
def control_terms(
    tree: Tree,
    q: Positions,
    qd: Rates,
    body: BodyIndex,
    offset: Offset,
    loads: CallerLoads,
    pose: PoseOut,
    jacobian: JacobianOut,
    mass: SquareOut,
    bias: RatesOut,
) -> None:
    """The target's pose and Jacobian, the mass matrix, and inverse dynamics at zero qdd."""
    kinematics.forward_kinematics(tree, q, body, offset, pose)
    kinematics.jacobian(tree, q, body, offset, jacobian)
    mass_matrix(tree, q, mass)
    inverse_dynamics(tree, q, qd, zeros("steady", tree.nv), loads, bias)


@Routine
def whole_body_terms(
    tree: Tree,
    q: Positions,
    qd: Rates,
    targets: CallerTargets,
    loads: CallerLoads,
    mass_matrix: SquareOut,
    bias: RatesOut,
    poses: Annotated[Array, OutPerTarget(4, 4)],
    velocities: Annotated[Array, OutPerTarget(6)],
    jacobians: Annotated[Array, OutPerTarget(6, "nv")],
    drifts: Annotated[Array, OutPerTarget(6)],
    center_of_mass: Annotated[Array, Out(3)],
    centroidal_momentum_matrix: JacobianOut,
    centroidal_drift: SixOut,
) -> None:
    """All that a whole-body controller needs. The bias and the drifts are those at zero qdd."""
    world, tables = World(tree, q, qd), tree.tables
    inertias = world.inertias()
    accelerations, forces = _bias_forces(world, qd, inertias)
    composite = Composite(world, q, inertias)
    center_of_mass.write(composite.centre + world.origin)

    note("Each axis gives its subtree a momentum. M, the weight and A all follow from that.")
    for output in mass_matrix, bias, centroidal_momentum_matrix:
        output.clear()
    with loop(0, len(world.axes)) as j:
        k, momentum = tables.coordinate[j], composite.momentum(j)
        add_axis_inertia(world, j, momentum, mass_matrix)
        weight = momentum.linear.dot(Vector(tree.settings.gravity))
        bias.add_at(k, world.S(j).dot(Force.of(forces[tables.owner[j]])) - weight)
        kinematics.add_column(centroidal_momentum_matrix, k, [*momentum.about(composite.centre)])
    centroidal_drift.write(Force.of(forces[0]).about(composite.centre))

    if tree.flexible:
        steady = zeros("steady", tree.nv)
        add_particle_mass(tree, q, mass_matrix)
        add_particle_efforts(tree, q, qd, steady, bias)
        for k, momentum in composite.particle_momenta():
            kinematics.add_column(
                centroidal_momentum_matrix, k, [*momentum.about(composite.centre)]
            )
        for particle in particles(tree, q, qd):
            force = Force(linear=particle.acceleration(qd, steady) * particle.mass).bound()
            centroidal_drift.add(force.about(composite.centre + world.origin - particle.p))
    add_rotors(tree, mass_matrix)
    add_passive_forces(tree, q, qd, bias, sign=-1)
    add_loads(tree, q, loads, bias, sign=-1)

    with loop(0, targets.count * jacobians[0].size) as entry:
        jacobians.flat[entry] = 0
    note("Each target takes the motion of its body, at its own origin.")
    with loop(0, targets.count) as i:
        body, world_T_target = tables.target_body[targets[i]], world.target_pose(targets[i])
        p = world_T_target.p
        v, a = world.velocity(body).at(p).bound(), Motion.of(accelerations[body]).at(p)
        kinematics.write_pose(world, world_T_target, poses[i])
        velocities[i].write(v)
        drifts[i].write(a + Motion(linear=v.angular.cross(v.linear)))
        with chain(tables.last_column[body], tables.previous) as j:
            kinematics.add_column(jacobians[i], tables.coordinate[j], [*world.S(j).at(p)])


def _bias_forces(world: World, qd: Array, inertias: Array) -> tuple[Array, Array]:
    """Newton-Euler without qdd or gravity: each body's acceleration, and each subtree's force."""
    tables, count = world.tree.tables, len(inertias)
    accelerations, forces = scratch("accelerations", count, 6), scratch("forces", count, 6)
    note("Outward: each body's acceleration at zero qdd, and the force that its motion needs.")
    accelerations[0].clear()
    forces[0].clear()
    with loop(1, count) as i:
        accelerations[i].write(accelerations[tables.parent[i]])
        with loop(tables.first_column[i], tables.first_column[i + 1]) as j:
            accelerations[i].add(world.S_dot(j) * qd[tables.coordinate[j]])
        I, v, a = Inertia.of(inertias[i]), world.velocity(i), Motion.of(accelerations[i])
        forces[i].write(I @ a + v.cross_force((I @ v).bound()))
    return accelerations, world.sum_subtrees(forces)
