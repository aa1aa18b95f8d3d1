"""The step of a model with a scene, which takes controls, and MuJoCo's form of each method."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from kinegen.derive.algebra.quaternions import Quaternion, rotation_vector_rate
from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.dynamics.activations import exact_fraction, stateful
from kinegen.derive.dynamics.steps import NextAux, NextPositions, NextRates, State, System
from kinegen.derive.soft.accelerations import soft_accelerations
from kinegen.derive.tree.bodies import Body
from kinegen.derive.tree.signatures import (
    CallerLoads,
    Controls,
    Duration,
    Positions,
    Rates,
    RatesOut,
)
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array, scratch
from kinegen.program.recorder import let
from kinegen.program.routine import Routine
from kinegen.program.settings import SettingArrays
from kinegen_runtime.package.integrators import RUNGE_KUTTA


@Routine
def scene_step(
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
    """The state after dt, with everything acting: actuators, contacts, limits and dry friction."""
    kind = MujocoSystem if takes_mujoco_step(tree, method) else System
    kind(tree, method, forces, controls, dt, loads).step((q, qd), (q_next, qd_next, aux_next))


def takes_mujoco_step(tree: Tree, method: str) -> bool:
    return bool(tree.scene and method in tree.scene.mujoco_methods)


class MujocoSystem(System):
    """Its accelerations are those of the soft solver."""

    @property
    def integrator(self) -> Callable[..., None]:
        return _runge_kutta if self.method == "rk4" else super().integrator

    def accelerate(self, q: Array, qd: Array, out: Array, settings: SettingArrays) -> None:
        soft_accelerations(self.tree, *self.stage(q, qd), out, using=settings)

    def write_exact_rates(self, rates: Array) -> None:
        """MuJoCo integrates an exact filter like any other, and then shortens its step."""

    def finish_activations(self, q: Array, aux_next: Array) -> None:
        for _, _, w in stateful(self.tree):
            if (fraction := exact_fraction(self.tree, w, self.dt[0])) != 1:
                start = self.tree.settings.aux[w.index]
                aux_next[w.index] = start + fraction * let(aux_next[w.index] - start)
        super().finish_activations(q, aux_next)


def _runge_kutta(system: System, start: State, end: State) -> None:
    """Runge-Kutta-Munthe-Kaas, as in MuJoCo: the unknown is the displacement from the start.

    Angular velocities and accelerations of the stages are summed in their body's axes.
    """
    tree, q = system.tree, start["q"]
    moved, rate, displacement = (scratch(x, tree.nv) for x in ("moved", "moving", "displacement"))
    stage = {name: system.allocate(f"stage_{name}", part) for name, part in start.items()}
    slope = {name: system.allocate(f"{name}_rate", start[name]) for name in ("qd", "aux")}
    rate.copy_from(start["qd"])
    for weight, fraction in RUNGE_KUTTA:
        if fraction:
            system.advance(moved, None, fraction, rate)
            system.integrate(q, moved, stage["q"])
            for name in slope:
                system.advance(stage[name], start[name], fraction, slope[name])
            rotate_with_bodies(tree, q, stage["q"], stage["qd"])
            displacement_rates(tree, moved, stage["qd"], rate)
        system.other_rates(stage if fraction else start, fraction, slope)
        if fraction:
            rotate_with_bodies(tree, stage["q"], q, slope["qd"])
        system.advance(displacement, displacement if fraction else None, weight, rate)
        for name in slope:
            system.advance(end[name], (end if fraction else start)[name], weight, slope[name])
    system.integrate(q, displacement, end["q"])
    rotate_with_bodies(tree, q, end["q"], end["qd"])
    system.project(end)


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
