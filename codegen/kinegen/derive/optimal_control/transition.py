"""A problem's step from one knot to the next, and its Jacobians."""

from __future__ import annotations

from typing import Annotated

from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.derivatives.constrained import contact_dynamics_derivatives
from kinegen.derive.derivatives.manifold import quaternions, turn_derivatives
from kinegen.derive.derivatives.soft import scene_step_derivatives
from kinegen.derive.derivatives.steps import step_derivatives
from kinegen.derive.dynamics.contact import contact_dynamics
from kinegen.derive.dynamics.steps import step
from kinegen.derive.optimal_control.problem import (
    Inputs,
    Knot,
    Problem,
    State,
    StateOut,
    WrenchesOut,
)
from kinegen.derive.soft.steps import scene_step
from kinegen.derive.tree import manifold
from kinegen.derive.tree.signatures import CallerLoads
from kinegen.program.arrays import Array, Table, scratch, stored
from kinegen.program.operands import Scalar
from kinegen.program.recorder import let, loop, note
from kinegen.program.routine import Out, Routine


@Routine
def transition(
    problem: Problem,
    state: State,
    knot: Knot,
    inputs: Inputs,
    loads: CallerLoads,
    next_state: StateOut,
    wrenches: WrenchesOut,
) -> None:
    """The state after one step, and the mean wrenches of the contacts."""
    tree, method, dt = problem.tree, problem.method, knot[:1]
    (q, qd, _), (forces, controls) = problem.split_state(state), problem.held(inputs)
    ends = [scratch("end", part.size) for part in problem.split_state(next_state)]
    if problem.contact_count:
        qdd = scratch("qdd", tree.nv)
        contact_dynamics(tree, q, qd, forces, problem.active(knot), loads, qdd, wrenches)
        ends[1].write(rates := [let(v + dt[0] * a) for v, a in zip(qd, qdd, strict=True)])
        manifold.integrate(tree, q, stored("displacement", (dt[0] * v for v in rates)), ends[0])
    elif tree.scene:
        scene_step(tree, method, q, qd, forces, controls, dt, loads, *ends)
    else:
        step(tree, method, q, qd, forces, dt, loads, *ends)
    for part, end in zip(problem.split_state(next_state), ends, strict=True):
        part.copy_from(end)


def mean_accelerations(
    problem: Problem, state: Array, knot: Array, next_state: Array
) -> list[Scalar]:
    (_, before, _), (_, after, _) = map(problem.split_state, (state, next_state))
    return [let((b - a) * let(1 / knot[0])) for a, b in zip(before, after, strict=True)]


@Routine
def transition_derivatives(
    problem: Problem,
    state: State,
    knot: Knot,
    inputs: Inputs,
    loads: CallerLoads,
    D: Annotated[Array, Out("state", "width")],
    qdd: Annotated[Array, Out("nv")],
    wrenches: WrenchesOut,
    of_outputs: Annotated[Array, Out("outputs", "width")],
) -> None:
    """The stored rows of the step's Jacobian. Also the mean accelerations and the wrenches, with the
    Jacobians of those that the running cost reads.
    """
    tree, method, n, nv, dt = (
        problem.tree,
        problem.method,
        problem.state_count,
        problem.tree.nv,
        knot[:1],
    )
    (q, qd, _), (forces, controls) = problem.split_state(state), problem.held(inputs)
    outputs, velocities = problem.running.outputs, D[problem.stored_rows.index(nv) :][:nv]
    if problem.contact_count:
        of_qdd = [scratch(f"qdd_by_{name}", nv, nv) for name in ("q", "qd", "forces")]
        of_wrenches = [
            scratch(f"wrenches_by_{x}", wrenches.size, nv) for x in ("q", "qd", "forces")
        ]
        given = q, qd, forces, problem.active(knot), loads
        contact_dynamics(tree, *given, qdd, wrenches)
        contact_dynamics_derivatives(tree, *given, *of_qdd, *of_wrenches)
        _write_euler_rows(problem, qd, qdd, dt[0], of_qdd, D)
    else:
        A, B = scratch("A", n, n), scratch("B", n, nv)
        if tree.scene:
            by_controls = scratch("by_controls", n, controls.size)
            scene_step_derivatives(
                tree, method, q, qd, forces, controls, dt, loads, A, B, by_controls
            )
            B = by_controls if problem.driven == "controls" else B
        else:
            step_derivatives(tree, method, q, qd, forces, dt, loads, A, B)
        rows = Table(
            f"{problem.prefix}stored", "The stored rows of F.", problem.stored_rows, noun="row"
        )
        with loop(0, len(problem.stored_rows)) as a:
            _write_row(problem, D[a], [A[rows[a]], B[rows[a]]])
        if "qdd" in problem.running.sizes:
            transition(
                problem, state, knot, inputs, loads, end := scratch("end", state.size), wrenches
            )
            qdd.write(mean_accelerations(problem, state, knot, end))

    note("The Jacobians of the results that the running cost reads.")
    for out, (name, k) in zip(of_outputs, outputs, strict=True):
        if name == "wrenches":
            _write_row(problem, out, [part[k] for part in of_wrenches])
            continue
        rate = let(1 / dt[0])
        with loop(0, problem.width) as j:
            out[j] = rate * velocities[k][j]
        out.add_at(nv + k, -rate)


def _write_row(problem: Problem, out: Array, parts: list[Array], scale: Scalar = 1) -> None:
    """From the derivatives by each part of the state and, last, by a whole row of inputs."""
    for part in *parts[:-1], parts[-1][problem.idle :]:
        with loop(0, len(part)) as j:
            out[j] = scale * part[j]
        out = out[len(part) :]
    out.clear()


def _write_euler_rows(
    problem: Problem, qd: Array, qdd: Array, dt: Scalar, of_qdd: list[Array], D: Array
) -> None:
    nv, rows = problem.tree.nv, problem.stored_rows
    note("q̇′ = q̇ + dt q̈.")
    velocities = D[rows.index(nv) :]
    with loop(0, nv) as k:
        _write_row(problem, velocities[k], [part[k] for part in of_qdd], dt)
        velocities[k].add_at(nv + k, 1)
    for _, axes, joint in quaternions(problem.tree):
        note("For exp(θ) R with θ = dt ω′, the turn is exp(θ) δR + T(θ) dt δω′.")
        theta = Vector(let(dt * let(qd[k] + dt * qdd[k])) for k in range(nv)[axes])
        R, T = turn_derivatives(theta * joint.handedness)
        turns = D[rows.index(axes.start) :][:3]
        with loop(0, problem.width) as j:
            turn = T @ Vector(let(dt * row[j]) for row in velocities[axes])
            for out, entry in zip(turns, turn, strict=True):
                out[j] = entry
        for out, entries in zip(turns, R.rows, strict=True):
            out[axes].add(entries)
