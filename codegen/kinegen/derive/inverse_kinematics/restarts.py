"""All attempts of inverse kinematics in one kernel, one after another, for exports."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Annotated

from kinegen.derive.inverse_kinematics.levenberg_marquardt import (
    Goals,
    Options,
    copy_where,
    ik_iteration,
)
from kinegen.derive.inverse_kinematics.ranges import no_bounds
from kinegen.derive.tree.signatures import CallerTargets, Positions, PositionsOut, Rates
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array, scratch, stored, zeros
from kinegen.program.iteration import iterate, until
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, note
from kinegen.program.routine import Out, Routine
from kinegen_runtime.package.abi import Status
from kinegen_runtime.package.inverse_kinematics import LAST, Option, Progress

#: The limit of both loops. They end by the options, which are real numbers and so no loop's limit.
_ENDLESS = 2**31 - 1


@Routine
def solve_ik(
    tree: Tree,
    axis_count: int,
    state_size: int,
    q0: Positions,
    posture: Positions,
    free: Rates,
    targets: CallerTargets,
    goals: Goals,
    options: Options,
    q: PositionsOut,
    progress: Annotated[Array, Out(len(Progress))],
) -> None:
    """The first attempt that is solved, or else the best one, continued with more patience."""
    inputs = q0, posture, free, targets, goals, zeros("alignment", axis_count or 1), options
    iteration = partial(ik_iteration, tree, axis_count, state_size, *inputs, no_bounds(tree))
    run_attempts(iteration, state_size, q0, options, q, progress)


def run_attempts(
    iteration: Callable[..., None],
    state_size: int,
    q0: Array,
    options: Array,
    q: Array,
    progress: Array,
) -> None:
    """`iteration` takes the attempt's number, and its point, progress and state."""
    restarts, count = options[Option.RESTARTS], stored("count", [0])
    point, own = scratch("point", len(q)), zeros("own_progress", len(progress))
    state, solved, cost = zeros("state", state_size), Progress.SOLVED, Progress.COST
    q.copy_from(q0)
    progress.clear()
    with iterate(_ENDLESS, Status.OK):
        is_first, is_last = let(count[0] <= 0), let(count[0] > restarts)
        attempt = stored("attempt", [Select(is_last, LAST, count[0])])
        point.copy_from(q0)
        copy_where(is_last, q, point)
        own[Progress.ITERATIONS] = 0
        with iterate(_ENDLESS, Status.OK):
            iteration(attempt, point, own, state)
            until(own.booleans[Progress.DONE])
        note("Keep its result if that is the best so far.")
        is_best = let(is_first | is_last | own.booleans[solved] | (own[cost] < progress[cost]))
        copy_where(is_best, point, q)
        copy_where(is_best, own, progress)
        count.add_at(0, 1)
        until(own.booleans[solved] | is_last | (restarts <= 0))
