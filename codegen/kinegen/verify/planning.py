"""Checks the kernels of the feature "planning", by problems whose answers follow from one state.

The reference finds the least distance there, among the model's pairs and some spheres. A motion
through that state must collide at a margin just above it, and a short one must be free at a margin
that is below it by more than any shape moves.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from kinegen.model.records import Matrix
from kinegen.reference.soft.distances import PlacedPair, gradient, nearest_pairs, placed_pairs
from kinegen.reference.soft.motions import allowance
from kinegen.reference.soft.points import ContactPoint
from kinegen.reference.soft.spheres import moving_shapes, sphere_pairs
from kinegen.verify.cases import Cases
from kinegen.verify.inverse_kinematics import Findings, IkTrial
from kinegen.verify.kernel_trial import LEAST_ROUND_OFFS, MOST_LANES
from kinegen.verify.report import Check
from kinegen.verify.rules import ITERATED
from kinegen.verify.states import State
from kinegen.verify.subject import SPHERES, Subject
from kinegen_runtime import SolverError
from kinegen_runtime.package.manifest import Kernel
from kinegen_runtime.package.signature import Role

#: The reference is slow, so there are only this many spheres, each beside some shape.
_SPHERE_COUNT = 5
#: How far a margin is from the least distance, as a fraction of that pair's size.
_OFFSET = 1e-3
#: The most that a coordinate changes in a long motion and in a short one, in radians or metres.
_LONG, _SHORT = 0.5, 0.01
#: The time at which a motion passes through the state.
_PASSING = 0.41


def check(subject: Subject, kernel: Kernel, cases: Cases) -> Check:
    tolerance = max(ITERATED, LEAST_ROUND_OFFS * subject.round_off)
    name, findings = kernel.family.removesuffix("_with_spheres"), list[tuple[float, str]]()
    unchecked = []
    for state in cases.ordinary[:2]:
        trial = _Trial(subject, kernel, state, cases.rng, tolerance)
        try:
            if "ik" in name.split("_"):
                ik = IkTrial(subject, state, cases.rng, tolerance)
                unchecked += [f"an ordinary state, where {ik.obstacle}"] if ik.obstacle else []
                findings += () if ik.obstacle else trial.clearance(ik)
            else:
                findings += getattr(trial, name)()
        except SolverError as refusal:
            findings.append((math.inf, f"refused: {refusal}"))
    label, skipped = kernel.name, tuple(dict.fromkeys(unchecked))
    if not findings:
        return Check(label, math.nan, tolerance, "", skipped, False)
    error, where = max(findings, key=lambda x: np.nan_to_num(x[0], nan=math.inf))
    return Check(label, error, tolerance, "" if error <= tolerance else where, skipped)


def _size(pair: PlacedPair) -> float:
    return pair.first.geom.radius + pair.second.geom.radius


def _must(is_true: object, otherwise: str) -> tuple[float, str]:
    return 0.0 if is_true else math.inf, otherwise


class _Trial:
    """Each public method checks the kernels of its name."""

    def __init__(
        self,
        subject: Subject,
        kernel: Kernel,
        state: State,
        rng: np.random.Generator,
        tolerance: float,
    ) -> None:
        self._subject, self._kernel, self._rng = subject, kernel, rng
        self._state, self._reference, self._q = state, state.reference, state.q
        self._fraction = max(_OFFSET, 10 * tolerance)

    def collides(self) -> Findings:
        for sign, fault in (1, "a collision is missed"), (-1, "a free configuration collides"):
            for (flag,) in self._results(self._q, self._margin(sign)):
                yield _must(flag == (sign > 0), fault)

    def motion_collides(self) -> Findings:
        for (flag,) in self._results(*self._ends(_LONG), self._margin(1)):
            yield _must(flag == 1, "a motion steps over a collision")
        ends = self._ends(_SHORT)
        margin = self._margin(-1) - allowance(self._reference, self._q, ends)
        for (flag,) in self._results(*ends, margin):
            yield _must(flag == 0, "a free motion collides")

    def distance(self) -> Findings:
        pairs = {pair.ids: pair for pair in self._pairs(self._q)}
        for distance, slopes, ids, points in self._results(self._q):
            yield from self._compare(pairs, self._nearest[1], (distance, slopes, ids, points))

    def distances(self) -> Findings:
        """Only the rows of the spheres. The others are those of the kernel without them."""
        groups = sphere_pairs(self._reference, self._q, self._spheres)
        within = min(max(pair.bound for pair in group) for group in groups) / 2
        for results in self._results(self._q, within):
            rows = zip(
                *(x.reshape(-1, n)[-len(groups) :] for x, n in self._widths(results)), strict=True
            )
            for group, row in zip(groups, rows, strict=True):
                found = [contact for pair in group if (contact := pair.within(within))]
                if found:
                    least = min(found, key=lambda contact: contact.distance)
                    yield from self._compare({pair.ids: pair for pair in group}, least, row)
                else:
                    is_blank = [*row[2]] == [group[0].ids[0], -1] and not np.any([*row[1], *row[3]])
                    yield _must(is_blank, "a sphere beyond the range is listed")
                    yield abs(row[0].item() - within) / _size(group[0]), "the range is wrong"

    def clearance(self, ik: IkTrial) -> Findings:
        """Within the limits: on the state's goals, and without goals from a start too near."""
        self._q = ik.q
        (pair, contact), reference = self._nearest, self._reference
        plain = replace(ik.plain, settings=self._settings, clearance=self._margin(-1))
        slopes = gradient(reference, ik.q, pair, contact)
        step = -3 * self._fraction * _size(pair) * slopes / max(float(slopes @ slopes), 1e-300)
        nearer = reference.integrate(ik.q, step / max(1, np.abs(step).max() / _SHORT))
        for problem, fault in (
            (plain, "a goal that keeps the clearance is not reached"),
            (replace(plain, q0=nearer, goals={}), "a start that is too near is not moved clear"),
            (replace(plain, clearance=self._margin(1)), ""),
        ):
            q, is_solved, _ = self._subject.solve_ik(problem)
            yield _must(is_solved or not fault, fault)
            if is_solved:
                assert problem.clearance is not None
                least = nearest_pairs(self._pairs(q), 1)[0][1].distance
                yield max(problem.clearance - least, 0) / _size(pair), "an answer is too near"
            if is_solved and problem.goals:
                yield ik.miss(problem, q) / ik.size - ik.rounding, "a goal is missed"

    @cached_property
    def _spheres(self) -> Matrix:
        """A centre and a radius in each row. Some overlap their shapes."""
        if not self._kernel.takes(Role.SPHERES):
            return np.zeros((0, 4))
        shapes, rows = moving_shapes(self._reference, self._q), []
        for k in self._rng.integers(len(shapes), size=_SPHERE_COUNT):
            way, size = self._rng.normal(size=3), shapes[k].geom.radius
            way *= size * self._rng.uniform(0.8, 1.6) / np.linalg.norm(way)
            rows.append([*(shapes[k].p + way), size * self._rng.uniform(0.05, 0.3)])
        return np.array(rows)

    @property
    def _settings(self) -> dict[str, Matrix]:
        return self._state.settings | ({SPHERES: self._spheres} if len(self._spheres) else {})

    def _pairs(self, q: Matrix) -> list[PlacedPair]:
        groups = sphere_pairs(self._reference, q, self._spheres)
        return placed_pairs(self._reference, q) + [pair for group in groups for pair in group]

    @cached_property
    def _nearest(self) -> tuple[PlacedPair, ContactPoint]:
        return nearest_pairs(self._pairs(self._q), 1)[0]

    def _margin(self, sign: int) -> float:
        pair, contact = self._nearest
        return contact.distance + sign * self._fraction * _size(pair)

    def _ends(self, length: float) -> list[Matrix]:
        way = self._rng.uniform(-length, length, self._reference.dof)
        return [self._reference.integrate(self._q, way * (t - _PASSING)) for t in (0, 1)]

    def _results(self, *arguments: Matrix | float) -> Iterator[list[Matrix]]:
        """The flat outputs of a single call, and then the distinct ones of a batch's lanes."""
        given, seen = [np.atleast_1d(x) for x in arguments], set()
        for lead in [(), (MOST_LANES,)][: 1 + self._subject.has_batches]:
            rows = [np.tile(x, (*lead, 1)) for x in given]
            outputs = self._subject.call(self._kernel, rows, self._settings, None, ())
            for row in zip(*(np.reshape(x, (math.prod(lead), -1)) for x in outputs), strict=True):
                if (key := np.concatenate(row).tobytes()) not in seen:
                    seen.add(key)
                    yield list(row)

    def _widths(self, results: list[Matrix]) -> Iterator[tuple[Matrix, int]]:
        return zip(results, (1, self._reference.dof, 2, 6), strict=True)

    def _compare(
        self, pairs: dict[tuple[int, int], PlacedPair], least: ContactPoint, row: Sequence[Matrix]
    ) -> Findings:
        """Of pairs that are equally near, any will do. Only a sphere's points are unique."""
        distance, slopes, ids, points = row
        if not (pair := pairs.get(tuple(ids))) or not (contact := pair.within(math.inf)):
            yield math.inf, "the pair is not one that may touch"
            return
        size = max(_size(pair), abs(contact.distance))
        yield abs(contact.distance - least.distance) / size, "another pair is nearer"
        yield abs(distance.item() - contact.distance) / size, "the distance is wrong"
        if pair.second.geom.kind == "sphere":
            ends = contact.point + np.outer((-0.5, 0.5), contact.distance * contact.normal)
            expected = gradient(self._reference, self._q, pair, contact)
            yield np.abs(points - ends.ravel()).max() / size, "the points are wrong"
            scale = np.abs(expected).max(initial=size)
            yield np.abs(slopes - expected).max() / scale, "the gradient is wrong"
