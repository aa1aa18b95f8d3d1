"""The rows of a problem in memory, in families that one loop can work through.

A constraint is one row, or the `condim` rows of a contact. It has J, a reference acceleration and a
stiffness 1/R, which is zero in the lanes where it is absent.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Generic, TypeVar

import numpy as np

from kinegen.derive.algebra.spatial import Force, Motion
from kinegen.derive.algebra.vectors import Vector, dot
from kinegen.derive.joints.base import Values
from kinegen.derive.soft.columns import UPPER
from kinegen.derive.soft.laws import Law, Piece
from kinegen.model.records import Ground
from kinegen.program.arrays import Array, Table
from kinegen.program.operands import Index, Scalar
from kinegen.program.recorder import let, loop, note, unless
from kinegen.program.reductions import clipped

#: The numbers that every constraint starts with. Its references and its J follow.
_IS_ABSENT, _STIFFNESS, _HARDNESS, _CONSTANT, _SLACK, _HEAD = range(6)
#: A harder row has less slack, so that it hides no larger a force.
_USUAL_HARDNESS = 30

State = TypeVar("State")


@dataclass(frozen=True)
class Both:
    """A motion or a force, by coordinate and for each body that can be touched."""

    joints: Array
    bodies: Array


@dataclass(frozen=True)
class Kind:
    """What the constraints of a family have in common, beside their width."""

    name: str
    law: Law
    dimension: int = 1
    is_contact: bool = False
    may_be_absent: bool = False
    #: Whether its two bodies may have different anchors. J is about the first one's.
    is_shifted: bool = False
    #: The entries of J, by row and column, that are zero in every state.
    zeros: frozenset[tuple[int, int]] = frozenset()


@dataclass
class Family:
    problem: str
    kind: Kind
    #: The coordinates or bodies of each constraint. A contact pushes its first body.
    ends: list[tuple[int, ...]] = field(default_factory=list)
    links: list[Sequence[str | Ground]] = field(default_factory=list)
    #: Where it starts among the problem's numbers, and among its rows.
    start: int = 0
    first_row: int = 0

    @property
    def count(self) -> int:
        return len(self.ends)

    @property
    def width(self) -> int:
        return len(self.ends[0])

    @property
    def stride(self) -> int:
        return _HEAD + self.kind.dimension + len(self.entries) + 3 * self.kind.is_shifted

    @property
    def shape(self) -> tuple[int, int]:
        """Of a constraint's J."""
        return self.kind.dimension, 6 if self.kind.is_contact else self.width

    @cached_property
    def entries(self) -> list[tuple[int, int]]:
        """Those of J that are stored."""
        return [(i, j) for i, j in np.ndindex(self.shape) if (i, j) not in self.kind.zeros]

    @property
    def is_in_tree(self) -> bool:
        """Whether its JᵀDJ belongs to one body or one coordinate."""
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


class Constraint:
    """One of a family."""

    def __init__(self, family: Family, numbers: Array, index: Index) -> None:
        self.family, self._index = family, index
        self.ends = [family.table[index * family.width + n] for n in range(family.width)]
        own = numbers[family.start :].reshaped(family.count, family.stride)[index]
        stop = family.stride - 3 * family.kind.is_shifted
        #: `shift` leads from the second body's anchor to the first one's.
        self._numbers, self.shift = own[:stop], own[stop:]

    def write(
        self,
        jacobian: Sequence[Values],
        reference: Values,
        stiffness: Scalar,
        *,
        weight: Scalar = 0,
        constant: Scalar = 0,
        slack: Scalar = 0,
    ) -> None:
        """`constant` is the law's. Within `slack` of zero, the sign of z is round-off."""
        entries = (jacobian[i][j] for i, j in self.family.entries)
        stiffness = let(stiffness)
        hardness = let(stiffness * weight)
        slack = let(_USUAL_HARDNESS * slack / clipped(hardness, _USUAL_HARDNESS, math.inf))
        head = stiffness, hardness, constant, slack
        self._numbers[_STIFFNESS:].write((*head, *reference, *entries))

    def mark(self, is_absent: Scalar) -> None:
        """Where this is positive in every lane, nothing else is read."""
        self._numbers[_IS_ABSENT] = is_absent

    @property
    def is_absent(self) -> Scalar:
        return self._numbers[_IS_ABSENT]

    @cached_property
    def stiffness(self) -> Scalar:
        return self._numbers[_STIFFNESS]

    @property
    def hardness(self) -> Scalar:
        """Its stiffness beside the inertia that it acts on: what a solve loses in precision."""
        return self._numbers[_HARDNESS]

    @property
    def slack(self) -> Scalar:
        return self._numbers[_SLACK]

    @cached_property
    def reference(self) -> list[Scalar]:
        return list(self._numbers[_HEAD : _HEAD + self.family.kind.dimension])

    @cached_property
    def J(self) -> list[list[Scalar]]:
        """A row has a wrench for a contact, and else a coefficient for each coordinate."""
        rows, columns = self.family.shape
        stored = dict(zip(self.family.entries, self._numbers[_HEAD + rows :], strict=True))
        return [[stored.get((i, j), 0) for j in range(columns)] for i in range(rows)]

    def own(self, per_row: Array) -> Array:
        size = self.family.kind.dimension
        return Array(
            per_row.buffer, (size,), per_row.offset + self.family.first_row + self._index * size
        )

    def piece(self, z: Array | Values) -> Piece:
        return self.family.kind.law(list(z), self._numbers[_CONSTANT])

    def measure(self, x: Both) -> list[Scalar]:
        """J x."""
        if not self.family.kind.is_contact:
            return [let(dot(row, [x.joints[k] for k in self.ends])) for row in self.J]
        relative = self.relative(x.bodies)
        return [let(dot(row, relative)) for row in self.J]

    def relative(self, motions: Array) -> Motion:
        """That of a contact's first body against its second, or against the ground."""
        first, *second = (Motion.of(motions[body]) for body in self.ends)
        if self.family.kind.is_shifted:
            second = [second[0].at(Vector(self.shift))]
        return (first - second[0]).bound() if second else first

    def z(self, a: Both) -> list[Scalar]:
        return [let(Ja - aim) for Ja, aim in zip(self.measure(a), self.reference, strict=True)]

    def wrench(self, force: Values) -> list[Scalar]:
        """Jᵀ f, for a force per unit of stiffness."""
        f = [let(self.stiffness * entry) for entry in force]
        return [let(dot(column, f)) for column in zip(*self.J, strict=True)]

    def push(self, force: Values, out: Both) -> None:
        wrench = self.wrench(force)
        if self.family.kind.is_contact:
            pushed = pulled = Force.of(wrench)
            if self.family.kind.is_shifted:
                pulled = pushed.about(-Vector(self.shift))
            for body, own in zip(self.ends, (pushed, pulled * -1), strict=False):
                out.bodies[body].add(own)
        else:
            for k, effort in zip(self.ends, wrench, strict=True):
                out.joints.add_at(k, effort)

    def stiffen(self, piece: Piece, out: Both) -> None:
        """Add JᵀDJ to its body's inertia, or to its coordinate's."""
        D = Piece([[let(self.stiffness * x) for x in row] for row in piece.slope], piece.intercept)
        columns = list(zip(*self.J, strict=True))
        DJ = [D.stiffness(column) for column in columns]
        if self.family.kind.is_contact:
            out.bodies[self.ends[0]].add(dot(columns[m], DJ[n]) for m, n in UPPER)
        else:
            out.joints.add_at(self.ends[0], dot(columns[0], DJ[0]))


@dataclass(frozen=True)
class Source(Generic[State]):
    """Some constraints of one family, and what fills them in. It reaches them by their index."""

    kind: Kind
    ends: Sequence[tuple[int, ...]]
    write: Callable[[State, Callable[[Index], Constraint]], None]
    #: For each contact, the link that it pushes and the one that it pulls.
    links: Sequence[Sequence[str | Ground]] = ()


class Problem(Generic[State]):
    """Minimise ½ aᵀM a - τᵀa + Σ s(J a - reference) over the constraints of some sources."""

    def __init__(self, name: str, sources: Iterable[Source[State]]) -> None:
        families: dict[tuple[Kind, int], Family] = {}
        #: Each source with its family, and where it starts in that.
        self._sources = []
        for source in sources:
            key = source.kind, len(source.ends[0])
            family = families.setdefault(key, Family(name, source.kind))
            self._sources.append((source, family, family.count))
            family.ends += source.ends
            family.links += source.links
        self.families, self.size, self.row_count = list(families.values()), 0, 0
        for family in self.families:
            family.start, family.first_row = self.size, self.row_count
            self.size += family.count * family.stride
            self.row_count += family.count * family.kind.dimension

    @property
    def laws(self) -> set[Law]:
        return {family.kind.law for family in self.families}

    @property
    def has_contacts(self) -> bool:
        return any(family.kind.is_contact for family in self.families)

    def write(self, state: State, numbers: Array) -> None:
        for source, family, first in self._sources:
            source.write(state, partial(_constraint, family, numbers, first))

    def each(self, numbers: Array, *, in_tree: bool | None = None) -> Iterator[Constraint]:
        """In loops of the program: the constraints that are present in any lane."""
        for family in self.families:
            if in_tree in (None, family.is_in_tree):
                yield from (constraint for _, constraint in present(family, numbers))


def present(family: Family, numbers: Array) -> Iterator[tuple[Index, Constraint]]:
    note(family.title)
    with loop(0, family.count) as index:
        constraint = Constraint(family, numbers, index)
        with unless(constraint.is_absent) if family.kind.may_be_absent else nullcontext():
            yield index, constraint


def _constraint(family: Family, numbers: Array, first: int, index: Index) -> Constraint:
    return Constraint(family, numbers, first + index)
