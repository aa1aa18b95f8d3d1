"""The kernels that run on lanes: a step, its gap, its linearization, and the final cost."""

from __future__ import annotations

from typing import Annotated

import sympy as sp

from kinegen.derive.algebra.vectors import dot
from kinegen.derive.optimal_control.problem import (
    FinalKnot,
    Gap,
    Inputs,
    InputsOut,
    Knot,
    Number,
    Problem,
    Quadratic,
    State,
    StateOut,
    WrenchesOut,
)
from kinegen.derive.optimal_control.residuals import Arguments
from kinegen.derive.optimal_control.riccati import add_product
from kinegen.derive.optimal_control.transition import (
    mean_accelerations,
    transition,
    transition_derivatives,
)
from kinegen.derive.tree import manifold
from kinegen.derive.tree.signatures import CallerLoads, NumberOut, Rates
from kinegen.program.arrays import Array, Loads, scratch, stored
from kinegen.program.iteration import iterate
from kinegen.program.operands import Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import branch, let, loop, note, require
from kinegen.program.reductions import clipped
from kinegen.program.routine import In, Out, Routine
from kinegen_runtime.package.abi import Status
from kinegen_runtime.package.optimize import CLOCK
from kinegen_runtime.package.own_step import DIVERGED

Wrenches = Annotated[Array, In("wrenches")]
ModelOut = Annotated[Array, Out("model")]


@Routine
def optimize_step(
    problem: Problem,
    state: State,
    knot: Knot,
    planned: State,
    inputs: Inputs,
    change: Inputs,
    gains: Annotated[Array, In("inputs", "state")],
    length: Number,
    gap: Gap,
    kept: Number,
    lower: Inputs,
    upper: Inputs,
    loads: CallerLoads,
    next_state: StateOut,
    applied: InputsOut,
    wrenches: WrenchesOut,
    cost: NumberOut,
    status: NumberOut,
) -> None:
    """One step with the inputs u + α k + K δx, clipped to their bounds, where α is the length and
    δx is the state's difference from the planned one. The fraction `kept` of the gap is subtracted
    from the next state. Each lane has a status of its own.
    """
    away = _difference(problem, planned, state)
    with loop(0, len(inputs)) as i:
        wanted = inputs[i] + length[0] * change[i] + dot(gains[i], away)
        applied[i] = clipped(wanted, lower[i], upper[i])
    _step(problem, state, knot, applied, loads, next_state, wrenches, cost, status)
    with branch(is_open := let(kept[0] > 0)):
        tree, nq = problem.tree, problem.tree.sizes["nq"]
        back = stored("back", (-kept[0] * entry for entry in gap))
        manifold.integrate(tree, next_state[:nq], back[: tree.nv], q := scratch("q", nq))
        moved = [*q, *(x + dx for x, dx in zip(next_state[nq:], back[tree.nv :], strict=True))]
        next_state.write(Select(is_open, let(x), y) for x, y in zip(moved, next_state, strict=True))


@Routine
def optimize_gap(
    problem: Problem,
    state: State,
    knot: Knot,
    inputs: Inputs,
    loads: CallerLoads,
    gap: Annotated[Array, Out("state")],
    cost: NumberOut,
    status: NumberOut,
) -> None:
    """The gap and the cost of a step in a plan that stays at the state."""
    end, wrenches = scratch("end", state.size), scratch("wrenches", problem.sizes["wrenches"])
    _step(problem, state, knot, inputs, loads, end, wrenches, cost, status)
    gap.write(_difference(problem, state, end))


def _step(
    problem: Problem, state: Array, knot: Array, inputs: Array, loads: Loads, *results: Array
) -> None:
    (end, wrenches, cost, status), settings = results, problem.settings_at(state, knot)
    with iterate(1, Status.OK, status=status):
        transition(problem, state, knot, inputs, loads, end, wrenches, using=settings)
        entries = list(end)
        require(let(dot(entries, entries)) < DIVERGED**2, Status.OVERFLOW)
        running_cost(problem, state, knot, inputs, end, wrenches, cost, using=settings)


def _difference(problem: Problem, start: Array, end: Array) -> list[Scalar]:
    tree, nq = problem.tree, problem.tree.sizes["nq"]
    manifold.difference(tree, start[:nq], end[:nq], moved := scratch("moved", tree.nv))
    return [*moved, *(let(x - y) for x, y in zip(end[nq:], start[nq:], strict=True))]


@Routine
def running_cost(
    problem: Problem,
    state: State,
    knot: Knot,
    inputs: Inputs,
    next_state: State,
    wrenches: Wrenches,
    cost: NumberOut,
) -> None:
    """½ dt rᵀr."""
    qdd = mean_accelerations(problem, state, knot, next_state)
    r = problem.running.values(*_running_arguments(problem, state, knot, inputs, qdd, wrenches))
    cost[0] = knot[0] * let(dot(r, r)) / 2


@Routine
def optimize_linearize(
    problem: Problem, state: State, knot: Knot, inputs: Inputs, loads: CallerLoads, model: ModelOut
) -> None:
    """The Jacobian of a step, and the Gauss-Newton model of its cost."""
    settings, sizes = problem.settings_at(state, knot), problem.sizes
    qdd, wrenches = scratch("qdd", sizes["nv"]), scratch("wrenches", sizes["wrenches"])
    results = qdd, wrenches, scratch("of_outputs", sizes["outputs"], problem.width)
    D = problem.split_model(model)[0]
    transition_derivatives(problem, state, knot, inputs, loads, D, *results, using=settings)
    running_model(problem, state, knot, inputs, *results, model, using=settings)


@Routine
def running_model(
    problem: Problem,
    state: State,
    knot: Knot,
    inputs: Inputs,
    qdd: Rates,
    wrenches: Wrenches,
    of_outputs: Annotated[Array, In("outputs", "width")],
    model: ModelOut,
) -> None:
    """The running cost's parts of a knot's linearization."""
    _, J, gradient, entries, squares = problem.split_model(model)
    rows = problem.running.rows(*_running_arguments(problem, state, knot, inputs, qdd, wrenches))
    entries.write(problem.running.write_model(rows, let(sp.sqrt(knot[0])), of_outputs, J, gradient))
    factors = (
        [*rows[r].direct.values(), *rows[r].through.values()] for r in problem.running.dense_rows
    )
    squares.write(dot(x, x) for x in factors)


@Routine
def optimize_final(
    problem: Problem,
    state: State,
    knot: FinalKnot,
    cost: NumberOut,
    status: NumberOut,
    H: Quadratic,
) -> None:
    """The final cost, and its Gauss-Newton model. Each lane has a status of its own."""
    settings = problem.settings_at(state, knot)
    J = scratch("J", len(problem.final.dense_rows), problem.width)
    entries, gradient = scratch("entries", len(problem.final.entries)), scratch("g", problem.width)
    with iterate(1, Status.OK, status=status):
        final_model(
            problem, len(J), len(entries), state, knot, cost, J, gradient, entries, using=settings
        )
    note("H = JᵀJ, and then the gradient.")
    H.flat.clear()
    for (i, j), entry in zip(problem.final.entries, entries, strict=True):
        H[i][j] = entry
    if len(J):
        add_product(problem, problem.state_count, len(J), True, J, J, H)
    H[len(H) - 1].copy_from(gradient)


@Routine
def final_model(
    problem: Problem,
    dense: int,
    sparse: int,
    state: State,
    knot: FinalKnot,
    cost: NumberOut,
    J: Annotated[Array, Out("dense", "width")],
    gradient: Annotated[Array, Out("width")],
    entries: Annotated[Array, Out("sparse")],
) -> None:
    """½ rᵀr, the dense rows of J, Jᵀr, and the entries of JᵀJ for the other rows."""
    rows = problem.final.rows(_of_state(problem, state, knot), knot[CLOCK:])
    r = [row.value for row in rows]
    cost[0] = let(dot(r, r)) / 2
    entries.write(problem.final.write_model(rows, 1, None, J, gradient))


def _of_state(problem: Problem, state: Array, knot: Array) -> Arguments:
    q, qd, aux = problem.split_state(state)
    return {"q": q, "qd": qd, "aux": aux, "time": knot[1:2]}


def _running_arguments(
    problem: Problem,
    state: Array,
    knot: Array,
    inputs: Array,
    qdd: Array | list[Scalar],
    wrenches: Array,
) -> tuple[Arguments, Array]:
    """Those that the solver feeds, and the cost's own."""
    of_step = {"qdd": qdd, "wrenches": wrenches, "active": problem.active(knot)}
    driven = {problem.driven: [let(0)] * problem.idle + [*inputs]}
    return {**_of_state(problem, state, knot), **of_step, **driven}, knot[
        CLOCK + problem.contact_count :
    ]
