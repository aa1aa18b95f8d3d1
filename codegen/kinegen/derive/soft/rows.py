"""The constraints of a problem in memory, in groups that one loop can work through.

A constraint is one row, or the `condim` rows of a contact. It has J, a_ref and a stiffness 1/R,
which is zero in the lanes where it is inactive. A hard row has no law and no stiffness: the solver
holds J a = a_ref exactly.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from kinegen.derive.algebra.spatial import Force, Motion
from kinegen.derive.algebra.vectors import Vector, dot
from kinegen.derive.joints.base import Values
from kinegen.derive.soft import laws
from kinegen.derive.soft.laws import Law, LinearizedLaw
from kinegen.program.arrays import Array, Table
from kinegen.program.operands import Condition, Index, Scalar
from kinegen.program.recorder import let, loop, note, unless
from kinegen.program.reductions import clipped

#: The layout of a constraint's first numbers. Its a_ref and its J follow.
_IS_INACTIVE, _STIFFNESS, _STIFFNESS_RATIO, _COEFFICIENT, _Z_ROUND_OFF, _HEAD = range(6)
#: Above this stiffness ratio a row's tolerance in z shrinks, so that the one in force stays.
_USUAL_STIFFNESS_RATIO = 30

Inputs = TypeVar("Inputs")


class JointAndBodyVector(NamedTuple):
    """A motion or a force: by coordinate, and as a spatial vector for each body with contacts."""

    joints: Array
    bodies: Array


@dataclass(frozen=True)
class ConstraintKind:
    name: str
    law: Law
    dimension: int = 1
    is_contact: bool = False
    is_hard: bool = False
    may_be_inactive: bool = False
    #: Whether its two bodies may have different subtree origins. J is about the first one's.
    is_shifted: bool = False
    #: The entries of J, by row and column, that are zero in every state.
    zeros: frozenset[tuple[int, int]] = frozenset()


@dataclass
class Group:
    """Constraints of one kind, each on `width` coordinates or, for contacts, moving bodies."""

    problem: str
    kind: ConstraintKind
    width: int
    #: The coordinates or bodies of each constraint. A contact's force acts on its first body.
    ends: list[tuple[int, ...]] = field(default_factory=list)
    #: Its offsets in the problem's numbers, and in a vector with an entry for each row.
    start: int = 0
    first_row: int = 0

    def __post_init__(self) -> None:
        #: How many numbers a constraint has.
        self.size = _HEAD + self.kind.dimension + len(self.entries)
        #: From one constraint to the next, in the problem's numbers and in its rows.
        self.stride = self.size
        self.row_stride = self.kind.dimension

    @property
    def J_shape(self) -> tuple[int, int]:
        return self.kind.dimension, 6 if self.kind.is_contact else self.width

    @cached_property
    def entries(self) -> list[tuple[int, int]]:
        """The entries of J that are stored."""
        return [(i, j) for i, j in np.ndindex(self.J_shape) if (i, j) not in self.kind.zeros]

    @property
    def is_in_tree(self) -> bool:
        """Whether its JᵀDJ adds to the inertia of one body or one coordinate."""
        return self.width == 1

    @property
    def title(self) -> str:
        noun = "body" if self.kind.is_contact else "coordinate"
        where = f"on one {noun}" if self.is_in_tree else f"between {self.width} of them"
        return f"Each {self.kind.name.replace('_', ' ')} {where}."

    @cached_property
    def table(self) -> Table:
        name = f"{self.problem}_{self.kind.name}_{self.width}"
        noun = "body" if self.kind.is_contact else "dof"
        return Table(name, self.title, [end for ends in self.ends for end in ends], noun=noun)

    def ends_of(self, item: Index) -> list[Index]:
        return [self.table[item * self.width + n] for n in range(self.width)]

    def constraint(self, numbers: Array, index: Index) -> Constraint:
        return Constraint(self, numbers, index, self.ends_of(index), numbers[:0])

    def active(self, numbers: Array) -> Iterator[Constraint]:
        """In a loop of the program: each constraint that is active in any lane."""
        note(self.title)
        with loop(0, len(self.ends)) as index:
            constraint = self.constraint(numbers, index)
            with unless(constraint.is_inactive) if self.kind.may_be_inactive else nullcontext():
                yield constraint


class Constraint:
    """A view of one constraint's numbers."""

    def __init__(
        self, group: Group, numbers: Array, index: Index, ends: list[Index], shift: Array
    ) -> None:
        """`shift` leads from the second body's subtree origin to the first one's."""
        self.group, self.kind, self.index = group, group.kind, index
        self.ends, self.shift = ends, shift
        self._numbers = numbers[group.start :].reshaped(1, group.stride)[index][: group.size]

    def write(
        self,
        J: Sequence[Values],
        reference: Values,
        stiffness: Scalar,
        *,
        inverse_inertia: Scalar = 0,
        coefficient: Scalar = 0,
        z_round_off: Scalar = 0,
    ) -> None:
        """`coefficient` is the law's. Within `z_round_off` of zero, the sign of z is unknown."""
        stiffness, usual = let(stiffness), _USUAL_STIFFNESS_RATIO
        ratio = let(stiffness * inverse_inertia)
        z_round_off = let(usual * z_round_off / clipped(ratio, usual, math.inf))
        head, entries = (stiffness, ratio, coefficient, z_round_off), self.group.entries
        self._numbers[_STIFFNESS:].write((*head, *reference, *(J[i][j] for i, j in entries)))

    @property
    def is_inactive(self) -> Condition:
        """Where this holds in every lane, its other numbers are neither written nor read."""
        return self._numbers.booleans[_IS_INACTIVE]

    @is_inactive.setter
    def is_inactive(self, condition: Condition) -> None:
        self._numbers.booleans[_IS_INACTIVE] = condition

    @cached_property
    def stiffness(self) -> Scalar:
        return self._numbers[_STIFFNESS]

    @property
    def stiffness_ratio(self) -> Scalar:
        """Inverse inertia / R: about the factor by which it worsens the Hessian's condition."""
        return self._numbers[_STIFFNESS_RATIO]

    @cached_property
    def coefficient(self) -> Scalar:
        return self._numbers[_COEFFICIENT]

    @property
    def z_round_off(self) -> Scalar:
        return self._numbers[_Z_ROUND_OFF]

    @cached_property
    def reference(self) -> list[Scalar]:
        return list(self._numbers[_HEAD : _HEAD + self.kind.dimension])

    def shift_reference(self, row: int, change: Scalar) -> None:
        self._numbers.add_at(_HEAD + row, change)

    @cached_property
    def J(self) -> list[list[Scalar]]:
        """A contact's rows are wrenches. Any other row has a coefficient for each of its ends."""
        rows, columns = self.group.J_shape
        stored = dict(zip(self.group.entries, self._numbers[_HEAD + rows :], strict=True))
        return [[stored.get((i, j), 0) for j in range(columns)] for i in range(rows)]

    def part_of(self, per_row: Array) -> Array:
        """Its entries of a vector that has one for each row of the problem."""
        own = per_row[self.group.first_row :].reshaped(1, self.group.row_stride)[self.index]
        return own[: self.kind.dimension]  # type: ignore[no-any-return]

    def law_at(self, z: Array | Values) -> LinearizedLaw:
        return self.kind.law(list(z), self.coefficient)

    def point(self, z: Values) -> Values:
        """A point with the same linearisation as z, in the form that `law_at_point` takes."""
        return laws.normalized(z) if self.kind.law is laws.ellipse else z

    def law_at_point(self, point: Array) -> LinearizedLaw:
        law = laws.normalized_ellipse if self.kind.law is laws.ellipse else self.kind.law
        return law(list(point), self.coefficient)

    def force(self, z: Values) -> list[Scalar]:
        """f(z), per unit of stiffness."""
        if self.kind.law is laws.ellipse:
            return laws.cone_force(z, self.coefficient)
        return self.law_at(z).force(z)

    def times_J(self, x: JointAndBodyVector) -> list[Scalar]:
        if self.kind.is_contact:
            motion = [*relative_motion(x.bodies, self.ends, self.shift)]
        else:
            motion = [x.joints[k] for k in self.ends]
        return [let(dot(row, motion)) for row in self.J]

    def z(self, a: JointAndBodyVector) -> list[Scalar]:
        return [let(Ja - a_ref) for Ja, a_ref in zip(self.times_J(a), self.reference, strict=True)]

    def times_J_transposed(self, force: Values) -> list[Scalar]:
        """Jᵀ f / R, for a force f per unit of stiffness."""
        f = [let(self.stiffness * entry) for entry in force]
        return [let(dot(column, f)) for column in zip(*self.J, strict=True)]

    def add_force(self, force: Values, out: JointAndBodyVector) -> None:
        """Add Jᵀ f / R to its coordinates, or to its first body and the reaction to its second."""
        efforts = self.times_J_transposed(force)
        if self.kind.is_contact:
            action = Force.of(efforts)
            reaction = action.about(-Vector(self.shift)) if self.kind.is_shifted else action
            for body, wrench in zip(self.ends, (action, reaction * -1), strict=False):
                out.bodies[body].add(wrench)
        else:
            for k, effort in zip(self.ends, efforts, strict=True):
                out.joints.add_at(k, effort)

    def hessian(self, law: LinearizedLaw) -> list[Scalar]:
        """The upper triangle of JᵀDJ / R, by rows."""
        D = [[let(self.stiffness * x) for x in row] for row in law.D]
        columns = list(zip(*self.J, strict=True))
        DJ = [[let(dot(row, column)) for row in D] for column in columns]
        return [dot(column, product) for m, column in enumerate(columns) for product in DJ[m:]]


def relative_motion(motions: Array, ends: Sequence[Index], shift: Iterable[Scalar]) -> Motion:
    """That of a contact's first body relative to its second, or to the ground."""
    first, *second = (Motion.of(motions[body]) for body in ends)
    if offset := [*shift]:
        second = [second[0].at(Vector(offset))]
    return (first - second[0]).bound() if second else first


class HardRow(NamedTuple):
    """R · a = c."""

    number: Index
    c: Scalar
    R: Array


#: Gives a source's constraints by their index in it.
Rows = Callable[[Index], Constraint]


@dataclass(frozen=True)
class Source(Generic[Inputs]):
    """Some constraints of one group, and the function that writes their numbers."""

    kind: ConstraintKind
    ends: Sequence[tuple[int, ...]]
    write: Callable[[Inputs, Rows], None]
    #: The scene's record that they come from, if sensors read their forces.
    item: object = None


class PooledGroups(Protocol):
    """Groups that lay out and write their own part of a problem: its first numbers and rows."""

    size: int
    row_count: int

    @property
    def groups(self) -> Sequence[Group]: ...


class Problem(Generic[Inputs]):
    """The layout of the constraints in min ½ aᵀM a - τᵀa + Σ s(J a - a_ref)."""

    def __init__(
        self, name: str, sources: Iterable[Source[Inputs]], pooled: PooledGroups | None = None
    ) -> None:
        groups: dict[tuple[ConstraintKind, int], Group] = {}
        #: Each source with its group, and the index of its first constraint in that.
        self._sources = []
        for source in sources:
            key = source.kind, len(source.ends[0])
            group = groups.setdefault(key, Group(name, *key))
            self._sources.append((source, group, len(group.ends)))
            group.ends += source.ends
        self.groups = list(groups.values())
        self.size, self.row_count = (pooled.size, pooled.row_count) if pooled else (0, 0)
        for group in self.groups:
            group.start, group.first_row = self.size, self.row_count
            self.size += len(group.ends) * group.stride
            self.row_count += len(group.ends) * group.kind.dimension
        #: The hard rows, which are not among the `groups`.
        self.hard = next((group for group in self.groups if group.kind.is_hard), None)
        self.groups = [group for group in self.groups if group is not self.hard]
        self.groups += pooled.groups if pooled else []
        self.laws = {group.kind.law for group in self.groups}
        self.has_contacts = any(group.kind.is_contact for group in self.groups)

    def write(self, inputs: Inputs, numbers: Array) -> None:
        for source, group, first in self._sources:
            source.write(inputs, lambda i: group.constraint(numbers, first + i))  # noqa: B023

    def constraints_of(self, item: object, numbers: Array) -> Iterator[Constraint]:
        for source, group, first in self._sources:
            if source.item is item:
                yield from (group.constraint(numbers, first + i) for i in range(len(source.ends)))

    def active(self, numbers: Array) -> Iterator[Constraint]:
        """As `Group.active`, for all groups."""
        for group in self.groups:
            yield from group.active(numbers)

    def hard_rows(self, numbers: Array) -> Iterator[HardRow]:
        """In a loop of the program: each hard row."""
        if group := self.hard:
            rows = numbers[group.start :].reshaped(len(group.ends), group.stride)
            with loop(0, len(rows)) as s:
                yield HardRow(s, rows[s][_HEAD], rows[s][_HEAD + 1 :])

    def hard_part(self, per_row: Array) -> Array:
        """The hard rows' entries of a vector that has one for each row."""
        first, count = (self.hard.first_row, len(self.hard.ends)) if self.hard else (0, 0)
        return per_row[first : first + count]  # type: ignore[no-any-return]
