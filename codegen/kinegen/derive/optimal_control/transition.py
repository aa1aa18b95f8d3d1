"""A problem's step from one knot to the next, and its Jacobians."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.derivatives.contact_steps import (
    contact_step_derivatives,
    contact_step_jacobians,
)
from kinegen.derive.derivatives.directional import Linearization, write_column
from kinegen.derive.derivatives.manifold import quaternions, turn_derivatives
from kinegen.derive.derivatives.soft import scene_step_derivatives
from kinegen.derive.derivatives.steps import step_derivatives
from kinegen.derive.dynamics.contact_steps import ContactSystem, contact_step_accelerations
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
from kinegen.derive.tree.signatures import CallerLoads
from kinegen.program.arrays import Array, Loads, scratch
from kinegen.program.operands import Scalar
from kinegen.program.recorder import let, loop, note
from kinegen.program.routine import Out, Routine
from kinegen.program.settings import SettingArrays


@dataclass(frozen=True)
class _KeepingWrenches(ContactSystem):
    wrenches: Array

    def accelerate(self, q: Array, qd: Array, out: Array, settings: SettingArrays) -> None:
        results = out, self.wrenches
        contact_step_accelerations(self.tree, q, qd, *self.inputs, *results, using=settings)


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
    q_next, qd_next, aux_next = ends = problem.split_state(next_state)
    if problem.contact_count:
        given = forces, controls, dt, loads, problem.active(knot), wrenches
        _KeepingWrenches(tree, method, *given).step((q, qd), (q_next, qd_next, aux_next))
    elif tree.scene:
        scene_step(tree, method, q, qd, forces, controls, dt, loads, *ends)
    else:
        step(tree, method, q, qd, forces, dt, loads, *ends)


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
    D: Annotated[Array, Out("stored", "width")],
    qdd: Annotated[Array, Out("nv")],
    wrenches: WrenchesOut,
    of_outputs: Annotated[Array, Out("outputs", "width")],
) -> None:
    """The stored rows of the step's Jacobian. Also the mean accelerations and the wrenches, with
    the Jacobians of those that the running cost reads.
    """
    tree, nv, dt, read = problem.tree, problem.tree.nv, knot[0], problem.running.sizes
    is_euler_step = problem.contact_count and not (tree.sizes["aux"] or tree.stepped.sizes["rows"])
    if is_euler_step or (problem.contact_count and "wrenches" in read):
        of_results = _contact_jacobians(problem, state, knot, inputs, loads, qdd, wrenches)
    if is_euler_step:
        _write_euler_rows(problem, problem.split_state(state)[1], qdd, dt, of_results, D)
    else:
        parts = _step_jacobians(problem, state, knot, inputs, loads)
        with loop(0, len(D)) as a:
            _write_row(problem, D[a], [part[problem.stored_row[a]] for part in parts])
        if "qdd" in read:
            end = scratch("end", state.size)
            transition(problem, state, knot, inputs, loads, end, wrenches)
            qdd.write(mean_accelerations(problem, state, knot, end))

    note("The Jacobians of the results that the running cost reads.")
    velocities = D[problem.stored_rows.index(nv) :]
    for out, (name, k) in zip(of_outputs, problem.running.outputs, strict=True):
        if name == "wrenches":
            _write_row(problem, out, [part[nv + k] for part in of_results])
            continue
        rate = let(1 / dt)
        with loop(0, problem.width) as j:
            out[j] = rate * velocities[k][j]
        out.add_at(nv + k, -rate)


def _step_jacobians(
    problem: Problem, state: Array, knot: Array, inputs: Array, loads: Loads
) -> list[Array]:
    """Of the next state: by the state, and by a whole row of inputs."""
    tree, method, n, dt = problem.tree, problem.method, problem.state_count, knot[:1]
    (q, qd, _), (forces, controls) = problem.split_state(state), problem.held(inputs)
    A = scratch("A", n, n)
    B = {"forces": scratch("B", n, tree.nv), "controls": scratch("by_controls", n, controls.size)}
    if problem.contact_count:
        active = problem.active(knot)
        contact_step_derivatives(tree, q, qd, forces, controls, active, dt, loads, A, *B.values())
    elif tree.scene:
        scene_step_derivatives(tree, method, q, qd, forces, controls, dt, loads, A, *B.values())
    else:
        step_derivatives(tree, method, q, qd, forces, dt, loads, A, B["forces"])
    return [A, B[problem.driven]]


def _contact_jacobians(
    problem: Problem, state: Array, knot: Array, inputs: Array, loads: Loads, *results: Array
) -> list[Array]:
    """Writes q̈ and the wrenches. Gives their Jacobians by q, q̇, aux and a whole row of inputs."""
    tree, (q, qd, aux), held = problem.tree, problem.split_state(state), problem.held(inputs)
    given = q, qd, *held, problem.active(knot), knot[:1], loads, *results
    widths = {"q": tree.nv, "qd": tree.nv, "forces": tree.nv, "controls": held[1].size}
    rows = tree.sizes["contact_results"]
    by = {name: scratch(f"by_{name}", rows, width) for name, width in widths.items()}
    contact_step_jacobians(tree, *given, *by.values())
    by_aux = scratch("by_aux", rows, aux.size)
    if aux.size:
        linearized = Linearization(tree, contact_step_accelerations, *given)
        for j in linearized.columns(linearized.setting(tree.settings.aux)):
            write_column(by_aux[tree.nv :], j, linearized.tangents["wrenches"].flat)
    return [by["q"], by["qd"], by_aux, by[problem.driven]]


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
