"""Checks `optimize` on a few steps of the user's own costs, by rollouts of the reference.

With R the residuals of a whole rollout and J their Jacobian by the inputs, a Gauss-Newton step Δ
has Jᵀ(R + JΔ) = 0, and a minimum has JᵀR = 0. Both are tested along random directions d, with J d
from differences, so a check costs a few rollouts whatever the size of the robot.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kinegen.model.records import Matrix
from kinegen.reference.contacts import held_rows
from kinegen.reference.soft.drives import contact_step_accelerations
from kinegen.reference.soft.steps import step
from kinegen.verify.cases import Case, Cases, Topic
from kinegen.verify.comparisons import NoAnswerError
from kinegen.verify.kernel_trial import NEARLY_SINGULAR, ROUNDING_GAIN
from kinegen.verify.report import Check
from kinegen.verify.rules import reference_function, rule_for
from kinegen.verify.states import State
from kinegen.verify.subject import ControlPlan, ControlProblem, Subject
from kinegen_runtime import SolverError
from kinegen_runtime.package.optimize import CONTROLS, FED, Formulation

_STEPS, _ITERATIONS, _MOST_STARTS = 3, 30, 12
#: How many of the inputs on a bound have their slopes tested.
_MOST_HELD = 6
#: The fraction of its velocity that a slow start has.
_SLOW = 0.01
#: The cosine of two vectors that should be orthogonal: ten times what convergence allows.
_TOLERANCE = 1e-6
#: Of the central differences. A long one may cross a kink, and a short one has round-off.
_DIFFERENCES = 1e-5, 1e-6, 1e-7, 1e-8
#: Those by the inputs are this many times as long, since inputs act only for a moment.
_BY_INPUTS = 100
#: The lengths that the line search tries.
_LENGTHS = 0.5 ** np.arange(8)
#: How far the bounded problem's inputs may go from the guess, so that it is nearly linear.
_BOX = 0.05
#: A finite bound that never binds. An infinite one would leave a floating base undriven.
_FAR = 1e100


def check(subject: Subject, formulation: Formulation, cases: Cases) -> Check:
    """Each test runs in the first state where it has an answer."""
    trials = [_Trial(subject, formulation, cases, case) for case in _starts(cases)]
    findings, unchecked = [], []
    for what, test in _TESTS.items():
        for trial in trials:
            try:
                findings.append((trial.run(test), f"in {what}"))
                break
            except NoAnswerError as doubt:
                reason = str(doubt)
        else:
            unchecked.append(f"{what}, where {reason}")
    name = formulation.request(subject.manifest)
    error, where = max(findings, default=(math.nan, ""))
    remark = where if error > _TOLERANCE else ""
    return Check(name, error, _TOLERANCE, remark, tuple(unchecked), compared=bool(findings))


def _starts(cases: Cases) -> Iterator[Case]:
    """One with loads comes first. Then slow ones, in which limits hold fewer of the controls."""
    yield cases.all[1]
    for case in [x for x in cases.all if x.topic in (Topic.ORDINARY, Topic.TOUCH)][:_MOST_STARTS]:
        state = replace(case.state, qd=_SLOW * case.state.qd).assembled()
        yield replace(case, state=state, has_loads=False)


class _Rollout(NamedTuple):
    states: list[State]
    wrenches: Matrix
    #: Weighted so that the cost is ½ RᵀR.
    R: Matrix


class _Trial:
    """A problem that starts in a case's state, with a random guess and random arguments."""

    def __init__(self, subject: Subject, formulation: Formulation, cases: Cases, case: Case):
        self.subject, self.cases, self.start, self.rng = subject, cases, case.state, cases.rng
        model, (self.idle, count) = subject.manifest, formulation.input_counts(subject.manifest)
        limits = np.tile([-_FAR, _FAR], (self.idle + count, 1))
        limits[: self.idle] = 0
        if model.scene and formulation.inputs == CONTROLS:
            ranges = np.array([(c.lower, c.upper) for c in model.scene.controls], float)
            limits = np.where(np.isnan(ranges), limits, ranges)
        lower, upper = self.limits = limits.T
        self.width = np.minimum(upper - lower, 1)
        guess = self.rng.normal(size=(_STEPS, len(limits)))
        inward = self.width * self.rng.uniform(0.2, 0.4, guess.shape)
        active = np.tile(case.active, (_STEPS, 1))
        active[1] = 0  # The last step has an impact.
        self.problem = ControlProblem(
            formulation,
            case.state.q,
            case.state.qd,
            np.clip(guess, lower + inward, upper - inward),
            case.duration,
            case.state.settings,
            bounds=(lower, upper),
            active=active if formulation.has_contacts else None,
            running=self._own_arguments(formulation.running, (_STEPS,)),
            final=self._own_arguments(formulation.final, ()),
            time=case.state.reference.time,
        )
        self.loads = cases.loads if case.has_loads else []
        traces = [case.state.reference.model._functions[i] for i in formulation.costs]
        rule = rule_for("contact_step" if formulation.has_contacts else "step", model, traces)
        assert rule
        self.rule = rule

    def run(self, test: Callable[[_Trial], float]) -> float:
        state, active, allowance = self.start, self.problem.active, 1.0
        if self.rule.solves_constraints:
            if state.rows.is_nearly_singular or not state.is_assembled:
                raise NoAnswerError(NEARLY_SINGULAR)
            allowance = max(1, ROUNDING_GAIN * state.rows.rounding / self.rule.tolerance)
        if active is not None and held_rows(state.reference, state.q, active[0]).is_nearly_singular:
            raise NoAnswerError("the contacts are nearly dependent")
        states = self.guessed.states
        try:
            error = float(np.nan_to_num(test(self), nan=math.inf)) / allowance
        except SolverError:
            error = math.inf
        if error > _TOLERANCE and Topic.TOUCH in self.rule.topics:
            judge = self.cases.judge
            for state in states:
                if doubt := judge.overflows(state) * "the contacts overflow" or judge.doubt(state):
                    raise NoAnswerError(doubt)
        return error

    # The tests

    def replay(self) -> float:
        """Without an iteration, the plan is the rollout of the guess."""
        return self._mismatch(self.first, self.guessed)

    def gains(self) -> float:
        """What the feedback leaves of a change of the start, no input can lessen."""
        change, Jd = self.rng.normal(size=self.first.gains.shape[-1:]), self._free_direction()

        def error(h: float) -> float:
            alone = self._slope(self.first, h, start=change)
            with_gains = self._slope(self.first, h, start=change, has_feedback=True)
            return _relative(Jd(h) @ with_gains, Jd(h), alone)

        return _settled(error)

    def iteration(self) -> float:
        """From the first plan, the next has the inputs u + α k + K δx, which gives α k away."""
        first, (lower, upper), R = self.first, self.limits, self.guessed.R
        second = self._solve(max_iterations=1, warm_start=first)
        if second.cost == first.cost:
            raise NoAnswerError("no step lowers the cost")
        is_clipped = (second.inputs == lower) | (second.inputs == upper)
        if (is_clipped & first.gains.any(axis=-1)).any():
            raise NoAnswerError("the feedback meets the limits of the controls")
        feedback = [self._feedback(first, k, *(x[k] for x in second[:3])) for k in range(_STEPS)]
        change, Jd = second.inputs - first.inputs - feedback, self._free_direction()
        size = max(1, np.abs(change).max() * self.problem.dt)

        def error(h: float) -> float:
            moved = size * self._slope(first, h, change / size, has_feedback=True)
            return min(_relative(Jd(h) @ (R + moved / length), Jd(h), R) for length in _LENGTHS)

        return _settled(error)

    def minimum(self) -> float:
        """It keeps its bounds. Free inputs have no slope, and held ones none downhill inwards.

        All inputs stay near the guess, except for the last step's if that problem converges.
        """
        guess, box = self.problem.guess, _BOX * self.width
        # A third of the inputs start on each bound, which the solver may have to release.
        side = self.rng.integers(3, size=guess.shape)
        near = guess - side * box, guess + (2 - side) * box
        lower, upper = map(np.copy, near)
        lower[-1], upper[-1] = self.limits
        if not (plan := self._solve(bounds=(lower, upper), max_iterations=_ITERATIONS)).converged:
            lower, upper = near
            plan = self._solve(bounds=(lower, upper), max_iterations=_ITERATIONS)
        if not ((lower <= plan.inputs) & (plan.inputs <= upper)).all():
            return math.inf
        if not plan.converged:
            if plan.cost >= self.first.cost:
                return math.inf
            raise NoAnswerError("the solver does not converge")
        rollout, d = self._roll_out(plan.inputs), self._direction()
        inwards = np.abs(d) * ((plan.inputs == lower) * 1 - (plan.inputs == upper))

        def error(direction: Matrix, is_held: bool, h: float) -> float:
            Jd = self._slope(plan, _BY_INPUTS * h, direction)
            slope = float(Jd @ rollout.R)
            return _relative(min(slope, 0) if is_held else slope, Jd, self.guessed.R)

        # Held inputs are tried singly, since the slopes of the others would hide a wrong one.
        held = self.rng.permutation(np.flatnonzero(inwards))[:_MOST_HELD]
        places = np.arange(d.size).reshape(d.shape)
        tests = [partial(error, inwards * (places == place), True) for place in held]
        tests.append(partial(error, d * (inwards == 0), False))
        return max(self._mismatch(plan, rollout), *map(_settled, tests))

    # The solver

    @cached_property
    def first(self) -> ControlPlan:
        return self._solve()

    def _solve(self, **changes: Any) -> ControlPlan:
        problem = replace(self.problem, tolerance=(_TOLERANCE / 10) ** 2, **changes)
        return self.subject.optimize(problem, self.loads)

    def _own_arguments(self, index: int | None, lead: tuple[int, ...]) -> dict[str, Matrix]:
        """They are positive, since many are weights."""
        arguments = () if index is None else self.subject.manifest.functions[index].arguments
        own = (x for x in arguments if x.name not in FED)
        return {x.name: self.rng.uniform(0.2, 1, (*lead, x.size)) for x in own}

    def _mismatch(self, plan: ControlPlan, rollout: _Rollout) -> float:
        """Of the values, scaled from the tolerance of the step's own kernel to this check's."""
        states = zip(*((x.q, x.qd, x.reference.aux) for x in rollout.states), strict=True)
        pairs = [*zip(plan[:3], map(np.array, states), strict=True)]
        pairs.append((plan.wrenches.ravel(), rollout.wrenches))
        errors = [np.abs(x - y).max(initial=0) / np.abs(y).max(initial=1) for x, y in pairs]
        R = self.guessed.R
        errors.append(_relative(2 * plan.cost - rollout.R @ rollout.R, R, R))
        return float(np.max(errors)) * _TOLERANCE / (_STEPS * self.rule.tolerance)

    # The reference

    @cached_property
    def guessed(self) -> _Rollout:
        return self._roll_out(self.problem.guess)

    def _direction(self) -> Matrix:
        return np.asarray(self.width * self.rng.normal(size=self.problem.guess.shape))

    def _free_direction(self) -> Callable[[float], Matrix]:
        """J d at the guess, by the step of the differences. No limit holds the inputs of d."""
        lower, upper = self.limits
        is_free = self.first.gains.any(axis=-1) | ((lower == -_FAR) & (upper == _FAR))
        if not is_free.any():
            raise NoAnswerError("the limits hold every control")
        d = self._direction() * is_free
        return cache(lambda h: self._slope(self.first, _BY_INPUTS * h, d))

    def _slope(
        self,
        plan: ControlPlan,
        h: float,
        inputs: Matrix | float = 0,
        start: Matrix | None = None,
        has_feedback: bool = False,
    ) -> Matrix:
        """Of R, along a change of a plan's inputs or of its start."""

        def residuals(h: float) -> Matrix:
            state = None if start is None else self.start.moved(h * start)
            return self._roll_out(plan.inputs + h * inputs, state, plan if has_feedback else None).R

        return (residuals(h) - residuals(-h)) / (2 * h)

    def _feedback(self, plan: ControlPlan, k: int, q: Matrix, qd: Matrix, aux: Matrix) -> Matrix:
        moved = self.start.reference.difference(plan.q[k], q)
        return np.asarray(plan.gains[k] @ np.r_[moved, qd - plan.qd[k], aux - plan.aux[k]])

    def _roll_out(
        self, inputs: Matrix, start: State | None = None, gains_of: ControlPlan | None = None
    ) -> _Rollout:
        problem, formulation = self.problem, self.problem.formulation
        states, dt, wrenches, R = [start or self.start], np.array([problem.dt]), [], []
        for k, u in enumerate(inputs):
            now, q, qd = states[k].reference, states[k].q, states[k].qd
            u = u + self._feedback(gains_of, k, q, qd, now.aux) if gains_of else u
            scene = self.subject.manifest.scene
            held = {"forces": 0 * qd, "controls": np.zeros(len(scene.controls) if scene else 0)}
            held["controls" if formulation.inputs == CONTROLS else "forces"] = u
            given, active = (q, qd, *held.values()), None
            try:
                if problem.active is not None:
                    held["active"] = active = problem.active[k]
                    found = contact_step_accelerations(now, *given, active, dt, loads=self.loads)
                    wrenches.append(held.setdefault("wrenches", found[1].ravel()))
                *end, aux = step(
                    now, formulation.method, *given, dt, loads=self.loads, active=active
                )
            except np.linalg.LinAlgError:
                raise NoAnswerError("the reference has no answer") from None
            states.append(State(now.with_aux(aux).with_time(now.time + problem.dt), *end))
            held["qdd"] = (end[1] - qd) / dt
            held |= {name: rows[k] for name, rows in problem.running.items()}
            R.append(np.sqrt(dt) * self._residuals(formulation.running, states[k], held))
        R.append(self._residuals(formulation.final, states[-1], problem.final))
        if not np.isfinite(residuals := np.concatenate(R)).all():
            raise NoAnswerError("a formula is undefined")
        return _Rollout(states, np.ravel(wrenches), residuals)

    def _residuals(self, index: int | None, state: State, given: Mapping[str, Matrix]) -> Matrix:
        if index is None:
            return np.zeros(0)
        now = state.reference
        known = {
            "q": state.q,
            "qd": state.qd,
            "aux": now.aux,
            "time": np.array([now.time]),
            **given,
        }
        arguments = self.subject.manifest.functions[index].arguments
        values = (known.get(x.name, np.zeros(x.size)) for x in arguments)
        return np.concatenate(reference_function("function")(now, index, *values))


_TESTS = {
    "the rollout of a guess": _Trial.replay,
    "the feedback gains": _Trial.gains,
    "a Gauss-Newton step": _Trial.iteration,
    "a minimum within bounds": _Trial.minimum,
}


def _relative(product: ArrayLike, a: Matrix, b: Matrix) -> float:
    return float(np.abs(product) / (np.linalg.norm(a) * np.linalg.norm(b) or 1))


def _settled(error: Callable[[float], float]) -> float:
    """The first that passes, or one that two steps of the differences agree on."""
    earlier = math.inf
    for h in _DIFFERENCES:
        if (found := error(h)) <= _TOLERANCE or abs(found - earlier) < found / 100:
            return found
        earlier = found
    raise NoAnswerError("finite differences do not settle")
