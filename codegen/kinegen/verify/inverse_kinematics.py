"""Checks inverse kinematics by where the reference puts the targets in its answers.

A problem may have many answers, so those are not compared as such. Each problem below is made so
that a solver which ignores or misreads one kind of argument gives an answer that can be faulted.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from kinegen.model.records import Deformation, Matrix
from kinegen.reference import rotation
from kinegen.reference.limits import bounds
from kinegen.verify.cases import Cases
from kinegen.verify.kernel_trial import LEAST_ROUND_OFFS, NEARLY_SINGULAR, ROUNDING_GAIN
from kinegen.verify.report import Check
from kinegen.verify.states import State
from kinegen.verify.subject import IkProblem, Subject
from kinegen_runtime import IkOptions, SolverError
from kinegen_runtime.package.coordinates import NO_LIMIT, Coordinates
from kinegen_runtime.package.limits import random_within_limits

NAME = "solve_ik"
#: Ten times the solver's own tolerance.
_TOLERANCE = 1e-8
#: The start's distance from a solution, in radians or as a fraction of each coordinate's scale.
_START_DISTANCE = 0.01
#: The allowance for a posture, and for goals on the limits, which may be singular.
_COARSE = 1e-4
#: The fraction of the cost that a Gauss-Newton step may still gain at a compromise.
_SUBOPTIMALITY = 0.01
#: A position this little beyond a limit is on it, and bisection finds a limit in this many steps.
_ON_LIMIT, _BISECTIONS = 1e-12, 45
#: How many random positions are tried for one within the ranges of spatial tendons.
_DRAWS = 200

#: Errors, each with what it means if it is beyond the tolerance.
Findings: TypeAlias = Iterator[tuple[float, str]]


def check(subject: Subject, cases: Cases) -> Check:
    tolerance = max(_TOLERANCE, LEAST_ROUND_OFFS * subject.round_off)
    trials = [IkTrial(subject, state, cases.rng, tolerance) for state in cases.ordinary[:2]]
    obstacles = [trial.obstacle for trial in trials if trial.obstacle]
    unchecked = tuple(f"an ordinary state, where {why}" for why in dict.fromkeys(obstacles))
    usable = [trial for trial in trials if not trial.obstacle]
    findings = [*trials[0].limits(), *trials[0].further_limits()]
    findings += [finding for trial in usable for finding in trial.poses()]
    for trial in usable[:1]:
        findings += [*trial.free_axes(), *trial.held_joints(), *trial.postures(), *trial.weights()]
    error, where = max(findings, key=lambda x: np.nan_to_num(x[0], nan=math.inf), default=(0, ""))
    if error <= tolerance and not usable:
        return Check(NAME, math.nan, tolerance, "", unchecked, False)
    return Check(NAME, error, tolerance, "" if error <= tolerance else where, unchecked)


class IkTrial:
    """Problems in which every frame has a goal, made from one state and started near it."""

    def __init__(
        self, subject: Subject, state: State, rng: np.random.Generator, tolerance: float
    ) -> None:
        manifest, self.reference = subject.manifest, state.reference
        self._solve, self.rng = subject.solve_ik, rng
        self.coordinates = Coordinates(manifest.joints)
        self.redundancy, self.is_tree = manifest.redundancy, not manifest.constraints
        #: Without spatial tendons, the positions within the limits are convex.
        self.is_convex = not manifest.limited_spatial_tendons
        #: A position within all limits, if one is found.
        self.inside: Matrix | None = None
        with contextlib.suppress(SolverError):
            draws = (random_within_limits(manifest, self.coordinates, n) for n in range(_DRAWS))
            self.inside = next((q for q in draws if self.is_convex or self._excess(q) <= 0), None)
        self.q = self._clipped(state.q) if self.is_tree else state.q
        self.obstacle = ""
        if self.inside is None and not self.is_convex:
            self.obstacle = "no random position keeps the ranges of the spatial tendons"
        elif self.inside is None:
            self.obstacle = "the limits contradict one another"
        elif not self.is_tree and not (state.is_assembled and self._excess(state.q) <= 0):
            self.obstacle = "the constraints and limits are not all met"
        elif state.rows.is_nearly_singular:
            self.obstacle = NEARLY_SINGULAR
        frames = [i for i, target in enumerate(manifest.targets) if "position" in target.provides]
        self.frames = {i: manifest.targets[i].name for i in frames[-subject.most_goals :]}
        #: By coordinate, whether the solver may move it for a goal.
        self.is_rigid = np.ones(self.reference.dof, dtype=bool)
        for joint, _, velocity in self.reference.joint_slices():
            self.is_rigid[velocity] = not isinstance(joint, Deformation)
        self.scales = self.is_rigid * np.array(self.redundancy.coordinate_scales or 1.0)
        self.step = _START_DISTANCE * self.scales * rng.uniform(-1, 1, self.reference.dof)
        self.rounding = ROUNDING_GAIN * state.rows.rounding
        goals, start = self._poses(self.q), self.reference.integrate(self.q, self.step)
        self.size = max(1.0, np.abs([*goals.values()]).max(initial=0))
        self.plain = IkProblem(start, goals, self._options(tolerance / 10), state.settings)

    def poses(self) -> Findings:
        yield from self._must_solve(replace(self.plain, options=self._options(1e-9)), "")
        tools = {i: _displacement(self.rng.uniform(-0.5, 0.5, 6)) for i in self.frames}
        goals = {i: goal @ tools[i] for i, goal in self.plain.goals.items()}
        yield from self._must_solve(replace(self.plain, goals=goals, tool=tools), " with tools")

    def limits(self) -> Findings:
        """From just inside each side's limits, goals that lie on them and goals beyond them."""
        sides = (self.coordinates.lower, -1, "lower"), (self.coordinates.upper, 1, "upper")
        for limit, outward, side in sides:
            if self.inside is None or not (is_limited := np.abs(limit) < NO_LIMIT).any():
                continue
            inside, on, beyond = (
                np.where(is_limited, limit + outward * distance, self.q)
                for distance in (-_START_DISTANCE, 0, 10 * _START_DISTANCE)
            )
            for start in self._clipped(inside), beyond:
                problem = replace(self.plain, q0=start, goals=self._poses(beyond))
                yield self._excess(self._solve(problem)[0]), f"a goal leads past a {side} limit"
            yield from self._must_reach(self._clipped(inside), self._clipped(on), f"{side} limits")

    def further_limits(self) -> Findings:
        """The same for each end of the range of a mimic follower, ball joint or `JointLimit`."""
        if self.inside is None:
            solved = self._solve(replace(self.plain, goals={}))[1]
            yield (
                math.inf if solved and self.is_convex else 0.0,
                "limits in contradiction count as kept",
            )
            return
        yield self._excess(self.inside), "a random configuration passes a limit"
        for bound in bounds(self.reference, self.inside):
            step = (10 * _START_DISTANCE - bound.excess) * bound.direction
            if bound.is_own:
                continue
            beyond, where = self.reference.integrate(self.inside, step), f'limit "{bound.name}"'
            problem = replace(self.plain, q0=beyond, goals=self._poses(beyond))
            yield self._excess(self._solve(problem)[0]), f"a goal leads past the {where}"
            on = self._bisected(self.inside, beyond)
            start = self.reference.integrate(on, -_START_DISTANCE * bound.direction)
            yield from self._must_reach(start, on, where)

    def _must_reach(self, start: Matrix, on: Matrix, where: str) -> Findings:
        if self.is_tree:
            problem = replace(self.plain, q0=start, goals=self._poses(on))
            size = max(self.size, np.abs(on).max())
            miss = self.miss(problem, self._solve(problem)[0])
            yield miss / size - _COARSE, f"a goal on the {where} is missed"

    def free_axes(self) -> Findings:
        """Each goal is turned about one axis and moved along one, whose weights are zero."""
        for axes in "world", "goal":
            goals, weights = {}, {}
            for i, goal in self.plain.goals.items():
                free = np.eye(3)[self.rng.integers(3, size=2)].ravel()
                weights[i], change = 1 - free, _displacement(0.3 * free)
                R, p = goal[:3, :3], goal[:3, 3]
                goals[i] = moved = np.eye(4)
                moved[:3, :3] = R @ change[:3, :3] if axes == "goal" else change[:3, :3] @ R
                moved[:3, 3] = p + _axes(axes, moved) @ change[:3, 3]
            problem = replace(self.plain, goals=goals, weights=weights, axes=axes)
            yield from self._must_solve(problem, f' with free axes and axes="{axes}"')

    def held_joints(self) -> Findings:
        """Every other joint is held: where the goals need it, and where they would move it."""
        names = list(self.coordinates.slices)
        for hold in names[::2], names[1::2]:
            start = self.reference.integrate(self.q, self.step * self.coordinates.free(hold))
            yield from self._must_solve(replace(self.plain, q0=start, hold=hold), " with hold")
            q = self._solve(replace(self.plain, hold=hold))[0]
            change = self.reference.difference(self.plain.q0, q) * (1 - self.coordinates.free(hold))
            yield np.abs(change).max(initial=0) / np.abs(q).max(initial=1), "a held joint moves"

    def postures(self) -> Findings:
        """Without goals the answer is the posture, up to whole turns. Goals come before it."""
        # More than half a turn away, where the limits allow that.
        step = self.is_rigid * np.copysign(self.rng.uniform(3.5, 4.5, len(self.step)), self.step)
        far = self._clipped(self.reference.integrate(self.q, step))
        yield from self._must_solve(replace(self.plain, posture=far), " with a posture")
        posture = far if self.is_tree and self.is_convex else self.q
        in_one_step = replace(self.plain.options, max_step_norm=NO_LIMIT)
        q = self._solve(replace(self.plain, goals={}, options=in_one_step, posture=posture))[0]
        miss = self.miss(replace(self.plain, goals=self._poses(posture)), q)
        yield miss / self.size - _COARSE - self.rounding, "the posture is not reached"

    def weights(self) -> Findings:
        """Goals in conflict: the answer minimises |W e|², so a Gauss-Newton step gains nothing."""
        if not self.is_tree or not self.frames:
            return  # With constraints the solver's last steps close the loops, and leave the goals.
        noise = _START_DISTANCE * self.rng.uniform(-1, 1, (len(self.frames), 6))
        goals = {
            i: self.plain.goals[i] @ _displacement(noise[n]) for n, i in enumerate(self.frames)
        }
        W = np.exp(self.rng.uniform(-1.5, 1.5, noise.shape))
        problem = replace(self.plain, goals=goals, weights=dict(zip(goals, W, strict=True)))
        q, is_solved, residual = self._solve(problem)
        errors = self._errors(problem, q)
        yield abs(residual - np.linalg.norm(errors)) / self.size, "the residual is wrong"
        if is_solved:
            yield np.abs(errors).max() / self.size, "goals in conflict count as solved"
            return
        J = np.vstack([self.reference.jacobian(q, name) for name in self.frames.values()])
        margins = np.minimum(q - self.coordinates.lower, self.coordinates.upper - q)
        is_inside = np.append(margins, math.inf)[self.coordinates.position_of] > _COARSE
        J = J * W.reshape(-1, 1) * (self.is_rigid & is_inside)
        step = np.linalg.lstsq(J, (W * errors).ravel(), rcond=1e-6)[0].astype(float)
        improved = self._errors(problem, self._clipped(self.reference.integrate(q, step)))
        gain = 1 - np.sum((W * improved) ** 2) / np.sum((W * errors) ** 2)
        yield gain - _SUBOPTIMALITY, "goals in conflict are not shared out by their weights"

    def _must_solve(self, problem: IkProblem, how: str) -> Findings:
        q, is_solved, _ = self._solve(problem)
        gaps = np.abs(self.reference.equations(q)[0] / (self.redundancy.equation_scales or 1))
        yield 0.0 if is_solved else math.inf, f"a goal near the start is not reached{how}"
        yield self.miss(problem, q) / self.size - self.rounding, f"a goal is missed{how}"
        yield gaps.max(initial=0) - self.rounding, f"a constraint is open{how}"
        yield self._excess(q), f"a limit is passed{how}"

    def _options(self, tolerance: float) -> IkOptions:
        tolerance += self.rounding
        return IkOptions(translation_tolerance=tolerance, rotation_tolerance=tolerance, restarts=0)

    def _poses(self, q: Matrix) -> dict[int, Matrix]:
        return {i: self.reference.forward_kinematics(q, name) for i, name in self.frames.items()}

    def _errors(self, problem: IkProblem, q: Matrix) -> Matrix:
        """For each goal, the rotation vector and translation to it, on the axes with a weight."""
        errors = []
        for i, pose in self._poses(q).items():
            goal, pose = problem.goals[i], pose @ problem.tool.get(i, np.eye(4))
            turn = rotation.vector_of(rotation.quaternion_of(goal[:3, :3] @ pose[:3, :3].T))
            error = [turn, goal[:3, 3] - pose[:3, 3]] @ _axes(problem.axes, goal)
            errors.append(error.ravel() * (problem.weights.get(i, 1) > 0))
        return np.reshape(errors, (-1, 6))

    def miss(self, problem: IkProblem, q: Matrix) -> float:
        return float(np.abs(self._errors(problem, q)).max(initial=0))

    def _clipped(self, q: Matrix) -> Matrix:
        """Within the reported limits, and then drawn towards `inside` until it keeps the rest."""
        q = np.clip(q, self.coordinates.lower, self.coordinates.upper)
        return q if self.inside is None else self._bisected(self.inside, q)

    def _bisected(self, start: Matrix, end: Matrix) -> Matrix:
        """The end, or else where the way to it from the start meets a limit."""
        if self._excess(end) <= 0:
            return end
        for _ in range(_BISECTIONS):
            middle = self.reference.integrate(start, self.reference.difference(start, end) / 2)
            start, end = (middle, end) if self._excess(middle) <= 0 else (start, middle)
        return start

    def _excess(self, q: Matrix) -> float:
        """How far q is beyond its limits, relative to its size."""
        excesses = [bound.excess for bound in bounds(self.reference, q)]
        return float(np.max(excesses, initial=0) / np.abs(q).max(initial=1)) - _ON_LIMIT


def _axes(axes: str, goal: Matrix) -> Matrix:
    """By columns, the axes of a goal's weights in the world."""
    return goal[:3, :3] if axes == "goal" else np.eye(3)


def _displacement(change: Matrix) -> Matrix:
    """The homogeneous matrix of a rotation vector and a translation."""
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = rotation.from_vector(change[:3]), change[3:]
    return matrix
