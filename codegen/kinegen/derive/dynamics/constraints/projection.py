"""Takes a drifted state back on to its constraints, by the least change in the norm of M."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Annotated

import sympy as sp

from kinegen.derive.dynamics.constraints import rank
from kinegen.derive.dynamics.constraints.equations import Equations
from kinegen.derive.dynamics.constraints.sensitivity import Sensitivity
from kinegen.derive.dynamics.constraints.solver import Level, Solver
from kinegen.derive.dynamics.split_mass import MassMatrix, multiply_by_mass
from kinegen.derive.tree import manifold
from kinegen.derive.tree.signatures import Positions, PositionsOut, Rates, RatesOut
from kinegen.derive.tree.tree import Tree
from kinegen.model.items.constraints import ConnectorCoordinate
from kinegen.program.adjoint import Adjoints
from kinegen.program.arrays import Array, each, scratch, stored, zeros
from kinegen.program.implicit import Root, copy, implicit
from kinegen.program.iteration import iterate, until
from kinegen.program.operands import Condition, Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, loop, note, require, round_off, unless
from kinegen.program.routine import In, Routine
from kinegen_runtime.package.abi import Status

NEWTON_STEPS = 12
#: Newton's method ends with a scaled step shorter than a constant plus, for float32, a number of
#: round-offs. The residual that it leaves is of the order of its square.
_LAST_STEP, _LAST_STEP_ROUND_OFFS = 5e-10, 250


def last_step() -> Scalar:
    return let(_LAST_STEP + _LAST_STEP_ROUND_OFFS * round_off())


@Routine
def project_state(
    tree: Tree, q: Positions, qd: Rates, q_out: PositionsOut, qd_out: RatesOut
) -> None:
    """The nearby state that satisfies the constraints: Newton's method for q, one solve for qd."""
    project(tree, "iteration", q, qd, q_out, qd_out)


@project_state.adjoint
def _(tree: Tree, bar: Adjoints, *arguments: Array) -> None:
    """Each step is least for the G where it starts, so the gradient goes back through them all."""
    bar.through(project.call(tree, "loop", *arguments))


@Routine
def project(
    tree: Tree, form: str, q: Positions, qd: Rates, q_out: PositionsOut, qd_out: RatesOut
) -> None:
    """Newton's method, as an iteration or as a plain loop, which reverse mode can run backwards."""
    M = MassMatrix.at(tree, q).varying
    change, moved, step = scratch("change", tree.nv), scratch("moved", len(q)), stored("step", [1])
    q_out.copy_from(q)
    note("The last step starts from a tiny residual, which makes its derivative right too.")
    for is_done in _passes(form, step):
        least_change(tree, "position", len(M), q, M, q_out, qd, change)
        manifold.integrate(tree, q_out, change, moved)
        for i in each(len(q)):
            q_out[i] = Select(is_done, q_out[i], moved[i])
        step[0] = Select(is_done, step[0], rank.scaled_length(tree, change))
    _require_small(tree, step[0])
    least_change(tree, "velocity", len(M), q, M, q_out, qd, change)
    for k in each(tree.nv):
        qd_out[k] = qd[k] + change[k]


def _passes(form: str, step: Array) -> Iterator[Condition]:
    """Until the step is short. Gives the lanes that have finished, and must stay as they are."""
    if form == "loop":
        with loop(0, NEWTON_STEPS), unless(is_done := let(step[0] < last_step())):
            yield is_done
    else:
        with iterate(NEWTON_STEPS, Status.OK, exact_derivatives=1):
            yield sp.false
            until(step[0] < last_step())


@Routine
def least_change(
    tree: Tree,
    level: Level,
    size: int,
    start: Positions,
    M: Annotated[Array, In("size", "size")],
    q: Positions,
    qd: Rates,
    x: RatesOut,
) -> None:
    """The x of least M-norm that cancels the residual in q or qd. M is taken at the start."""
    solver = Solver(tree, q, qd, level=level, follows_branches=True, M=MassMatrix(tree, start, M))
    residual = solver.equations.residual
    if level == "position":
        for row, jump in _jumps(tree):
            bound = let(let(jump / 2) ** 2)
            require((bound <= 0) | (residual[row] ** 2 < bound), Status.NOT_ASSEMBLED)
    else:
        note("Redundant equations must agree, up to the model's rounding.")
        _require_small(tree, rank.scaled_error(tree, residual))
    x.clear()
    solver.solve(x, solver.b, finds_multipliers=False)


@implicit(least_change)
def _(
    tree: Tree, level: Level, size: int, start: Array, M: Array, q: Array, qd: Array, out: Array
) -> Root:
    solver = Solver(tree, q, qd, level=level, M=MassMatrix(tree, start, M))
    x, momentum = zeros("change", tree.nv), scratch("momentum", tree.nv)
    calls = [multiply_by_mass.call(tree, size, M, x, momentum)]
    return Sensitivity(solver, x).root(momentum, calls, copy.call(tree, tree.nv, x, out))


def _require_small(tree: Tree, error: Scalar) -> None:
    require(error < rank.negligible_singular_value(tree) + last_step(), Status.NOT_ASSEMBLED)


@Routine
def require_assembled(tree: Tree, q: Positions, qd: Rates) -> None:
    """Refuse a start from which taking out the drift would move the mechanism visibly."""
    equations = Equations(tree)
    equations.evaluate(q, qd)
    error = rank.scaled_error(tree, equations.residual)
    require(error < tree.redundancy.farthest_start, Status.OFF_CONSTRAINTS)


def _jumps(tree: Tree) -> Iterator[tuple[int, Scalar]]:
    """The equations that jump when an angle wraps, and by how much.

    Newton's method would take that for drift, and spin the mechanism to another state.
    """
    row, markers = 0, tree.assembly.markers
    for item, count in zip(tree.constraints, tree.constraint_rows.values(), strict=True):
        if isinstance(item, ConnectorCoordinate) and not item.velocity_level:
            for end, factor in zip(item.ends, (1, tree.value(item.factor1)), strict=True):
                if factor != 0 and markers[end].wraps:
                    yield row, 2 * math.pi * factor
        row += count
