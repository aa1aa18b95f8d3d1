"""The kernels that run on lanes: a step of a rollout, a knot's linearization, and the final cost."""

from __future__ import annotations

from typing import Annotated

import sympy as sp

from kinegen.derive.algebra.vectors import dot
from kinegen.derive.optimal_control.problem import (
    FinalKnot,
    Inputs,
    InputsOut,
    Knot,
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
from kinegen.program.arrays import Array, scratch, stored
from kinegen.program.iteration import iterate
from kinegen.program.operands import Scalar
from kinegen.program.recorder import let, loop, note, require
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
    length: Annotated[Array, In(1)],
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
    δx is the state's difference from the planned one. Each lane has a status of its own.
    """
    tree, nq = problem.tree, problem.tree.sizes["nq"]
    manifold.difference(tree, planned[:nq], state[:nq], moved := scratch("moved", tree.nv))
    away = [*moved, *(let(x - y) for x, y in zip(state[nq:], planned[nq:], strict=True))]
    with loop(0, len(inputs)) as i:
        wanted = inputs[i] + length[0] * change[i] + dot(gains[i], away)
        applied[i] = clipped(wanted, lower[i], upper[i])

    settings = problem.settings_at(state, knot)
    with iterate(1, Status.OK, status=status):
        transition(problem, state, knot, applied, loads, next_state, wrenches, using=settings)
        end = list(next_state)
        require(let(dot(end, end)) < DIVERGED**2, Status.OVERFLOW)
        running_cost(problem, state, knot, applied, next_state, wrenches, cost, using=settings)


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
    _, J, gradient, entries = problem.split_model(model)
    rows = problem.running.rows(*_running_arguments(problem, state, knot, inputs, qdd, wrenches))
    entries.write(problem.running.write_model(rows, let(sp.sqrt(knot[0])), of_outputs, J, gradient))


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
