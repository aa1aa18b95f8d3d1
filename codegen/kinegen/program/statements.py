"""The statements that programs are made of.

A program runs on one batch entry, or on SIMD lanes with one each. An `Index` is the same in every
lane, so only an `Iterate` and a `Call` per lane let lanes differ in what they run, and only a
`lane_index` in where they read and write.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeAlias

from kinegen.program.operands import Buffer, Condition, Index, LoadList, Scalar, Span, Symbol
from kinegen_runtime.package.abi import Status
from kinegen_runtime.package.signature import Parameter

#: A coefficient and the operands that it multiplies.
Term: TypeAlias = tuple[float, tuple[Symbol, ...]]
Argument: TypeAlias = Span | LoadList | Index
Comparison: TypeAlias = Literal["==", "!=", "<", "<=", ">", ">="]


@dataclass(frozen=True, eq=False)
class Let:
    """Binds a temporary to a sum of `terms`, or to a `call` of the function named `primitive`."""

    symbol: Symbol
    operands: tuple[Symbol, ...]
    terms: tuple[Term, ...] = ()
    primitive: str = ""
    call: Scalar = None
    #: Whether the function may have an infinite slope at a finite value, as √x has at 0. The chain
    #: rule then multiplies by `StrongProduct`. Only users' formulas pay for that.
    is_steep: bool = False


@dataclass(frozen=True, eq=False)
class Read:
    symbol: Symbol
    buffer: Buffer
    index: Index
    #: For a gather: the operand that each lane adds to the index. Where negative, the result is 0.
    lane_index: Symbol = None


@dataclass(frozen=True, eq=False)
class Write:
    """Its value is a number, an operand or its negative."""

    buffer: Buffer
    index: Index
    value: Scalar
    accumulate: bool = False
    #: For a scatter, as for a gather. A lane in which it is negative writes nothing.
    lane_index: Symbol = None


@dataclass(frozen=True, eq=False)
class Require:
    """A lane fails with `status + detail` unless its condition holds.

    That ends the innermost iteration for this lane, also from within a call. Outside any
    iteration it ends the kernel for all lanes.
    """

    value: Condition
    status: Status
    detail: Index = 0


@dataclass(frozen=True, eq=False)
class Until:
    """The lanes whose condition holds finish here, with status OK. The innermost loop iterates."""

    value: Condition


@dataclass(frozen=True, eq=False)
class Call:
    program: Program
    arguments: tuple[Argument, ...]
    #: If given, the program runs as scalar code, once for each lane in which this holds.
    per_lane: Condition = None

    def passed(self) -> Iterator[tuple[Parameter, Any]]:
        """Each parameter with its argument."""
        return zip(self.program.arguments, self.arguments, strict=True)


@dataclass(frozen=True, eq=False)
class Switch:
    """Makes the call that `index` selects, if there is one."""

    index: Index
    cases: dict[int, Call]


@dataclass(frozen=True, eq=False)
class Note:
    """A comment."""

    text: str


@dataclass(frozen=True, eq=False)
class Block:
    body: list[Statement] = field(default_factory=list, kw_only=True)


@dataclass(frozen=True, eq=False)
class Repeat(Block):
    counter: Symbol


@dataclass(frozen=True, eq=False)
class Loop(Repeat):
    """Counts over range(start, stop), backwards if `reverse`."""

    start: Index
    stop: Index
    reverse: bool = False


@dataclass(frozen=True, eq=False)
class Chain(Repeat):
    """Visits start, link[start], link[link[start]], ... while that is not negative."""

    start: Index
    link: Buffer
    #: Where the links start in their table. Only adjoint programs have one.
    offset: Index = 0


@dataclass(frozen=True, eq=False)
class Iterate(Repeat):
    """Makes passes until each lane has finished or failed, at most `limit` of them.

    A lane that finishes keeps the values that it has then, and one that fails those from before
    that pass, whatever the body and its calls write later for the other lanes.
    """

    limit: Index
    #: The status of a lane that has done neither by the limit.
    exhausted: Status
    #: Receives each lane's status. Without it, a lane that is not OK fails, as by `Require`.
    status: Span | None = None
    #: Up to this order, differentiating the passes gives the derivatives of what they converge to.
    exact_derivatives: int = 0


@dataclass(frozen=True, eq=False)
class When(Block):
    """Runs if two integers compare so."""

    left: Index
    comparison: Comparison
    right: Index


@dataclass(frozen=True, eq=False)
class Conditional(Block):
    """Runs for all lanes or for none, by a condition."""

    value: Condition


class Branch(Conditional):
    """Runs if the condition holds in any lane."""


@dataclass(frozen=True, eq=False)
class Unless(Conditional):
    """May be skipped where the condition holds, in which case the body must change nothing.

    It runs for all lanes if one of them needs it.
    """

    #: Whether the body is for degenerate cases, and so is left out of the operation count.
    is_rare: bool = False


Statement: TypeAlias = Let | Read | Write | Require | Until | Call | Switch | Note | Block


@dataclass
class Rules:
    """A routine's own derivatives, for forward and reverse mode. All its programs share them.

    So a rule also counts if its module is imported after a program was recorded.
    """

    derivative: Callable[..., None] | None = None
    adjoint: Callable[..., None] | None = None
    #: Whether all derivatives of its outputs are taken to be zero.
    is_constant: bool = False


@dataclass(frozen=True, eq=False)
class Program:
    """A function of arrays that keeps no state."""

    #: The routine that it comes from, and the values that were fixed while deriving it.
    routine: str
    fixed: tuple[object, ...] = ()
    summary: str = ""
    #: What stands for each parameter in the body. The settings come first.
    arguments: Mapping[Parameter, Argument] = field(default_factory=dict)
    body: list[Statement] = field(default_factory=list)
    scratch: list[Buffer] = field(default_factory=list)
    rules: Rules = field(default_factory=Rules)
    #: What the routine was derived for, which its rules get too.
    subject: Any = None
    #: How often it has been linearized.
    order: int = 0

    @property
    def name(self) -> str:
        return "_".join(map(str, (self.routine, *self.fixed)))

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return tuple(self.arguments)

    @cached_property
    def callees(self) -> list[Program]:
        return called(self.body)

    @cached_property
    def can_fail(self) -> bool:
        return can_fail(self.body)


def walk(body: list[Statement]) -> Iterator[Statement]:
    """Every statement, at any depth."""
    for statement in body:
        yield statement
        if isinstance(statement, Block):
            yield from walk(statement.body)
        elif isinstance(statement, Switch):
            yield from statement.cases.values()


def called(body: list[Statement], *, per_lane: bool | None = None) -> list[Program]:
    """The programs of all calls, or only of those that are or are not `per_lane`."""
    calls = (s for s in walk(body) if isinstance(s, Call))
    return list(dict.fromkeys(c.program for c in calls if per_lane != (c.per_lane is None)))


def can_fail(body: list[Statement]) -> bool:
    return any(map(_can_fail, body))


def _can_fail(statement: Statement) -> bool:
    match statement:
        case Call(program):
            return program.can_fail
        case Switch(_, cases):
            return any(map(_can_fail, cases.values()))
        case Iterate(exhausted=exhausted, status=status, body=body):
            return status is None and (exhausted != Status.OK or can_fail(body))
        case Block(body=body):
            return can_fail(body)
    return isinstance(statement, Require)


def can_finish(body: list[Statement]) -> bool:
    """Whether it has an `Until` of the iteration around it."""
    nested = (s.body for s in body if isinstance(s, Block) and not isinstance(s, Repeat))
    return any(isinstance(s, Until) for s in body) or any(map(can_finish, nested))
