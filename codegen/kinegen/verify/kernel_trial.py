"""Runs one kernel in each of its cases, as a single call and on every lane, and judges it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from kinegen.model.records import Matrix
from kinegen.reference.constraints import has_flat_disc
from kinegen.reference.contacts import held_rows
from kinegen.verify.cases import Case, Cases, Topic
from kinegen.verify.comparisons import KernelCall, NoAnswerError
from kinegen.verify.distances import limits
from kinegen.verify.functions import argument_value
from kinegen.verify.report import Check
from kinegen.verify.rules import Rule
from kinegen.verify.states import State
from kinegen.verify.subject import Subject, TargetIds, output_shapes, target_count
from kinegen_runtime import SolverError
from kinegen_runtime.package.abi import Status
from kinegen_runtime.package.manifest import Kernel, Manifest
from kinegen_runtime.package.signature import Role

#: The most lanes that the runtime takes. Every package's count divides it.
MOST_LANES = 16
#: No tolerance is below this many round-offs, which matters only in single precision.
LEAST_ROUND_OFFS = 2e4
#: A mass matrix may be refused if its condition number takes this fraction of the digits.
_SINGULAR_DIGITS = 0.7
#: A result that should vanish is measured against this fraction of one, or of the largest inertia.
_VANISHING = 1e-3
#: Where equations are redundant only up to rounding, two right answers differ by this many times
#: the largest singular value that is dropped.
ROUNDING_GAIN = 10
#: In radians or metres: a step diverges if its change of velocity times dt exceeds this.
_RUNAWAY = 10
NEARLY_SINGULAR = "the constraints are nearly dependent"
#: `weights` are those of an element's stiffness, damping and mass, which is the smallest.
_NUMBERS: dict[str, Matrix] = {"restitution": np.array([0.3]), "weights": np.array([1, 0.7, 30])}
_OF_CONSTRAINTS = (
    Status.NOT_ASSEMBLED,
    Status.OFF_CONSTRAINTS,
    Status.NEARLY_REDUNDANT,
    Status.SINGULAR_POSITION,
)


class Shared(NamedTuple):
    """What the entries of a batch have in common."""

    target: TargetIds
    #: It has all of the loads, or none.
    load_count: int


class KernelTrial:
    def __init__(self, subject: Subject, kernel: Kernel, rule: Rule, cases: Cases) -> None:
        self.subject, self.kernel, self.rule, self.cases = subject, kernel, rule, cases
        self.targets = subject.manifest.targets
        self.variant, self.label = kernel.variant, kernel.name
        if rule.base == "marker":
            marker = self.targets[int(kernel.variant[0])].name
            self.variant, self.label = (marker,), f"{kernel.family} {marker!r}"
        if rule.base == "function":
            self.function = subject.manifest.functions[int(kernel.variant[0])]
            self.label = f"{kernel.family} {self.function.name!r}"
        self.tolerance = max(rule.tolerance, LEAST_ROUND_OFFS * subject.round_off)
        inertia = np.max([np.abs(state.mass_matrix) for state in cases.ordinary], initial=0.0)
        self.least_size = _VANISHING * ((inertia or 1.0) if rule.family.in_kilograms else 1.0)
        if rule.base == "constraint_equations":  # They grow with the size of a loop.
            self.least_size *= max(subject.manifest.redundancy.equation_scales, default=1.0)
        #: Each error, with where it was found.
        self.errors: list[tuple[float, str]] = []
        self.topics = rule.topics
        if rule.is_soft_step and kernel != _main_step(subject.manifest, kernel.family):
            self.topics &= ~Topic.FEATURES
        self.unchecked = [what for topic, what in cases.missed if topic & self.topics]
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
            for case, outputs in results.items():
                if case in lanes:
                    outputs = list(map(np.concatenate, zip(outputs, lanes[case], strict=True)))
                try:
                    self.errors.append((self._error(case, shared, outputs), f"in {case.name}"))
                except NoAnswerError as reason:
                    self.unchecked.append(f"{case.name}, where {reason}")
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
            if is_spare or not case.topic & self.topics:
                continue
            # At zero length a direction jumps, and a chain that is laid out may well be singular.
            needs_length = rule.family.derivative_of or rule.solves_constraints
            if case.topic == Topic.ZERO_LENGTH and needs_length:
                self.unchecked.append(case.name)
            else:
                chosen.append(case)
        return chosen

    def _calls_of(self, case: Case, turn: int) -> list[Shared]:
        """With every target, or with each in turn if the kernel has the dynamics in it too."""
        takes_loads = self.kernel.takes(Role.LOADS)
        count = len(self.cases.loads) if takes_loads and case.has_loads else 0
        frames = [i for i, target in enumerate(self.targets) if "position" in target.provides]
        if self.kernel.takes(Role.TARGETS):  # Once with none, and never in the order of their ids.
            return [Shared(() if turn == 2 else tuple(reversed(frames)), count)]
        if not self.kernel.takes(Role.BODY):
            return [Shared(None, count)]
        if not takes_loads:
            return [Shared(frame, count) for frame in frames]
        return [Shared(frames[-1 - turn % len(frames)], count)] if frames else []

    def _arguments(self, case: Case, shared: Shared) -> list[Matrix]:
        """Each argument takes the next value of its role, and a gradient's weights are random."""
        by_role: dict[Role, list[Matrix]] = {
            Role.POSITION: [case.state.q, case.other_position],
            Role.TANGENT: [case.state.qd, *case.tangents],
            Role.DURATION: [np.array([case.duration])],
            Role.FLAGS: [case.active],
        }
        named, arguments = _NUMBERS | {"controls": case.controls}, self.kernel.arguments
        named |= limits(self.rule.base, case.state)
        if self.rule.base == "function":
            place = self.cases.all.index(case)
            for n, x in enumerate(self.function.arguments):
                named[x.identifier] = argument_value(x, case, (place, n))
        if weights := [
            p.for_targets(target_count(shared.target)) for p in arguments if p.adjoint_of
        ]:
            rng = np.random.default_rng(0)
            named |= {p.name: rng.normal(size=p.size) for p in weights}
        return [named[p.name] if p.name in named else by_role[p.role].pop(0) for p in arguments]

    def _call(self, cases: Sequence[Case], shared: Shared, rows: Any = 0) -> list[Matrix]:
        """`rows` indexes the cases: one number is a single call, and an array a batch."""
        loads = self.cases.loads[: shared.load_count]
        by_argument = zip(*(self._arguments(case, shared) for case in cases), strict=True)
        arguments = [np.array(values)[rows] for values in by_argument]
        settings = {
            name: np.array([case.state.settings[name] for case in cases])[rows]
            for name in cases[0].state.settings
        }
        outputs = self.subject.call(self.kernel, arguments, settings, shared.target, loads)
        shapes = output_shapes(self.kernel, shared.target, len(loads))
        return [np.reshape(x, (np.size(rows), *s)) for x, s in zip(outputs, shapes, strict=True)]

    def _on_lanes(self, cases: Sequence[Case], shared: Shared) -> dict[Case, list[Matrix]]:
        """Each case's results in every lane, with other cases in the neighbouring lanes."""
        if not self.subject.has_batches or not cases:
            return {}
        rows = np.add.outer(np.arange(len(cases)), np.arange(MOST_LANES)).ravel() % len(cases)
        try:
            outputs = self._call(cases, shared, rows)
        except SolverError as refusal:
            self.errors.append((math.inf, f"refused in a batch only: {refusal}"))
            return {}
        return {case: [output[rows == i] for output in outputs] for i, case in enumerate(cases)}

    def _error(self, case: Case, shared: Shared, outputs: list[Matrix]) -> float:
        rule, state, allowance = self.rule, case.state, case.allowance
        if rule.solves_constraints:
            if state.rows.is_nearly_singular:
                raise NoAnswerError(NEARLY_SINGULAR)
            allowance = max(allowance, ROUNDING_GAIN * state.rows.rounding / self.tolerance)
        if (
            rule.has_contacts
            and held_rows(state.reference, state.q, case.active).is_nearly_singular
        ):
            raise NoAnswerError("the contacts are nearly dependent")
        keywords: dict[str, Any] = {"loads": self.cases.loads} if shared.load_count else {}
        if isinstance(shared.target, tuple):
            keywords["targets"] = [self.targets[i].name for i in shared.target]
        elif shared.target is not None:
            keywords["target"] = self.targets[shared.target].name
        call = KernelCall(
            self.kernel,
            rule.function,
            state,
            self.variant,
            self._arguments(case, shared),
            keywords,
            max(self.least_size, case.least_size),
            self.tolerance * allowance,
            self.cases.rng,
        )
        names = [output.name for output in self.kernel.outputs]
        error = rule.compare(call, dict(zip(names, outputs, strict=True)))
        if error > call.tolerance and rule.is_soft_step and _diverges(call):
            raise NoAnswerError("the step diverges")
        has_shapes = Topic.TOUCH in rule.topics
        if error > call.tolerance and has_shapes and (doubt := self.cases.judge.doubt(state)):
            raise NoAnswerError(doubt)
        return error / allowance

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
            return NEARLY_SINGULAR
        if status == Status.FLAT_DISC and has_flat_disc(state.scene):
            return "a disc lies flat"
        if status == Status.TOO_MANY_CONTACTS and self.cases.judge.overflows(state):
            return "the contacts overflow the pool"
        if status == Status.TOO_MANY_CONTACTS:
            return self.cases.judge.doubt(state)
        if status == Status.OVERFLOW:
            shapes = output_shapes(self.kernel, shared.target, shared.load_count)
            try:
                self._error(case, shared, [np.zeros((1, *shape)) for shape in shapes])
            except NoAnswerError as reason:
                return str(reason)
        return ""


def _main_step(manifest: Manifest, family: str) -> Kernel:
    """That of the model's own method, if it has that. All methods share the collision routines."""
    own = (manifest.scene.method,) if manifest.scene else ()
    return max((k for k in manifest.kernels if k.family == family), key=lambda k: k.variant == own)


def _diverges(call: KernelCall) -> bool:
    """Runge-Kutta's stages can run away from shapes deep in one another."""
    _, qd, _, _, dt = inputs = call.arguments[:5]
    change = replace(call, arguments=inputs).expected()[1] - qd
    return bool(np.abs(change * dt).max() > _RUNAWAY)


def _is_singular(state: State, round_off: float) -> bool:
    """On the motions that the constraints allow."""
    M, Z = state.rows.reduced_mass(state.mass_matrix), state.rows.motions
    if not len(diagonal := np.abs(np.diag(M))):
        return False
    if diagonal.min() <= 64 * round_off * np.abs(state.mass_matrix).max() * np.abs(Z).max() ** 2:
        return True
    condition = np.linalg.cond(M / np.sqrt(np.outer(diagonal, diagonal)))
    return bool(condition > round_off**-_SINGULAR_DIGITS)
