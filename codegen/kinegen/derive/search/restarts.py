"""A whole search as one kernel, for exports: its attempts, one after another."""

from __future__ import annotations

from typing import Annotated

from kinegen.derive.search.attempt import Goals, Options, search_pass
from kinegen.derive.search.flags import choose, copy_where, either, is_positive
from kinegen.derive.tree.signatures import CallerTargets, Positions, PositionsOut, Rates
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array, scratch, stored, zeros
from kinegen.program.iteration import iterate, until
from kinegen.program.recorder import note
from kinegen.program.routine import Out, Routine
from kinegen_runtime.package.abi import Status
from kinegen_runtime.package.search import LAST, Option, Progress

#: The options set the limits, which are real numbers and so cannot end a loop of their own.
_ENDLESS = 2**31 - 1


@Routine
def solve_ik(
    tree: Tree,
    sense_count: int,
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
    restarts, count = options[int(Option.RESTARTS)], stored("count", [0])
    point, own = scratch("point", len(q)), zeros("own_progress", len(progress))
    inputs = q0, posture, free, targets, goals, zeros("senses", sense_count or 1), options
    state, solved, cost = zeros("state", state_size), int(Progress.SOLVED), int(Progress.COST)
    q.copy_from(q0)
    progress.clear()
    with iterate(_ENDLESS, Status.OK):
        is_first, is_last = choose(count[0], 0, 1), is_positive(count[0] - restarts)
        attempt = stored("attempt", [choose(is_last, LAST, count[0])])
        point.copy_from(q0)
        copy_where(is_last, q, point)
        own[int(Progress.PASSES)] = 0
        with iterate(_ENDLESS, Status.OK):
            search_pass(tree, sense_count, state_size, *inputs, attempt, point, own, state)
            until(own[int(Progress.DONE)])
        note("Keep its result if that is the best so far.")
        is_best = either(is_first, is_last, own[solved], is_positive(progress[cost] - own[cost]))
        copy_where(is_best, point, q)
        copy_where(is_best, own, progress)
        count.add_at(0, 1)
        until(own[solved] + choose(restarts, is_last, 1))
