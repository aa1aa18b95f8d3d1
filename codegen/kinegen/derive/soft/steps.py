"""The kernels for one step of each of MuJoCo's integrators, with controls held over it."""

from __future__ import annotations

from collections.abc import Iterator

from kinegen.derive.algebra.quaternions import Quaternion, rotation_vector_rate
from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.dynamics.steps import NextAux, NextPositions, NextRates, System
from kinegen.derive.soft.accelerations import ConstraintSolve, Controls, soft_accelerations
from kinegen.derive.tree.bodies import Body
from kinegen.derive.tree.signatures import CallerLoads, Duration, Positions, Rates, RatesOut
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array, scratch
from kinegen.program.recorder import note
from kinegen.program.routine import Routine
from kinegen_runtime.package.integrators import RUNGE_KUTTA


@Routine
def soft_step(
    tree: Tree,
    method: str,
    q: Positions,
    qd: Rates,
    forces: Rates,
    controls: Controls,
    dt: Duration,
    loads: CallerLoads,
    q_next: NextPositions,
    qd_next: NextRates,
    aux_next: NextAux,
) -> None:
    """The state after dt, with contacts, limits, dry friction and actuators."""
    system, displacement = System(tree, forces, dt, loads), scratch("displacement", tree.nv)
    if method == "rk4":
        _runge_kutta(system, (q, qd), controls, (q_next, qd_next))
        return
    a = scratch("a", tree.nv)
    ConstraintSolve(tree, (q, qd, forces, controls, dt, loads), a).damp(method)
    note("The velocity steps first, and the position follows the new velocity.")
    system.advance(qd_next, qd, 1, a)
    system.advance(displacement, None, 1, qd_next)
    system.integrate(q, displacement, q_next)


def _runge_kutta(
    system: System, start: tuple[Array, Array], controls: Array, end: tuple[Array, Array]
) -> None:
    """Runge-Kutta-Munthe-Kaas, as in MuJoCo: the unknown is the displacement from the start.

    Angular velocities and accelerations of the stages are summed in their body's axes.
    """
    tree, (q, qd) = system.tree, start
    a, moved, rate, displacement = (
        scratch(name, tree.nv) for name in ("a", "moved", "moving", "displacement")
    )
    stage_q, stage_qd = scratch("stage_q", len(q)), scratch("stage_qd", tree.nv)
    rate.copy_from(qd)
    for weight, fraction in RUNGE_KUTTA:
        note(f"The derivatives at {fraction:g} of the step.")
        state = (stage_q, stage_qd) if fraction else start
        if fraction:
            system.advance(moved, None, fraction, rate)
            system.integrate(q, moved, stage_q)
            system.advance(stage_qd, qd, fraction, a)
            rotate_with_bodies(tree, q, stage_q, stage_qd)
            displacement_rates(tree, moved, stage_qd, rate)
        inputs = *state, system.forces, controls, system.dt, system.loads
        soft_accelerations(tree, *inputs, a, using=system.settings_at(fraction))
        if fraction:
            rotate_with_bodies(tree, stage_q, q, a)
        system.advance(displacement, displacement if fraction else None, weight, rate)
        system.advance(end[1], end[1] if fraction else qd, weight, a)
    system.integrate(q, displacement, end[0])
    rotate_with_bodies(tree, q, end[0], end[1])


def _quaternion_joints(tree: Tree) -> Iterator[tuple[Body, slice]]:
    """Each body whose joint has a quaternion, and where its angular velocity is in qd."""
    for _, body in tree.owners:
        if body.joint.position_count > body.joint.velocity_count:
            yield body, slice(body.drive.velocity, body.drive.velocity + 3)


@Routine
def displacement_rates(tree: Tree, displacement: Rates, qd: Rates, out: RatesOut) -> None:
    """The time derivative of the displacement from a fixed position, at the velocity qd."""
    out.copy_from(qd)
    for body, part in _quaternion_joints(tree):
        turn = Vector(displacement[part]) * (1 if body.joint.axes_in_parent else -1)
        out[part].write(rotation_vector_rate(turn, Vector(qd[part])))


@Routine
def rotate_with_bodies(tree: Tree, q0: Positions, q1: Positions, x: RatesOut) -> None:
    """Rotate the angular parts of x that are in a parent's axes by their body's R(q1) R(q0)ᵀ."""
    for body, part in _quaternion_joints(tree):
        if body.joint.axes_in_parent:
            stop = body.drive.position + body.joint.position_count
            before, after = (Quaternion.xyzw(q[stop - 4 : stop]) for q in (q0, q1))
            x[part].write((after * before.conjugate()).matrix() @ Vector(x[part]))
