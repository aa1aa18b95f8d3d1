"""Accelerations under contacts, limits, dry friction and actuators."""

from __future__ import annotations

from functools import partial
from typing import Annotated

from kinegen.derive.dynamics.activations import force_inputs
from kinegen.derive.dynamics.actuators import Actuation
from kinegen.derive.dynamics.drives import added_inertias, driven_accelerations
from kinegen.derive.dynamics.inverse_dynamics import inverse_dynamics
from kinegen.derive.dynamics.passive import friction_efforts
from kinegen.derive.soft.collision import collisions
from kinegen.derive.soft.columns import Columns
from kinegen.derive.soft.contact_pool import Collisions
from kinegen.derive.soft.damping import (
    DampingInputs,
    damped_lengths,
    has_damping_rows,
    implicit_drag,
    solve_free_bodies,
)
from kinegen.derive.soft.newton import minimize_cost, solve_constraints
from kinegen.derive.soft.noslip import remove_slip
from kinegen.derive.soft.softness import RowInputs
from kinegen.derive.soft.subtree_origins import SubtreeOrigins
from kinegen.derive.soft.system import CONSTRAINTS, Axes, SoftSystem
from kinegen.derive.tree.signatures import (
    CallerLoads,
    Controls,
    Duration,
    Positions,
    Rates,
    RatesOut,
)
from kinegen.derive.tree.tree import Tree
from kinegen.derive.tree.world import Poses
from kinegen.program.arrays import Array, Loads, each, scratch, zeros
from kinegen.program.operands import Scalar
from kinegen.program.recorder import note
from kinegen.program.routine import In, Out, Routine


@Routine
def write_rows(
    soft: SoftSystem,
    q: Positions,
    qd: Rates,
    dt: Duration,
    poses: Poses,
    axes: Axes,
    runs: Annotated[Array, In("runs")],
    contacts: Annotated[Array, In("slots", "contact")],
    rows: Annotated[Array, Out(f"numbers_of_{CONSTRAINTS}")],
) -> None:
    """J, a_ref and 1/R of each soft constraint."""
    inputs = RowInputs(soft.tree, soft.scene, q, qd, dt[0], poses, axes)
    soft.problems[CONSTRAINTS].write(inputs, rows)
    if soft.contacts.pairs:
        soft.contacts.write_rows(inputs, runs, contacts, rows)


def constraint_rows(
    soft: SoftSystem, q: Array, qd: Array, dt: Array, world: SubtreeOrigins
) -> tuple[Collisions, Array]:
    """The contacts of a state, and the numbers of all its constraints."""
    found = collisions(soft.contacts.pool, world.poses)
    rows = scratch("rows", soft.problems[CONSTRAINTS].size)
    write_rows(soft, q, qd, dt, world.poses, world.axes, found.runs, found.contacts, rows)
    return found, rows


@Routine
def actuate(
    soft: SoftSystem,
    q: Positions,
    qd: Rates,
    controls: Controls,
    dt: Duration,
    efforts: RatesOut,
    dampings: Annotated[Array, Out("controls")],
) -> None:
    """Add the efforts of the actuators and the joints' friction. Give each actuator's damping."""
    actuators = Actuation(soft.tree, q, qd, force_inputs(soft.tree, controls, dt[0]))
    efforts.add(actuators.efforts)
    efforts.add(friction_efforts(soft.tree.damping.joints, qd))
    dampings.write(actuators.dampings)


class ConstraintSolve:
    """Solves for the accelerations a, and keeps the axes, inertias and rows for further solves.

    If it keeps each row's z, it cannot be differentiated.
    """

    def __init__(
        self,
        tree: Tree,
        inputs: tuple[Array, Array, Array, Array, Array, Loads],
        a: Array,
        *,
        keeps_z: bool = False,
    ) -> None:
        self.soft, self.a = (soft := SoftSystem.of(tree)), a
        q, self.qd, forces, controls, self.dt, loads = inputs
        self.q, self.controls = q, controls
        note("τ: the applied and actuator efforts, less bias, gravity and passive forces.")
        efforts, self.dampings = scratch("efforts", tree.nv), scratch("dampings", controls.size)
        inverse_dynamics(tree, q, self.qd, zeros("steady", tree.nv), loads, efforts)
        for k in each(tree.nv):
            efforts[k] = forces[k] - efforts[k]
        actuate(soft, q, self.qd, controls, self.dt, efforts, self.dampings)
        self.efforts = efforts
        self.world = world = SubtreeOrigins(tree, q)
        self.inertias = world.inertias()
        self.collisions, self.rows = constraint_rows(soft, q, self.qd, self.dt, world)
        given = world.axes, self.inertias, self.rows, efforts
        remove_slip(soft, *given)
        if keeps_z:
            self.z = scratch("z", soft.problems[CONSTRAINTS].row_count)
            minimize_cost(soft, CONSTRAINTS, *given, a, self.z)
        else:
            solve_constraints(soft, CONSTRAINTS, *given, a)

    def damp(self, method: str) -> tuple[Array, Array]:
        """Replace a by (M + h D)⁻¹ M a, with the damping D that a method takes implicitly.

        Returns the rows of that problem, and the change of a.
        """
        soft, tree, a, h = self.soft, self.soft.tree, self.a, self.dt[0]
        note("Take damping implicitly.")
        change, problem = zeros("change", tree.nv), soft.problems[method]
        hard_rows = partial(soft.problems[CONSTRAINTS].hard_rows, self.rows)
        rows = scratch("damping", problem.size)
        lengths, added = damped_lengths(tree, method, self.q, self.qd), self.added_inertias(method)
        drag = implicit_drag(method, self.world, self.qd)
        inputs = DampingInputs(tree, lengths, h, a, self.dampings, added, hard_rows, drag)
        mass = self.world.axes, self.inertias
        if has_damping_rows(tree, method):
            problem.write(inputs, rows)
            solve_constraints(soft, method, *mass, rows, zeros("no_efforts", tree.nv), change)
        if method == "implicitfast":
            solve_free_bodies(inputs, Columns(tree, *mass), self.qd, change)
        for k in each(tree.nv):
            a.add_at(k, change[k])
        return rows, change

    def added_inertias(self, method: str) -> list[Scalar]:
        return added_inertias(self.soft.tree, method, self.q, self.qd, self.controls, self.dt[0])


@Routine
def soft_accelerations(
    tree: Tree,
    method: str,
    q: Positions,
    qd: Rates,
    forces: Rates,
    controls: Controls,
    dt: Duration,
    loads: CallerLoads,
    out: RatesOut,
) -> None:
    """The accelerations at a stage of a step, after the damping that it takes implicitly."""
    solve = ConstraintSolve(tree, (q, qd, forces, controls, dt, loads), out)
    if method == "implicitfast" or has_damping_rows(tree, method):
        solve.damp(method)


@Routine
def scene_accelerations(
    tree: Tree,
    q: Positions,
    qd: Rates,
    forces: Rates,
    controls: Controls,
    dt: Duration,
    loads: CallerLoads,
    out: RatesOut,
) -> None:
    """The accelerations with everything acting, at the start of a step of dt: MuJoCo's qacc."""
    if tree.scene and tree.scene.has_soft_constraints:
        ConstraintSolve(tree, (q, qd, forces, controls, dt, loads), out)
    else:
        driven_accelerations(tree, q, qd, forces, controls, dt[0], loads, out)
