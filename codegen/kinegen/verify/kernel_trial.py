"""Runs one kernel in each of its cases, as a single call and on every lane, and judges it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from kinegen.model.records import Matrix
from kinegen.reference.constraints import has_flat_disc
from kinegen.verify.cases import Case, Cases, Topic
from kinegen.verify.comparisons import Call, NoAnswerError
from kinegen.verify.report import Check
from kinegen.verify.rules import Rule
from kinegen.verify.states import State
from kinegen.verify.subject import Subject, TargetIds
from kinegen_runtime import SolverError
from kinegen_runtime.package.abi import Status
from kinegen_runtime.package.manifest import Kernel
from kinegen_runtime.package.signature import Role

#: The most lanes that the runtime takes. Every package's count divides it.
MOST_LANES = 16
#: No tolerance is below this many round-offs, which matters only in single precision.
_LEAST_ROUND_OFFS = 2e4
#: A mass matrix may be refused if its condition number takes this part of the digits.
_SINGULAR_DIGITS = 0.7
#: A result that should vanish is measured against this part of one, or of the largest inertia.
_VANISHING = 1e-3
#: Where equations are redundant only up to rounding, two right answers differ by this many times
#: the weight of those that are dropped.
_ROUNDING_GAIN = 10
_NEARLY_SINGULAR = "the constraints are nearly dependent"
_OF_CONSTRAINTS = (
    Status.NOT_ASSEMBLED,
    Status.OFF_CONSTRAINTS,
    Status.NEARLY_REDUNDANT,
    Status.SINGULAR_POSITION,
)


class Shared(NamedTuple):
    """What the rows of a batch have in common."""

    target: TargetIds
    has_loads: bool


class KernelTrial:
    def __init__(self, subject: Subject, kernel: Kernel, rule: Rule, cases: Cases) -> None:
        self.subject, self.kernel, self.rule, self.cases = subject, kernel, rule, cases
        self.targets = subject.manifest.targets
        self.variant, self.label = kernel.variant, kernel.name
        if rule.of_marker:
            marker = self.targets[int(kernel.variant[0])].name
            self.variant, self.label = (marker,), f"{kernel.family} {marker!r}"
        self.tolerance = max(rule.tolerance, _LEAST_ROUND_OFFS * subject.round_off)
        inertia = np.max([np.abs(state.mass_matrix) for state in cases.ordinary], initial=0.0)
        self.least_size = _VANISHING * ((inertia or 1.0) if rule.in_kilograms else 1.0)
        if rule.in_loop_sizes:
            self.least_size *= max(subject.manifest.redundancy.equation_scales, default=1.0)
        #: Each error, with where it was found.
        self.errors: list[tuple[float, str]] = []
        self.unchecked = [what for topic, what in cases.missed if topic & rule.topics]
        self.refusal = ""

    def run(self) -> Check:
        singles: dict[Shared, dict[Case, list[Matrix]]] = {}
        cases, refused = self._chosen_cases(), set()
        for turn, case in enumerate(cases):
            for shared in self._calls_of(case, turn):
                try:
                    singles.setdefault(shared, {})[case] = self._call([case], shared)
                except SolverError as refusal:
                    self._judge_refusal(case, shared, refusal)
                    refused.add(case)
        answered = [case for case in cases if case not in refused]
        for shared, results in singles.items():
            lanes = self._on_lanes(answered, shared)
            for case, single in results.items():
                self._judge(case, shared, single, lanes.get(case))
        unchecked = tuple(dict.fromkeys(self.unchecked))
        if not self.errors:
            return Check(self.label, math.nan, self.tolerance, self.refusal, unchecked, False)
        error, where = max(self.errors)
        remark = self.refusal if error <= self.tolerance else where
        return Check(self.label, error, self.tolerance, remark, unchecked)

    def _chosen_cases(self) -> list[Case]:
        rule, chosen = self.rule, []
        for index, case in enumerate(self.cases.all):
            is_spare = rule.is_slow and case.topic == Topic.ORDINARY and index >= 2
            if is_spare or not case.topic & rule.topics:
                continue
            # At zero length a direction jumps, and a chain that is laid out may well be singular.
            if case.topic == Topic.ZERO_LENGTH and (rule.is_derivative or rule.solves_constraints):
                self.unchecked.append(case.name)
            else:
                chosen.append(case)
        return chosen

    def _calls_of(self, case: Case, turn: int) -> list[Shared]:
        """With every target, or with each in turn if the kernel has the dynamics in it too."""
        takes_loads = self.kernel.takes(Role.LOADS)
        has_loads = takes_loads and case.has_loads
        frames = [i for i, target in enumerate(self.targets) if "position" in target.provides]
        if self.kernel.takes(Role.TARGETS):  # Once with none, and never in the order of their ids.
            return [Shared(() if turn == 2 else tuple(reversed(frames)), has_loads)]
        if not self.kernel.takes(Role.BODY):
            return [Shared(None, has_loads)]
        if not takes_loads:
            return [Shared(frame, has_loads) for frame in frames]
        return [Shared(frames[-1 - turn % len(frames)], has_loads)] if frames else []

    def _call(self, cases: Sequence[Case], shared: Shared, rows: Any = 0) -> list[Matrix]:
        """`rows` indexes the cases: one number is a single call, and an array a batch."""
        arguments = zip(*(c.arguments(self.kernel, self.rule.numbers) for c in cases), strict=True)
        settings = {
            name: np.array([case.state.settings[name] for case in cases])[rows]
            for name in cases[0].state.settings
        }
        outputs = self.subject.call(
            self.kernel,
            [np.array(argument)[rows] for argument in arguments],
            settings,
            shared.target,
            self.cases.loads if shared.has_loads else (),
        )
        shapes = self._shapes(shared, np.size(rows))
        return [np.reshape(output, shape) for output, shape in zip(outputs, shapes, strict=True)]

    def _shapes(self, shared: Shared, rows: int) -> list[tuple[int, ...]]:
        count = len(shared.target) if isinstance(shared.target, tuple) else 0
        loads = len(self.cases.loads) if shared.has_loads else 0
        return [
            (rows, loads, *p.shape) if p.is_per_load else (rows, *p.for_targets(count).shape)
            for p in self.kernel.outputs
        ]

    def _on_lanes(self, cases: Sequence[Case], shared: Shared) -> dict[Case, list[Matrix]]:
        """Each case's results in every lane, always beside other cases."""
        if not self.subject.has_batches or not cases:
            return {}
        rows = np.add.outer(np.arange(len(cases)), np.arange(MOST_LANES)).ravel() % len(cases)
        try:
            outputs = self._call(cases, shared, rows)
        except SolverError as refusal:
            self.errors.append((math.inf, f"refused in a batch only: {refusal}"))
            return {}
        return {case: [output[rows == i] for output in outputs] for i, case in enumerate(cases)}

    def _judge(
        self, case: Case, shared: Shared, single: list[Matrix], lanes: list[Matrix] | None
    ) -> None:
        rows = (
            [np.concatenate(both) for both in zip(single, lanes, strict=True)] if lanes else single
        )
        try:
            self.errors.append((self._error(case, shared, rows), f"in {case.name}"))
        except NoAnswerError as reason:
            self.unchecked.append(f"{case.name}, where {reason}")

    def _error(self, case: Case, shared: Shared, outputs: list[Matrix]) -> float:
        allowance = case.allowance
        if self.rule.solves_constraints:
            if case.state.rows.is_nearly_singular:
                raise NoAnswerError(_NEARLY_SINGULAR)
            allowance = max(allowance, _ROUNDING_GAIN * case.state.rows.rounding / self.tolerance)
        keywords: dict[str, Any] = {"loads": self.cases.loads} if shared.has_loads else {}
        if isinstance(shared.target, tuple):
            keywords["targets"] = [self.targets[i].name for i in shared.target]
        elif shared.target is not None:
            keywords["target"] = self.targets[shared.target].name
        call = Call(
            case.state,
            self.variant,
            case.arguments(self.kernel, self.rule.numbers),
            keywords,
            max(self.least_size, case.least_size),
            self.tolerance * allowance,
            self.cases.rng,
            self.kernel,
        )
        names = [output.name for output in self.kernel.outputs]
        return self.rule.compare(call, dict(zip(names, outputs, strict=True))) / allowance

    def _judge_refusal(self, case: Case, shared: Shared, refusal: SolverError) -> None:
        self.refusal = f"refused: {refusal}"
        if reason := self._reason_to_refuse(case, shared, refusal.status or Status.OK):
            self.unchecked.append(f"{case.name}, where {reason}")
        else:
            self.errors.append((math.inf, f"in {case.name}, {self.refusal}"))

    def _reason_to_refuse(self, case: Case, shared: Shared, status: int) -> str:
        """Empty unless the reference agrees that there is no answer."""
        state = case.state
        if status >= Status.SINGULAR and _is_singular(state, self.subject.round_off):
            return "the mass matrix is singular"
        if status == Status.MASSLESS and not state.reference.mass:
            return "the robot has no mass"
        if status in _OF_CONSTRAINTS and not state.is_assembled:
            return "the constraints cannot be satisfied"
        if status in _OF_CONSTRAINTS and state.rows.is_nearly_singular:
            return _NEARLY_SINGULAR
        if status == Status.FLAT_DISC and has_flat_disc(state.scene):
            return "a disc lies flat"
        if status == Status.OVERFLOW:
            try:
                self._error(case, shared, [np.zeros(shape) for shape in self._shapes(shared, 1)])
            except NoAnswerError as reason:
                return str(reason)
        return ""


def _is_singular(state: State, round_off: float) -> bool:
    """On the motions that the constraints allow."""
    M, Z = state.rows.reduced_mass(state.mass_matrix), state.rows.motions
    if not len(diagonal := np.abs(np.diag(M))):
        return False
    if diagonal.min() <= 64 * round_off * np.abs(state.mass_matrix).max() * np.abs(Z).max() ** 2:
        return True
    condition = np.linalg.cond(M / np.sqrt(np.outer(diagonal, diagonal)))
    return bool(condition > round_off**-_SINGULAR_DIGITS)
