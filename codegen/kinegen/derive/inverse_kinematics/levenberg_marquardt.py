"""One iteration of the Levenberg-Marquardt method, with joint limits and a posture.

It minimises the cost |e|², where e stacks the goals' weighted errors and the constraints'
residuals. A step solves (JᵀJ + λ I) x = Jᵀe with λ = damping · |e|², which converges quadratically
even where J loses rank (Yamashita and Fukushima). Joints on a limit are held as an active set, and
`inequalities.py` adds the limits of ball joints and tendons.

With a posture, a solution is followed by projected gradient descent: a step towards the posture in
the null space of J, then iterations that meet the goals again.

An attempt's whole state is in its arrays, so a host can give a lane a new attempt whenever it is
done. The runtime's `package/inverse_kinematics.py` describes that protocol.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, fields
from typing import Annotated

import sympy as sp

from kinegen.derive.inverse_kinematics import constraints
from kinegen.derive.inverse_kinematics.goals import Errors, add_goals, largest_weight
from kinegen.derive.inverse_kinematics.inequalities import Inequalities
from kinegen.derive.inverse_kinematics.normal_equations import NormalEquations
from kinegen.derive.inverse_kinematics.ranges import HUGE, Ranges
from kinegen.derive.tree import manifold
from kinegen.derive.tree.signatures import CallerTargets, Positions, PositionsOut, Rates
from kinegen.derive.tree.tree import Tree
from kinegen.derive.tree.world import World
from kinegen.program.arrays import Array, Targets, scratch, stored
from kinegen.program.iteration import iterate, until
from kinegen.program.operands import Condition, Index, Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, loop, note, round_off, unless
from kinegen.program.reductions import clipped, total
from kinegen.program.routine import Declaration, In, Out, Routine
from kinegen_runtime.package.abi import Status
from kinegen_runtime.package.inverse_kinematics import Goal, Option, Progress

#: The damping starts at this multiple of the option. A step that lowers the cost multiplies it by
#: _FALL, and any other by _RISE.
_FIRST_DAMPING, _FALL, _RISE, _LEAST_DAMPING = 10, 0.3, 3, 1e-3
#: λ is at least this many round-offs of the trace of JᵀJ.
_LEAST_LAMBDA = 0.5
#: Factor on the step limit in a restart, which is far from q0 anyway and then stalls less often.
_RESTART_STEP_FACTOR = 6
#: Factor on the step limit after a clipped step that lowered the cost, if restarts may follow.
_FAR_STEP_FACTOR = 3
#: After this many stalled iterations, a restart moves each angle that is held by a limit to its
#: other limit: the solution is often just across the gap between the two.
_JUMP_ITERATION = 2
#: Factor by which backtracking shortens a step that raised the cost.
_BACKTRACK = 0.4
#: Pairs (n, ratio): an attempt has stalled after n iterations that do not take the cost below ratio
#: times its earlier value. They are for the final attempt, the first of several, and a restart.
_FINAL, _FIRST, _RESTART = (12, 1 - 1e-9), (5, 0.8), (8, 0.8)
#: At a singular position, such as a straight arm, Jᵀe vanishes. The first attempt leaves it by a
#: perturbation of this scaled size, which is multiplied by the second number each time.
_PERTURBATION, _PERTURBATION_GROWTH = 0.01, -3
#: The weights of goals that cannot be met are multiplied by this and then by 0, to close the loops.
_GOAL_RELAXATION = 0.03
#: The scaled residual to which inverse kinematics holds constraints. Assembly goes to round-off.
_CONSTRAINT_TOLERANCE = 1e-10
#: The scaled length of the null-space step at which the descent to the posture has converged.
_POSTURE_TOLERANCE = 1e-7
#: How often a step is solved for at most, each time with more joints in the active set.
_ACTIVE_SET_ROUNDS = 4
#: With `Inequalities` there is one more for each, up to this many.
_FURTHER_ROUNDS = 8
#: The largest multiple of the projected gradient that a null-space step may be.
_LARGEST_ALPHA = 30

Goals = Annotated[Array, Declaration(shape=(int(Goal.SIZE),), is_per_target=True)]
Options = Annotated[Array, In(len(Option))]
Bounds = Annotated[Array, In(2, "nv")]


@dataclass
class _Descent:
    """The numbers that start anew with each descent from the best point."""

    damping: Scalar
    #: The cost at the point where the step starts, and the last one that counted as progress.
    base_cost: Scalar = HUGE
    progress_cost: Scalar = HUGE
    stalled_count: Scalar = 0


@dataclass
class _Attempt:
    """The numbers that last for a whole attempt. The first three are 1 or 0."""

    #: Whether the point is a random one, evaluated only to find which joints move the goals.
    is_probe: Scalar
    starts_descent: Scalar = 1
    was_clipped: Scalar = 0
    perturbation_count: Scalar = 0
    perturbation: Scalar = 0
    #: The factor on the goals' weights, and how often it has been lowered.
    weight_scale: Scalar = 1
    relaxation_count: Scalar = 0
    #: The squared distance from the best point to the posture.
    distance: Scalar = HUGE
    #: The last null-space step, as a multiple of the projected gradient.
    alpha: Scalar = 1


def sizes(tree: Tree) -> tuple[int, int]:
    """The fixed parameters of `ik_iteration`."""
    scalars = len(fields(_Descent)) + len(fields(_Attempt))
    return len(constraints.parallel_axes(tree)), scalars + tree.sizes["nq"] + 4 * tree.nv


@Routine
def ik_iteration(
    tree: Tree,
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
    attempt: Annotated[Array, In(1)],
    q: PositionsOut,
    progress: Annotated[Array, Out(len(Progress))],
    state: Annotated[Array, Out("state_size")],
) -> None:
    """One Levenberg-Marquardt iteration towards a q that meets some goals and the constraints."""
    iteration = Iteration(tree, q0, free, options, bounds, attempt[0], q, progress, state)
    iteration.run(posture, targets, goals, alignment)


def copy_where(condition: Condition, source: Array, destination: Array) -> None:
    with loop(0, len(source)) as i:
        destination[i] = Select(condition, source[i], destination[i])


def _write_where(condition: Condition, record: _Descent | _Attempt, array: Array) -> None:
    pairs = zip(vars(record).values(), array, strict=True)
    array.write(Select(condition, new, old) for new, old in pairs)


def _noise(trace: Scalar) -> Scalar:
    """The diagonal entry of JᵀJ that a column of mere round-off gives."""
    return let(100 * round_off() ** 2 * trace)


class Iteration:
    """The stages of an iteration, in order. Each leaves what it found as attributes."""

    #: Whether `with_obstacles` adds rows, which like a constraint's may couple any coordinates.
    has_obstacles = False

    def __init__(
        self,
        tree: Tree,
        q0: Array,
        free: Array,
        options: Array,
        bounds: Array,
        number: Scalar,
        best: Array,
        progress: Array,
        state: Array,
    ) -> None:
        self.tree, self.ranges, nq = tree, Ranges(tree, bounds), len(q0)
        self.q0, self.free, self.number, self.best = q0, free, number, best
        self.option, self.progress = {option: options[option] for option in Option}, progress
        #: The point where the step starts.
        self.base, vectors = state[:nq], state[nq:][: 4 * tree.nv].reshaped(4, tree.nv)
        #: By coordinate: the step; the last null-space step; whether that ended on a limit; and
        #: whether the way to the posture leads through a limit, to the same angle a turn back.
        self.step, self.null_step, self.saturated, self.wraps = vectors
        self.scalars = state[nq + 4 * tree.nv :]
        self.has_dense_rows = self.has_obstacles or bool(tree.constraint_rows)
        self.assembles = let(self.option[Option.ASSEMBLES] > 0)
        self.is_restart, is_last = let(number > 0), let(number < 0)
        self.is_first = let(~self.is_restart & ~is_last)
        #: No attempt follows a final one, so it backtracks and gives up late.
        self.is_final = let(is_last | (self.option[Option.RESTARTS] <= 0))
        self.is_new = let(self.progress[Progress.ITERATIONS] <= 0)

    def run(self, posture: Array, targets: Targets, goals: Array, alignment: Array) -> None:
        self.start_descent(targets, goals)
        self.take_step()
        self.linearize(targets, goals, alignment)
        self.keep_best(posture)
        self.choose_step()
        self.check_termination()

    def start_descent(self, targets: Targets, goals: Array) -> None:
        note("Start from the best point: for a new attempt, a perturbation or a null-space step.")
        is_new, ranges, split = self.is_new, self.ranges, len(fields(_Descent))
        descent, attempt = self.scalars[:split], self.scalars[split:]
        starts = let(is_new | (_Attempt(*attempt).starts_descent > 0))
        with unless(~starts):
            scale = 1 / largest_weight(targets, goals)
            new = _Attempt(is_probe=Select(self.is_restart, 1, 0), weight_scale=scale)
            _write_where(is_new, new, attempt)
            damping = _FIRST_DAMPING * self.option[Option.DAMPING] / _FALL
            _write_where(starts, _Descent(damping), descent)
            self._set(Progress.SOLVED, 0, where=is_new)
            self._set(Progress.COST, HUGE, where=is_new)
            copy_where(starts, self.best, self.base)
            own = _Attempt(*attempt)
            with loop(0, self.tree.nv) as k:
                for array in self.null_step, self.saturated, self.wraps:
                    array[k] = Select(is_new, 0, array[k])
                fraction = ranges.fraction(k, clipped(self.number, 1, math.inf))
                drawn = ranges.restart_step(k, self.q0, fraction)
                random = Select(self.is_restart, drawn, own.perturbation * (2 * fraction - 1))
                step = Select(own.is_probe > 0, random, self.null_step[k])
                self.step[k] = Select(starts, step, self.step[k])
        self.descent, self.attempt = _Descent(*descent), _Attempt(*attempt)
        self.is_probe = let(self.attempt.is_probe > 0)
        self.was_solved = let(self.progress[Progress.SOLVED] > 0)
        self.is_exploring = let(self.is_restart & ~self.was_solved)

    def take_step(self) -> None:
        note("Take the step, within the limits. A restart may go round to an angle's other limit.")
        tree, ranges = self.tree, self.ranges
        #: A scaled step times this is a step. It is zero for what may not move.
        self.units, motion = scratch("units", tree.nv), scratch("motion", tree.nv)
        self.q = q = scratch("trial", len(self.base))
        with loop(0, tree.nv) as k:
            unit = self.free[k] * ranges[k].scale
            unit *= 1 - ranges[k].is_frozen if tree.flexible else 1
            self.units[k], motion[k] = unit, let(unit) * self.step[k]
        manifold.integrate(tree, self.base, motion, q)
        unlimited = scratch("unlimited", tree.nv)
        with loop(0, tree.nv) as k:
            unlimited[k] = x = q[ranges.position[k]]
            limited = ranges.clamped(k, Select(self.is_exploring, ranges.wrapped(k, x), x))
            q[ranges.position[k]] = Select(self.free.booleans[k] & ~self.assembles, limited, x)
        note("Of the angles that differ by whole turns, take the nearest to q0.")
        with loop(0, ranges.winding.values.size) as n:
            k = ranges.winding[n]
            x = q[ranges.position[k]]
            angle = let(Select(self.is_exploring | self.wraps.booleans[k], unlimited[k], x))
            nearest = ranges.nearest_turn(k, angle, self.q0)
            q[ranges.position[k]] = Select(self.free.booleans[k] & ~self.assembles, nearest, x)
        with unless(~self.was_solved), loop(0, tree.nv) as k:
            is_cut = ranges.is_pushed_out(k, q, unlimited[k] - q[ranges.position[k]])
            self.saturated.add_at(k, Select(self.was_solved & is_cut, 1, 0))
        self.inequalities = Inequalities(tree, ranges, self.units, ~self.assembles)
        self.excess = self.inequalities.project(q)

    def linearize(self, targets: Targets, goals: Array, alignment: Array) -> None:
        tree, option, scale = self.tree, self.option, self.attempt.weight_scale
        world = World(tree, self.q)
        unknowns = self.ranges.movable, self.inequalities.coupled
        equations = NormalEquations(tree, *unknowns, has_dense_rows=self.has_dense_rows)
        tolerances = option[Option.ROTATION_TOLERANCE], option[Option.TRANSLATION_TOLERANCE]
        errors = add_goals(world, targets, goals, scale, tolerances, self.units, equations)
        if self.ranges.in_tendons:  # A point outside a tendon's range is worse than any inside.
            cost = let(errors.cost + self.excess / round_off())
            errors = Errors(cost, errors.squares, let(errors.is_met & (self.excess <= 0)))
        self.errors, self.equations, self.violation = errors, equations, 0
        with unless(~self.is_probe):
            note("Of a random step, keep only the coordinates that move the goals.")
            noise = _noise(equations.trace())
            with loop(0, tree.nv) as k:
                is_kept = ~self.is_probe | (equations.diagonal[k] > noise)
                self.step[k] = Select(is_kept, self.step[k], 0)
        if tree.constraint_rows:
            pairs = zip(alignment, constraints.intended_alignment(tree, self.q0), strict=True)
            alignment = stored("alignment", (Select(self.assembles, *pair) for pair in pairs))
            cost, squares, self.violation = constraints.add_constraints(
                world, self.q, alignment, self.units, equations
            )
            tolerance = _CONSTRAINT_TOLERANCE + 8 * round_off()
            closed = Select(self.assembles, 2 * round_off(), tolerance)
            is_met = let(errors.is_met & (self.violation < let(closed)))
            self.errors = Errors(let(errors.cost + cost), let(errors.squares + squares), is_met)
        self.errors = self.with_obstacles(world, self.errors)

    def with_obstacles(self, world: World, errors: Errors) -> Errors:
        """`clearance.py` adds its rows here."""
        return errors

    def keep_best(self, posture: Array) -> None:
        note("Keep the best point. Among solutions, that is the nearest to the posture.")
        tree, attempt, errors = self.tree, self.attempt, self.errors
        self.is_solution = let(errors.is_met & ~self.is_probe)
        self.to_posture, distance = scratch("to_posture", tree.nv), stored("distance", [0])
        has_posture, wraps = let(self.option[Option.HAS_POSTURE] > 0), scratch("wraps", tree.nv)
        with unless(~(has_posture & self.is_solution)):
            manifold.difference(tree, self.q, posture, self.to_posture)
            with loop(0, tree.nv) as k:
                i = self.ranges.position[k]
                turns, wraps.booleans[k] = self.ranges.shortest_way(k, self.q[i], posture[i])
                way = let(self.to_posture[k] - turns) / self.ranges[k].scale
                self.to_posture[k] = way = let(Select(self.units[k] > 0, way, 0))
                distance.add_at(0, way**2)
        self.posture_tolerance = let(_POSTURE_TOLERANCE + 30 * round_off())
        slack = self.posture_tolerance * let(1 + attempt.distance)
        is_nearer = distance[0] < let(attempt.distance + slack)
        self.is_best_solution = let(self.is_solution & (is_nearer | ~has_posture))
        self.takes_null_step = let(self.is_best_solution & has_posture)
        attempt.distance = let(Select(self.takes_null_step, distance[0], attempt.distance))
        with unless(~self.takes_null_step):
            copy_where(self.takes_null_step, wraps, self.wraps)

        is_lower = self.is_new | (errors.cost < self.progress[Progress.COST])
        is_best = let(self.is_best_solution | is_lower & ~self.is_probe & ~self.was_solved)
        copy_where(is_best, self.q, self.best)
        self._set(Progress.COST, errors.cost, where=is_best)
        self._set(Progress.RESIDUAL, sp.sqrt(errors.squares), where=is_best)
        self._set(Progress.VIOLATION, self.violation, where=is_best)

    def choose_step(self) -> None:
        tree, descent, attempt, cost = self.tree, self.descent, self.attempt, self.errors.cost
        note("A final attempt backtracks from a step that raised the cost. The others go on.")
        is_lower = let(cost < descent.base_cost)
        accepts = let(~self.is_probe & (is_lower | ~self.is_final))
        change = Select(is_lower, _FALL, _RISE)
        damping = clipped(descent.damping * change, _LEAST_DAMPING, math.inf)
        descent.damping = let(Select(self.is_probe, descent.damping, damping))
        descent.base_cost = let(Select(accepts, cost, descent.base_cost))
        copy_where(accepts, self.q, self.base)

        x, alpha = self._direction(), stored("alpha", [1])
        length = let(sp.sqrt(total(tree.nv, lambda k: x[k] ** 2)))
        with unless(~self.takes_null_step):
            alpha[0] = Select(self.takes_null_step, self._barzilai_borwein(x), 1)
        self.is_far = let((attempt.was_clipped > 0) & is_lower)
        hurries = self.is_far & ~self.is_final & ~self.was_solved & ~self.is_solution
        explores = let(self.is_exploring & ~self.is_solution)
        factor = Select(explores, _RESTART_STEP_FACTOR, Select(hurries, _FAR_STEP_FACTOR, 1))
        limit = let(self.option[Option.MAX_STEP_NORM] * factor)
        is_clipped = let(alpha[0] * length > limit)
        multiple = let(Select(is_clipped, limit / length, alpha[0]))
        attempt.was_clipped, self.length = Select(is_clipped, 1, 0), let(multiple * length)
        attempt.alpha = let(Select(self.takes_null_step, multiple, attempt.alpha))
        jumps = let(explores & sp.Eq(descent.stalled_count, _JUMP_ITERATION))
        backtrack = let(Select(self.is_probe, 1, _BACKTRACK))
        with loop(0, tree.nv) as k:
            own = self.ranges[k]
            across = Select(self.equations.g[k] > 0, own.lower - own.upper, own.upper - own.lower)
            is_across = jumps & self.active.booleans[k] & (own.period > 0)
            step = let(Select(is_across, across / own.scale, multiple * x[k]))
            self.step[k] = Select(accepts, step, backtrack * self.step[k])
            self.null_step[k] = Select(self.takes_null_step, step, self.null_step[k])

    def _direction(self) -> Array:
        """(JᵀJ + λ I)⁻¹ Jᵀe, or for a null-space step λ (JᵀJ + λ I)⁻¹ d.

        As λ → 0, the second projects the way d to the posture on to the null space of J.
        """
        tree, equations, is_null = self.tree, self.equations, self.takes_null_step
        trace, cost = equations.trace(), self.errors.cost
        damped = Select(is_null, 0, self.descent.damping * Select(cost < trace, cost, trace))
        lam = let(damped + _LEAST_LAMBDA * round_off() * trace + 1 / HUGE)
        x, self.active = scratch("direction", tree.nv), scratch("active", tree.nv)

        def right_side(k: Index) -> Scalar:
            return Select(is_null, lam * self.to_posture[k], equations.g[k])

        rows = self.inequalities.linearized(self.q, right_side, is_null)

        def is_pushed_out(k: Index, push: Scalar) -> Condition:
            is_bounded = ~self.assembles & ~self.wraps.booleans[k]
            return let(is_bounded & self.ranges.is_pushed_out(k, self.q, push))

        def is_held(k: Index) -> Condition:
            moves_nothing = ~is_null & ~let(equations.diagonal[k] > _noise(trace))
            moves_nothing &= ~rows.acts_on(k)
            return moves_nothing | (self.active[k] + self.saturated[k] > 0)

        note("A joint on its limit stays there while the gradient leads out (Bertsekas).")
        active_count = stored("active_count", [0])
        with loop(0, tree.nv) as k:
            self.saturated[k] = Select(is_null, 0, self.saturated[k])
            self.active[k] = one = let(Select(~is_null & is_pushed_out(k, equations.g[k]), 1, 0))
            active_count.add_at(0, one)
        self.is_on_limit = let(active_count[0] > 0)
        note("In a final attempt or a null-space step, so does one that the step would push out.")
        refines = let(is_null | self.is_final)
        with iterate(_ACTIVE_SET_ROUNDS + min(len(rows), _FURTHER_ROUNDS), Status.OK):
            with loop(0, tree.nv) as k:
                x[k] = right_side(k)
            equations.solve(lam, x, is_held, rows.penalties(lam, trace))
            added_count = stored("added_count", [rows.update(x)])
            with unless(~refines), loop(0, tree.nv) as k:
                added = let(Select(refines & is_pushed_out(k, x[k]), 1, 0))
                self.active.add_at(k, added)
                self.saturated.add_at(k, Select(is_null, added, 0))
                added_count.add_at(0, added)
            until(added_count[0] <= 0)
        return x

    def _barzilai_borwein(self, x: Array) -> Scalar:
        """α = sᵀs / sᵀy, for the last null-space step s and the gradient's change y = s/α - x."""
        alpha, s, nv = self.attempt.alpha, self.null_step, self.tree.nv
        ss = total(nv, lambda k: s[k] ** 2)
        sy = let(ss / alpha - total(nv, lambda k: s[k] * x[k]))
        guess = let(Select(sy > 0, ss / sy, 2 * alpha))
        return Select(ss > 0, Select(guess < _LARGEST_ALPHA, guess, _LARGEST_ALPHA), alpha)

    def check_termination(self) -> None:
        note("A descent that has stalled is perturbed, relaxes its goals, or ends the attempt.")
        descent, attempt, cost = self.descent, self.attempt, self.errors.cost
        patience, ratio = (
            let(Select(self.is_final, final, Select(self.is_restart, restart, first)))
            for final, first, restart in zip(_FINAL, _FIRST, _RESTART, strict=True)
        )
        gains = let(~self.is_probe & (cost < let(ratio - round_off()) * descent.progress_cost))
        descent.progress_cost = Select(gains, cost, descent.progress_cost)
        stalled_count = descent.stalled_count + Select(self.is_probe | self.is_far, 0, 1)
        descent.stalled_count = let(Select(gains, 0, stalled_count))
        iterations = self.progress[Progress.ITERATIONS]
        is_stalled = let(descent.stalled_count >= patience)
        is_spent = let(iterations >= self.option[Option.MAX_ITERATIONS])
        is_solved = let(self.was_solved | self.is_solution)
        fails = let((is_stalled | is_spent) & ~is_solved)
        perturbs = self._perturb(fails & ~is_spent)
        relaxes = self._relax_goals(fails & ~perturbs) if self.has_dense_rows else sp.false

        note("A null-space step that did not end nearer to the posture is tried again, shorter.")
        retreats = let(self.was_solved & ~self.is_best_solution & (self.is_solution | is_stalled))
        attempt.alpha = Select(retreats, attempt.alpha / 4, attempt.alpha)
        with unless(~retreats), loop(0, self.tree.nv) as k:
            self.null_step[k] = Select(retreats, 0, self.null_step[k])
        goes_on = let(self.takes_null_step & (self.length > self.posture_tolerance))
        attempt.starts_descent = Select(perturbs | relaxes | retreats | goes_on, 1, 0)
        self.scalars.write([*vars(descent).values(), *vars(attempt).values()])
        gives_up, has_converged = fails & ~perturbs & ~relaxes, self.is_best_solution & ~goes_on
        self.progress[Progress.ITERATIONS] = Select(relaxes, 1, iterations + 1)
        self.progress.booleans[Progress.SOLVED] = is_solved
        self.progress.booleans[Progress.DONE] = gives_up | has_converged | is_solved & is_spent

    def _perturb(self, is_stuck: Condition) -> Condition:
        """Whether the attempt goes on from a random point near its best one."""
        attempt, count = self.attempt, self.attempt.perturbation_count
        allowed = Select(self.is_final, 4, Select(self.is_on_limit, 0, 2))
        perturbs = let(is_stuck & self.is_first & ~self.assembles & (count < let(allowed)))
        size = Select(count > 0, _PERTURBATION_GROWTH * attempt.perturbation, _PERTURBATION)
        attempt.perturbation = Select(perturbs, size, attempt.perturbation)
        attempt.is_probe = let(Select(perturbs, 1, 0))
        attempt.perturbation_count = let(count + attempt.is_probe)
        return perturbs

    def _relax_goals(self, fails: Condition) -> Condition:
        """Whether the attempt goes on with smaller weights, for its constraints and clearance."""
        attempt, count = self.attempt, self.attempt.relaxation_count
        relaxes = let(fails & self.is_final & ~self.assembles & (count < 2))
        smaller = Select(count > 0, 0, _GOAL_RELAXATION * attempt.weight_scale)
        attempt.weight_scale = Select(relaxes, smaller, attempt.weight_scale)
        attempt.relaxation_count = count + Select(relaxes, 1, 0)
        attempt.perturbation_count = Select(relaxes, HUGE, attempt.perturbation_count)
        self._set(Progress.COST, HUGE, where=relaxes)
        return relaxes

    def _set(self, entry: Progress, value: Scalar, *, where: Condition) -> None:
        self.progress[entry] = Select(where, value, self.progress[entry])
