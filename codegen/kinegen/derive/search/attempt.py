"""One attempt of the search: Levenberg and Marquardt's method, a pass at a time.

All that an attempt remembers is in its arrays. So a host can give a lane new work whenever it is
done, and no lane waits for another. The runtime's `package/search.py` says what a host does.
"""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from typing import Annotated

import sympy as sp

from kinegen.derive.search import loops
from kinegen.derive.search.flags import (
    HUGE,
    choose,
    copy_where,
    either,
    is_positive,
    larger,
    smaller,
)
from kinegen.derive.search.goals import Miss, add_goals, heaviest_weight
from kinegen.derive.search.normal_equations import NormalEquations
from kinegen.derive.search.ranges import Ranges
from kinegen.derive.tree import manifold
from kinegen.derive.tree.signatures import CallerTargets, Positions, PositionsOut, Rates
from kinegen.derive.tree.tree import Tree
from kinegen.derive.tree.world import World
from kinegen.program.arrays import Array, Targets, scratch, stored
from kinegen.program.iteration import iterate, until
from kinegen.program.operands import Index, Scalar
from kinegen.program.recorder import let, loop, note, round_off, unless
from kinegen.program.reductions import total
from kinegen.program.routine import Declaration, In, Out, Routine
from kinegen_runtime.package.abi import Status
from kinegen_runtime.package.search import Goal, Option, Progress

#: The ridge is `damping` times the cost, which makes the method Newton's near a solution
#: (Yamashita and Fukushima). It starts at this many times the option, and then falls or rises.
_FIRST_DAMPING, _FALL, _RISE, _LEAST_DAMPING = 10, 0.3, 3, 1e-3
#: The least ridge, in round-offs of the trace of JᵀJ.
_LEAST_RIDGE = 0.5
#: A restart is far from q0 anyway, and gets stuck less often with steps this many times as long.
_RESTART_STRIDE = 6
#: If restarts may follow, so many times as long is a step after one that was cut short and helped.
_FAR_STRIDE = 3
#: After so many passes without progress, a restart takes the angles that a limit blocks to their
#: other limit: the solution is often just across the gap between the two.
_CROSSING_PASS = 2
#: What is left of a step that made things worse, where those are taken back.
_BACKTRACK = 0.4
#: An attempt is stuck after so many passes that leave more than this part of the cost. It gives
#: up soon if another will follow.
_PATIENT, _FIRST, _RESTART = (12, 1 - 1e-9), (5, 0.8), (8, 0.8)
#: From a singular position, such as a straight arm, no small step helps. The first attempt leaves
#: one by a nudge of this scaled size. Each further one is so many times that, the other way.
_NUDGE, _NUDGE_GROWTH = 0.01, -3
#: If the goals cannot be met, their weights fall to this part and then to zero, to close the loops.
_YIELDING = 0.03
#: The scaled residual to which inverse kinematics holds constraints. Assembly goes to round-off.
_CLOSED = 1e-10
#: The way to a posture ends with a scaled step this short, and its distance is known this well.
_AT_POSTURE = 1e-7
#: How often a step may be found again, without the joints that it pushed out.
_STOPPING_ROUNDS = 4
#: The longest step towards the posture, in lengths of the projected distance.
_MOST_PACE = 30

Goals = Annotated[Array, Declaration(shape=(int(Goal.SIZE),), is_per_target=True)]
Options = Annotated[Array, In(len(Option))]


@dataclass
class _Memory:
    """The numbers that an attempt keeps between passes, beside `progress`."""

    #: A flag: whether the next pass begins a new descent from the best point.
    renews: Scalar = 1
    #: A flag: whether the point is a random one, which only shows what joints move the goals.
    probes: Scalar = 0
    damping: Scalar = 0
    #: The cost where the step starts, and the last one that counted as progress.
    base_cost: Scalar = HUGE
    milestone: Scalar = HUGE
    idle_passes: Scalar = 0
    was_shortened: Scalar = 0
    nudge_count: Scalar = 0
    nudge: Scalar = 0
    #: What multiplies the goals' weights, and how often they have yielded to the constraints.
    gain: Scalar = 1
    yield_count: Scalar = 0
    #: The squared distance of the best point from the posture, and the last step's multiple of it.
    distance: Scalar = HUGE
    pace: Scalar = 1

    def become(self, flag: Scalar, other: _Memory) -> None:
        for field in fields(self):
            own = getattr(self, field.name)
            setattr(self, field.name, choose(flag, getattr(other, field.name), own))


def sizes(tree: Tree) -> tuple[int, int]:
    """The fixed parameters of `search_pass`."""
    return loops.sense_count(tree), len(fields(_Memory)) + tree.sizes["nq"] + 4 * tree.nv


@Routine
def search_pass(
    tree: Tree,
    sense_count: int,
    state_size: int,
    q0: Positions,
    posture: Positions,
    free: Rates,
    targets: CallerTargets,
    goals: Goals,
    senses: Annotated[Array, In("sense_count")],
    options: Options,
    attempt: Annotated[Array, In(1)],
    q: PositionsOut,
    progress: Annotated[Array, Out(len(Progress))],
    state: Annotated[Array, Out("state_size")],
) -> None:
    """One pass of the search for a q that meets some goals and the constraints."""
    own = _Pass(tree, q0, free, options, attempt[0], q, progress, state)
    own.renew(targets, goals)
    own.take_step()
    own.measure(targets, goals, senses)
    own.judge(posture)
    own.choose_step()
    own.decide()


def _noise(trace: Scalar) -> Scalar:
    """The entry of JᵀJ, beside its trace, that a column of mere round-off gives."""
    return let(100 * round_off() ** 2 * trace)


class _Pass:
    """The stages of a pass, in order. Each leaves what it found as attributes."""

    def __init__(
        self,
        tree: Tree,
        q0: Array,
        free: Array,
        options: Array,
        attempt: Scalar,
        best: Array,
        progress: Array,
        state: Array,
    ) -> None:
        self.tree, self.ranges, nv, count = tree, Ranges(tree), tree.nv, len(fields(_Memory))
        self.q0, self.free, self.attempt, self.best = q0, free, attempt, best
        self.option = {option: options[int(option)] for option in Option}
        self.progress, self.numbers = progress, state[:count]
        #: The step from `base`, the last one towards the posture, and the joints that stopped that.
        #: `wraps` flags the angles whose way to the posture leads through a limit.
        self.step, self.slide, self.stopped, self.wraps = state[count:][: 4 * nv].reshaped(4, nv)
        self.base = state[count + 4 * nv :]
        self.assembles = self.option[Option.ASSEMBLES]
        self.is_restart, is_last = is_positive(attempt), is_positive(-attempt)
        self.is_first = let(1 - self.is_restart - is_last)
        self.is_patient = choose(self.option[Option.RESTARTS], is_last, 1)
        self.is_fresh = choose(progress[int(Progress.PASSES)], 0, 1)

    def renew(self, targets: Targets, goals: Array) -> None:
        note("Begin a descent from the best point: a new attempt, a nudge, or a slide.")
        memory, is_fresh, ranges = _Memory(*self.numbers), self.is_fresh, self.ranges
        renews = choose(is_fresh, 1, memory.renews)
        with unless(1 - renews):
            gain = 1 / heaviest_weight(targets, goals)
            memory.become(is_fresh, _Memory(probes=self.is_restart, gain=gain))
            damping = _FIRST_DAMPING * self.option[Option.DAMPING] / _FALL
            anew = replace(memory, damping=damping, base_cost=HUGE, milestone=HUGE, idle_passes=0)
            memory.become(renews, anew)
            self.numbers.write(vars(memory).values())
            self.progress[int(Progress.SOLVED)] = choose(is_fresh, 0, self._of(Progress.SOLVED))
            self.progress[int(Progress.COST)] = choose(is_fresh, HUGE, self._of(Progress.COST))
            copy_where(renews, self.best, self.base)
            with loop(0, self.tree.nv) as k:
                for array in self.slide, self.stopped, self.wraps:
                    array[k] = choose(is_fresh, 0, array[k])
                fraction = ranges.fraction(k, larger(self.attempt, 1))
                drawn = ranges.restart_step(k, self.q0, fraction)
                random = choose(self.is_restart, drawn, memory.nudge * (2 * fraction - 1))
                step = choose(memory.probes, random, self.slide[k])
                self.step[k] = choose(renews, step, self.step[k])
        self.memory, self.was_solved = _Memory(*self.numbers), self._of(Progress.SOLVED)

    def take_step(self) -> None:
        note("Take the step, within the limits. A restart may go round to an angle's other limit.")
        tree, ranges = self.tree, self.ranges
        #: A scaled step times this is a step. It is zero for what may not move.
        self.units, motion = scratch("units", tree.nv), scratch("motion", tree.nv)
        self.q = q = scratch("trial", len(self.base))
        with loop(0, tree.nv) as k:
            unit = self.free[k] * ranges[k].scale
            unit *= 1 - ranges[k].keeps_shape if tree.flexible else 1
            self.units[k], motion[k] = unit, let(unit) * self.step[k]
        manifold.integrate(tree, self.base, motion, q)
        unlimited, roams = scratch("unlimited", tree.nv), let(self.is_restart - self.was_solved)
        with loop(0, tree.nv) as k:
            unlimited[k] = x = q[ranges.position[k]]
            kept = ranges.clamped(k, choose(roams, ranges.around(k, x), x))
            q[ranges.position[k]] = choose(self.free[k] - self.assembles, kept, x)
        note("Take out whole turns.")
        with loop(0, ranges.winding.values.size) as n:
            k = ranges.winding[n]
            x = q[ranges.position[k]]
            turned = choose(either(is_positive(roams), self.wraps[k]), unlimited[k], x)
            unwound = ranges.unwound(k, turned, self.q0)
            q[ranges.position[k]] = choose(self.free[k] - self.assembles, unwound, x)
        with unless(1 - self.was_solved), loop(0, tree.nv) as k:
            excess = let(unlimited[k] - q[ranges.position[k]])
            self.stopped.add_at(k, self.was_solved * ranges.is_pushed_out(k, q, excess))

    def measure(self, targets: Targets, goals: Array, senses: Array) -> None:
        tree, option, memory = self.tree, self.option, self.memory
        world, equations = World(tree, self.q), NormalEquations(tree, self.ranges.movable)
        tolerances = option[Option.ROTATION_TOLERANCE], option[Option.TRANSLATION_TOLERANCE]
        self.miss = add_goals(world, targets, goals, memory.gain, tolerances, self.units, equations)
        self.equations, self.gap = equations, 0
        with unless(1 - memory.probes):
            note("Of a random step, keep only what moves the goals.")
            noise = _noise(equations.trace())
            with loop(0, tree.nv) as k:
                stays = choose(equations.diagonal[k] - noise, 0, memory.probes)
                self.step[k] = choose(stays, 0, self.step[k])
        if tree.constraint_rows:
            pairs = zip(senses, loops.meant_senses(tree, self.q0), strict=True)
            senses = stored("sense", (choose(self.assembles, *pair) for pair in pairs))
            gap = loops.add_constraints(world, self.q, senses, self.units, equations)
            closed = choose(self.assembles, 2 * round_off(), _CLOSED + 8 * round_off())
            is_met = choose(closed - gap.largest, self.miss.is_met, 0)
            cost, squares = let(self.miss.cost + gap.cost), let(self.miss.squares + gap.squares)
            self.miss, self.gap = Miss(cost, squares, is_met), gap.largest

    def judge(self, posture: Array) -> None:
        note("Keep the best point. Among solutions, that is the nearest to the posture.")
        tree, memory, miss = self.tree, self.memory, self.miss
        self.counts = let(1 - memory.probes)
        self.arrives = let(miss.is_met * self.counts)
        self.pull, distance = scratch("pull", tree.nv), stored("distance", [0])
        has_posture, wraps = self.option[Option.HAS_POSTURE], scratch("wraps", tree.nv)
        with unless(1 - has_posture * self.arrives):
            manifold.difference(tree, self.q, posture, self.pull)
            with loop(0, tree.nv) as k:
                entry = self.ranges.position[k]
                turns, wraps[k] = self.ranges.shortest_way(k, self.q[entry], posture[entry])
                way = let(self.pull[k] - turns) / self.ranges[k].scale
                self.pull[k] = way = choose(self.units[k], way, 0)
                distance.add_at(0, way**2)
        blur = let(_AT_POSTURE + 30 * round_off()) * let(1 + memory.distance)
        self.lands = choose(memory.distance + blur - distance[0], self.arrives, 0)
        self.lands = choose(has_posture, self.lands, self.arrives)
        self.slides = let(self.lands * has_posture)
        memory.distance = choose(self.slides, distance[0], memory.distance)
        with unless(1 - self.slides):
            copy_where(self.slides, wraps, self.wraps)

        is_lower = either(self.is_fresh, is_positive(self._of(Progress.COST) - miss.cost))
        is_best = either(self.lands, is_lower * self.counts * (1 - self.was_solved))
        copy_where(is_best, self.q, self.best)
        found = {Progress.COST: miss.cost, Progress.RESIDUAL: sp.sqrt(miss.squares)}
        for entry, value in (found | {Progress.GAP: self.gap}).items():
            self.progress[int(entry)] = choose(is_best, value, self._of(entry))

    def choose_step(self) -> None:
        tree, memory, cost = self.tree, self.memory, self.miss.cost
        note("A patient attempt takes back a step that was for the worse. The others just go on.")
        self.is_better = is_positive(memory.base_cost - cost)
        accepts = let(self.counts * either(self.is_better, 1 - self.is_patient))
        damping = larger(memory.damping * choose(self.is_better, _FALL, _RISE), _LEAST_DAMPING)
        memory.damping = choose(self.counts, damping, memory.damping)
        memory.base_cost = choose(accepts, cost, memory.base_cost)
        copy_where(accepts, self.q, self.base)

        x = self._direction()
        length = let(sp.sqrt(total(tree.nv, lambda k: x[k] ** 2)))
        pace = stored("pace", [1])
        with unless(1 - self.slides):
            pace[0] = choose(self.slides, self._pace(x), 1)
        roams = is_positive(self.is_restart - self.was_solved - self.arrives)
        is_far = memory.was_shortened * self.is_better - self.is_patient - self.was_solved
        stride = choose(roams, _RESTART_STRIDE, choose(is_far - self.arrives, _FAR_STRIDE, 1))
        longest = let(self.option[Option.MAX_STEP_NORM] * stride)
        self.is_shortened = is_positive(pace[0] * length - longest)
        factor = choose(self.is_shortened, longest / length, pace[0])
        memory.pace, self.length = choose(self.slides, factor, memory.pace), let(factor * length)
        crosses = choose((memory.idle_passes - _CROSSING_PASS) ** 2, 0, roams)
        kept = choose(self.counts, _BACKTRACK, 1)
        with loop(0, tree.nv) as k:
            step, own = let(factor * x[k]), self.ranges[k]
            across = choose(self.equations.g[k], own.lower - own.upper, own.upper - own.lower)
            step = choose(crosses * self.blocked[k] * own.period, across / own.scale, step)
            self.step[k] = choose(accepts, step, kept * self.step[k])
            self.slide[k] = choose(self.slides, step, self.slide[k])

    def _direction(self) -> Array:
        """Towards the goals, or else the part of the way to the posture that leaves them met."""
        tree, equations, slides = self.tree, self.equations, self.slides
        trace = equations.trace()
        damped = choose(slides, 0, self.memory.damping * smaller(self.miss.cost, trace))
        ridge = let(damped + _LEAST_RIDGE * round_off() * trace + 1 / HUGE)
        x, blocked_count = scratch("direction", tree.nv), stored("blocked_count", [0])
        self.blocked = blocked = scratch("blocked", tree.nv)

        def is_pushed_out(k: Index, push: Scalar) -> Scalar:
            is_unbounded = self.assembles + self.wraps[k]
            return choose(is_unbounded, 0, self.ranges.is_pushed_out(k, self.q, push))

        def is_held(k: Index) -> Scalar:
            does_nothing = choose(equations.diagonal[k] - _noise(trace), 0, 1 - slides)
            return blocked[k] + self.stopped[k] + does_nothing

        note("A joint on its limit stays there while the gradient leads out (Bertsekas).")
        with loop(0, tree.nv) as k:
            self.stopped[k] = choose(slides, 0, self.stopped[k])
            blocked[k] = flag = choose(slides, 0, is_pushed_out(k, equations.g[k]))
            blocked_count.add_at(0, flag)
        self.is_blocked = is_positive(blocked_count[0])
        note("Where care pays, so does one that the step itself would push out.")
        is_careful = either(slides, self.is_patient)
        with iterate(_STOPPING_ROUNDS, Status.OK):
            with loop(0, tree.nv) as k:
                x[k] = choose(slides, ridge * self.pull[k], equations.g[k])
            equations.solve(ridge, x, is_held)
            is_settled = stored("is_settled", [1])
            with unless(1 - is_careful), loop(0, tree.nv) as k:
                stops = choose(is_careful, is_pushed_out(k, x[k]), 0)
                blocked.add_at(k, stops)
                self.stopped.add_at(k, slides * stops)
                is_settled.add_at(0, -stops)
            until(is_settled[0])
        return x

    def _pace(self, x: Array) -> Scalar:
        """Barzilai and Borwein's: the curvature is the one that the last slide met."""
        pace, nv = self.memory.pace, self.tree.nv
        squares = total(nv, lambda k: self.slide[k] ** 2)
        change = let(squares / pace - total(nv, lambda k: self.slide[k] * x[k]))
        guess = smaller(choose(change, squares / change, 2 * pace), _MOST_PACE)
        return choose(squares, guess, pace)

    def decide(self) -> None:
        note("Is the descent stuck, and what follows then?")
        memory, cost, passes = self.memory, self.miss.cost, self._of(Progress.PASSES)
        patience, part = (
            choose(self.is_patient, patient, choose(self.is_restart, restart, first))
            for patient, first, restart in zip(_PATIENT, _FIRST, _RESTART, strict=True)
        )
        gains = choose(let(part - round_off()) * memory.milestone - cost, self.counts, 0)
        memory.milestone = choose(gains, cost, memory.milestone)
        is_idle = self.counts * (1 - memory.was_shortened * self.is_better)
        memory.idle_passes = choose(gains, 0, memory.idle_passes + is_idle)
        memory.was_shortened = self.is_shortened
        is_stuck = choose(patience - memory.idle_passes, 0, 1)
        is_spent = choose(self.option[Option.MAX_ITERATIONS] - passes, 0, 1)
        is_solved = either(self.was_solved, self.arrives)
        fails = let(either(is_stuck, is_spent) * (1 - is_solved))

        allowed = choose(self.is_patient, 4, choose(self.is_blocked, 0, 2))
        allowed = choose(self.is_first - self.assembles, allowed, 0)
        nudges = choose(allowed - memory.nudge_count, fails * (1 - is_spent), 0)
        size = choose(memory.nudge_count, _NUDGE_GROWTH * memory.nudge, _NUDGE)
        memory.nudge, memory.probes = choose(nudges, size, memory.nudge), nudges
        memory.nudge_count, fails = let(memory.nudge_count + nudges), let(fails - nudges)
        yields = self._yield_to_constraints(fails) if self.tree.constraint_rows else 0

        note("A slide that did not end nearer to the posture is tried again, shorter.")
        retreats = let(self.was_solved * (1 - self.lands) * either(self.arrives, is_stuck))
        memory.pace = choose(retreats, memory.pace / 4, memory.pace)
        with unless(1 - retreats), loop(0, self.tree.nv) as k:
            self.slide[k] = choose(retreats, 0, self.slide[k])
        goes_on = choose(self.length - _AT_POSTURE - 30 * round_off(), self.slides, 0)
        memory.renews = either(nudges, yields, retreats, goes_on)
        self.numbers.write(vars(memory).values())
        self.progress[int(Progress.PASSES)] = choose(yields, 1, passes + 1)
        self.progress[int(Progress.SOLVED)] = is_solved
        endings = fails - yields, self.lands - goes_on, is_solved * is_spent
        self.progress[int(Progress.DONE)] = either(*endings)

    def _yield_to_constraints(self, fails: Scalar) -> Scalar:
        """A flag: whether the attempt goes on with lighter goals, to end on its constraints."""
        memory = self.memory
        yields = choose(2 - memory.yield_count, fails * self.is_patient * (1 - self.assembles), 0)
        lighter = choose(memory.yield_count, 0, _YIELDING * memory.gain)
        memory.gain = choose(yields, lighter, memory.gain)
        memory.yield_count = let(memory.yield_count + yields)
        memory.nudge_count = choose(yields, HUGE, memory.nudge_count)
        self.progress[int(Progress.COST)] = choose(yields, HUGE, self._of(Progress.COST))
        return yields

    def _of(self, entry: Progress) -> Scalar:
        return self.progress[int(entry)]
