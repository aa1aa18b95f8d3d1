"""Inverse kinematics that keeps a clearance c between shapes.

Each pair whose distance d is below c + s adds the row c + s - d to the least-squares problem. The
iteration converges to that boundary from outside, and with the small slack s it ends within c.
"""

from __future__ import annotations

from functools import partial
from typing import Annotated

from kinegen.derive.distances.proximity import Proximity
from kinegen.derive.distances.queries import add_gradient, add_shape_gradient, pairs_within
from kinegen.derive.distances.spheres import Cloud
from kinegen.derive.inverse_kinematics.goals import Errors, chain_length
from kinegen.derive.inverse_kinematics.levenberg_marquardt import Bounds, Goals, Iteration, Options
from kinegen.derive.inverse_kinematics.ranges import no_bounds
from kinegen.derive.inverse_kinematics.restarts import run_attempts
from kinegen.derive.tree.signatures import (
    CallerSpheres,
    CallerTargets,
    Positions,
    PositionsOut,
    Rates,
)
from kinegen.derive.tree.world import World
from kinegen.program.arrays import Array, SphereTree, stored, zeros
from kinegen.program.operands import Condition, Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, loop, note, round_off
from kinegen.program.routine import In, Out, Routine
from kinegen_runtime.package.inverse_kinematics import Progress

#: The slack is this fraction of the robot's size, and this many round-offs of that. A solution
#: keeps half of it, which is more than two searches for one distance differ by.
_SLACK, _SLACK_ROUND_OFFS = 1e-6, 8
#: Unless an attempt is final, it passes through obstacles until its weighted error is below this
#: fraction of the robot's size. That spares their distances, and the local minima among them.
_CLOSE = 0.05

Clearance = Annotated[Array, In(1)]
ProgressOut = Annotated[Array, Out(len(Progress))]


@Routine
def clear_ik_iteration(
    space: Proximity,
    axis_count: int,
    state_size: int,
    q0: Positions,
    posture: Positions,
    free: Rates,
    targets: CallerTargets,
    goals: Goals,
    alignment: Annotated[Array, In("axis_count")],
    options: Options,
    bounds: Bounds,
    clearance: Clearance,
    spheres: CallerSpheres,
    attempt: Annotated[Array, In(1)],
    q: PositionsOut,
    progress: ProgressOut,
    state: Annotated[Array, Out("state_size")],
) -> None:
    """As ik_iteration, towards a q at which the shapes also keep a clearance."""
    iteration = _ClearIteration(
        space.tree, q0, free, options, bounds, attempt[0], q, progress, state
    )
    iteration.clearance, iteration.spheres = clearance[0], spheres
    iteration.run(posture, targets, goals, alignment)


@Routine
def solve_clear_ik(
    space: Proximity,
    axis_count: int,
    state_size: int,
    q0: Positions,
    posture: Positions,
    free: Rates,
    targets: CallerTargets,
    goals: Goals,
    options: Options,
    clearance: Clearance,
    spheres: CallerSpheres,
    q: PositionsOut,
    progress: ProgressOut,
) -> None:
    """As solve_ik, for a q at which the shapes also keep a clearance."""
    inputs = q0, posture, free, targets, goals, zeros("alignment", axis_count or 1), options
    fixed, bounds = (space, axis_count, state_size), no_bounds(space.tree)
    iteration = partial(clear_ik_iteration, *fixed, *inputs, bounds, clearance, spheres)
    run_attempts(iteration, state_size, q0, options, q, progress)


class _ClearIteration(Iteration):
    has_obstacles = True
    clearance: Scalar
    spheres: SphereTree

    def with_obstacles(self, world: World, errors: Errors) -> Errors:
        note("A row for each pair of shapes that is too near, and each shape with such a sphere.")
        space, row = Proximity.of(self.tree), zeros("obstacle_row", 1, self.tree.nv)
        size = chain_length(self.tree) + max(x.reach + x.radius for x in space.dimensions)
        slack = let(size * (_SLACK + _SLACK_ROUND_OFFS * round_off()))
        shapes, aim = space.place(world.poses), let(self.clearance + slack)
        cost, deepest = stored("obstacle_cost", [0]), stored("deepest", [0])
        is_close = errors.is_met | (errors.cost < (_CLOSE * size) ** 2)
        counts = let(~self.is_probe & (self.is_final | is_close))

        def add_row(distance: Scalar, is_near: Condition) -> None:
            error = let(Select(is_near, aim - distance, 0))
            with loop(0, self.tree.nv) as k:
                row[0][k] = row[0][k] * self.units[k]
            self.equations.add_rows(row, stored("obstacle_error", [error]))
            row.flat.clear()
            cost.add_at(0, error**2)
            deepest[0] = Select(error > deepest[0], error, deepest[0])

        for pair, found, is_near in pairs_within(space, shapes, aim, counts) if space.pairs else ():
            add_gradient(space, world.axes, pair, found, row[0])
            add_row(found.distance, is_near)
        cloud = Cloud(space, world, shapes, self.spheres)
        for moving, _, found, is_near in cloud.within(aim, where=counts):
            add_shape_gradient(space, world.axes, moving.shape, found, row[0], -1)
            add_row(found.distance, is_near)
        is_met = let(errors.is_met & (deepest[0] <= slack / 2))
        return Errors(let(errors.cost + cost[0]), let(errors.squares + cost[0]), is_met)
