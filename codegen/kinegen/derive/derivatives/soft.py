"""The kernel for the derivatives of the step of a model with a scene.

The accelerations a make r = τ + actuators + Jᵀf - inverse dynamics zero, so H da = dr at fixed a,
with H = M + JᵀDJ. Inverse dynamics has analytical derivatives, and the other terms are linearized.
"""

from __future__ import annotations

from typing import Annotated

from kinegen.derive.derivatives import jacobians
from kinegen.derive.derivatives.constrained import momentum_derivative
from kinegen.derive.derivatives.directional import Linearization, write_column
from kinegen.derive.derivatives.inverse_dynamics import inverse_dynamics_derivatives
from kinegen.derive.derivatives.steps import ChainRule, State, by_columns
from kinegen.derive.dynamics import steps
from kinegen.derive.soft.accelerations import ConstraintSolve, actuate, write_rows
from kinegen.derive.soft.collision import update_contacts
from kinegen.derive.soft.damping import has_varying_rows, lone_free_bodies
from kinegen.derive.soft.linear import Hessian
from kinegen.derive.soft.newton import add_row_forces, compute_z
from kinegen.derive.soft.noslip import has_noslip
from kinegen.derive.soft.steps import scene_step, takes_mujoco_step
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
from kinegen.model.soft.fluid import fluid_of
from kinegen.program.arrays import Array, scratch, zeros
from kinegen.program.recorder import loop, note
from kinegen.program.routine import In, Out, Routine
from kinegen.program.tangent import Tangent


@Routine
def scene_step_derivatives(
    tree: Tree,
    method: str,
    q: Positions,
    qd: Rates,
    forces: Rates,
    controls: Controls,
    dt: Duration,
    loads: CallerLoads,
    by_state: Annotated[Array, Out("state", "state")],
    by_forces: Annotated[Array, Out("state", "nv")],
    by_controls: Annotated[Array, Out("state", "controls")],
) -> None:
    """The derivatives of the next state by this one, by the efforts and by the controls."""
    is_mujoco = takes_mujoco_step(tree, method)
    if tree.sizes["aux"] or (is_mujoco and not _is_analytical(SoftSystem.of(tree), method)):
        inputs = method, q, qd, forces, controls, dt, loads
        by_columns(tree, scene_step, inputs, by_state, forces=by_forces, controls=by_controls)
        return
    plain = steps.System(tree, method, forces, controls, dt, loads)
    system = (_SoftChainRule if is_mujoco else ChainRule)(tree, plain)
    system.write(q, qd, by_state, by_forces, by_controls)


def _is_analytical(soft: SoftSystem, method: str) -> bool:
    if method == "rk4" or soft.tree.hard_constraints or has_noslip(soft):
        return False
    return not (method == "implicitfast" and _damping_varies(soft))


def _damping_varies(soft: SoftSystem) -> bool:
    """Whether implicitfast's D depends on the controls or on the state."""
    if fluid_of(soft.tree.assembly):
        return True
    has_velocity_gain = any(actuator.has_velocity_gain for actuator in soft.scene.actuators)
    return has_velocity_gain or has_varying_rows(soft.tree) or bool(lone_free_bodies(soft.tree))


@Routine
def soft_efforts(
    soft: SoftSystem,
    q: Positions,
    qd: Rates,
    controls: Controls,
    dt: Duration,
    poses: Poses,
    axes: Axes,
    runs: Annotated[Array, In("runs")],
    contacts: Annotated[Array, In("slots", "contact")],
    a: Rates,
    out: RatesOut,
) -> None:
    """The efforts of the actuators, and of the soft constraints at some accelerations."""
    rows = scratch("rows", soft.problems[CONSTRAINTS].size)
    out.clear()
    actuate(soft, q, qd, controls, dt, out, scratch("dampings", controls.size))
    write_rows(soft, q, qd, dt, poses, axes, runs, contacts, rows)
    add_row_forces(soft, CONSTRAINTS, axes, rows, a, out)


class _SoftChainRule(ChainRule):
    """For the methods of one stage."""

    def other_rates(self, state: State, fraction: float, out: State) -> None:
        tree, plain, nv = self.tree, self.plain, self.tree.nv
        q, qd, a, of_a = state["q"].value, state["qd"].value, out["qd"].value, out["qd"].jacobian
        solve = ConstraintSolve(
            tree, (q, qd, plain.forces, self.plain.controls, plain.dt, plain.loads), a
        )
        by_q, by_qd, M = self._derivatives
        inverse_dynamics_derivatives(tree, q, qd, a, plain.loads, by_q, by_qd, M)
        of_efforts = zeros("of_efforts", nv, self.width)
        self._applied_efforts(solve, q, of_efforts)
        with loop(0, nv) as i:
            of_efforts[i][2 * nv + i] = 1
            with loop(0, nv) as j:
                of_efforts[i].add_at(j, -by_q[i][j])
                of_efforts[i].add_at(nv + j, -by_qd[i][j])
        z = scratch("z", solve.soft.problems[CONSTRAINTS].row_count)
        compute_z(solve.soft, CONSTRAINTS, solve.world.axes, solve.rows, a, z)
        self._divide(solve, CONSTRAINTS, (solve.rows, z), of_efforts, of_a)
        if not (damping := solve.soft.problems[plain.method]).groups:
            return

        note("From (M + h D) a' = M a follows (M + h D) da' = M da - dM (a' - a) - h dD a'.")
        rows, change = solve.damp(plain.method)
        momentum_derivative(tree, q, change, by_q)
        of_efforts.clear()
        jacobians.add_product(tree, self.width, M, of_a, of_efforts)
        with loop(0, nv) as i, loop(0, nv) as j:
            of_efforts[i].add_at(j, -by_q[i][j])
        for k, inertia in enumerate(solve.added_inertias(plain.method)):
            of_efforts[k].add_at(nv + k, -Tangent({qd[k]: 1})(inertia) * a[k])
        self._divide(solve, plain.method, (rows, zeros("z", damping.row_count)), of_efforts, of_a)

    def _applied_efforts(self, solve: ConstraintSolve, q: Array, jacobian: Array) -> None:
        """The Jacobian of the actuators' and constraints' efforts, by q, qd and the controls."""
        tree, nv, soft, world = self.tree, self.tree.nv, solve.soft, solve.world
        state, efforts = (q, solve.qd, self.plain.controls), scratch("applied", nv)
        runs, touching, contacts = solve.collisions
        given = *state, solve.dt, world.poses, world.axes, runs, contacts, solve.a
        applied = Linearization(soft, soft_efforts, *given, efforts)
        for j in applied.columns(applied.tangents["qd"]):
            write_column(jacobian, nv + j, applied.tangents["out"])
        placed = Linearization(tree, world.place, q, world.poses, world.axes)
        applied.share(placed, "q", "poses", "axes")
        moved = Linearization(soft.contacts.pool, update_contacts, world.poses, touching, contacts)
        moved.share(applied, "poses", "contacts")
        for j in placed.columns(zeros("direction", nv), q):
            moved.run()
            applied.run()
            write_column(jacobian, j, applied.tangents["out"])
        driven = Linearization(soft, actuate, *state, solve.dt, efforts, solve.dampings)
        for j in driven.columns(driven.tangents["controls"]):
            write_column(jacobian, 3 * nv + j, driven.tangents["efforts"])
            driven.tangents["efforts"].clear()

    def _divide(
        self,
        solve: ConstraintSolve,
        problem: str,
        rows: tuple[Array, Array],
        right: Array,
        out: Array,
    ) -> None:
        """out = H⁻¹ right. H is inverted first, since it has fewer columns than `right`."""
        nv = self.tree.nv
        inverse = zeros("inverse", nv, nv)
        H = Hessian(solve.soft, problem, solve.world.axes, solve.inertias, rows[0]).factor(rows[1])
        with loop(0, nv) as k:
            inverse[k][k] = 1
            H.divide(inverse[k])
        out.clear()
        jacobians.add_product(self.tree, self.width, inverse, right, out)
