"""Kernels for the efforts that a motion needs."""

from __future__ import annotations

from kinegen.derive.dynamics.loads import add_loads
from kinegen.derive.dynamics.passive import add_passive_forces, item_forces
from kinegen.derive.flexible.particles import add_particle_efforts
from kinegen.derive.rigid import newton_euler
from kinegen.derive.tree.configuration import Configuration
from kinegen.derive.tree.signatures import CallerLoads, Positions, Rates, RatesOut
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import each, write_sparse, zeros
from kinegen.program.routine import Routine
from kinegen.program.settings import SettingArrays

#: Past this many bodies, gravity reuses inverse dynamics instead of lengthening the build.
_OWN_GRAVITY = 64


@Routine
def rigid_efforts(tree: Tree, q: Positions, qd: Rates, qdd: Rates, out: RatesOut) -> None:
    """M qdd + C qd + g, by the recursive Newton-Euler algorithm."""
    efforts = newton_euler.efforts(Configuration(tree, q), qd, qdd)
    if tree.flexible:
        write_sparse(out, efforts)
        add_particle_efforts(tree, q, qd, qdd, out)
    else:
        out.write(efforts)


@Routine
def inverse_dynamics(
    tree: Tree, q: Positions, qd: Rates, qdd: Rates, loads: CallerLoads, out: RatesOut
) -> None:
    """The efforts that give the accelerations qdd."""
    rigid_efforts(tree, q, qd, qdd, out)
    add_passive_forces(tree, q, qd, out, sign=-1)
    add_loads(tree, q, loads, out, sign=-1)


@Routine
def effort_residual(
    tree: Tree,
    q: Positions,
    qd: Rates,
    qdd: Rates,
    forces: Rates,
    loads: CallerLoads,
    out: RatesOut,
) -> None:
    """Inverse dynamics of the open tree, less the efforts that it is given."""
    inverse_dynamics(tree, q, qd, qdd, loads, out)
    for k in each(tree.nv):
        out.add_at(k, -forces[k])


@Routine
def inelastic_efforts(
    tree: Tree, q: Positions, qd: Rates, qdd: Rates, loads: CallerLoads, out: RatesOut
) -> None:
    """Inverse dynamics without the elastic and damping forces inside flexible bodies."""
    rigid_efforts(tree, q, qd, qdd, out)
    add_passive_forces(tree, q, qd, out, sign=-1, forces=item_forces)
    add_loads(tree, q, loads, out, sign=-1)


@Routine
def gravity(tree: Tree, q: Positions, loads: CallerLoads, out: RatesOut) -> None:
    """The efforts that hold the robot still against gravity and the loads."""
    if len(tree.bodies) > _OWN_GRAVITY or tree.flexible:
        rest = zeros("rest", tree.nv)
        rigid_efforts(tree, q, rest, rest, out)
    else:
        out.write(newton_euler.efforts(Configuration(tree, q), [0] * tree.nv, [0] * tree.nv))
    add_loads(tree, q, loads, out, sign=-1)


@Routine
def momentum(tree: Tree, q: Positions, x: Rates, out: RatesOut) -> None:
    """M x, which is the effort for an acceleration x at rest and without gravity."""
    rigid_efforts(tree, q, zeros("rest", tree.nv), x, out, using=weightless(tree))


@Routine
def velocity_product_forces(tree: Tree, q: Positions, qd: Rates, out: RatesOut) -> None:
    """The Coriolis and centrifugal efforts, C qd."""
    rigid_efforts(tree, q, qd, zeros("steady", tree.nv), out, using=weightless(tree))


def weightless(tree: Tree) -> SettingArrays:
    settings = tree.settings.copy("weightless")
    settings.gravity.clear()
    return settings
