"""The statements that programs are made of."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import sympy as sp

if TYPE_CHECKING:
    from kinegen.program.arrays import Array, Table

#: A SymPy expression or a Python number.
Scalar: TypeAlias = Any
#: An integer, or a SymPy expression of loop counters and table entries.
Index: TypeAlias = Any
Symbol: TypeAlias = Any
#: A coefficient and the symbols that it multiplies.
Term: TypeAlias = tuple[float, tuple[Symbol, ...]]


def constant(value: Scalar) -> Scalar:
    """A SymPy number: an integer if it is exactly one, so that zeros and ones fold."""
    number = float(value)
    return (
        sp.Integer(int(number)) if number.is_integer() and abs(number) < 2**31 else sp.Float(number)
    )


@dataclass(frozen=True, eq=False)
class Let:
    """Binds a symbol to a sum of `terms`, or to a `call` of the function named `primitive`."""

    symbol: Symbol
    operands: tuple[Symbol, ...]
    terms: tuple[Term, ...] = ()
    primitive: str = ""
    call: Scalar = None

    @cached_property
    def value(self) -> Scalar:
        if self.primitive:
            return self.call
        return sp.Add(*(sp.Mul(constant(weight), *factors) for weight, factors in self.terms))


@dataclass(frozen=True, eq=False)
class Read:
    symbol: Symbol
    array: Array
    index: Index


@dataclass(frozen=True, eq=False)
class Write:
    array: Array
    index: Index
    value: Scalar
    accumulate: bool = False


@dataclass(frozen=True, eq=False)
class Require:
    """Stop with a status unless `value` is positive."""

    value: Scalar
    status: Index


@dataclass(frozen=True, eq=False)
class Call:
    program: Program
    arguments: tuple[Any, ...]


@dataclass(frozen=True, eq=False)
class Note:
    """A comment."""

    text: str


@dataclass(eq=False)
class Block:
    body: list[Statement] = field(default_factory=list, kw_only=True)


@dataclass(eq=False)
class Loop(Block):
    """Counts over range(start, stop), backwards if `reverse`."""

    counter: Symbol
    start: Index
    stop: Index
    reverse: bool = False


@dataclass(eq=False)
class Chain(Block):
    """Visits start, link[start], link[link[start]], ... while that is not negative."""

    counter: Symbol
    start: Index
    link: Table


@dataclass(eq=False)
class When(Block):
    """Runs if `left` and `right` compare so. Indices are the same in every SIMD lane."""

    left: Index
    comparison: Literal["==", "!=", ">="]
    right: Index


@dataclass(eq=False)
class Unless(Block):
    """Runs unless `value` is positive. It runs for all SIMD lanes if one of them needs it."""

    value: Scalar


@dataclass(eq=False)
class Switch:
    """Makes the call that `index` selects, if there is one."""

    index: Index
    cases: dict[int, Call]


Statement: TypeAlias = Let | Read | Write | Require | Call | Note | Block | Switch


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: Literal["input", "output", "index", "loads"]
    shape: tuple[int, ...] = ()


@dataclass(eq=False)
class Program:
    """A function of arrays that keeps no state."""

    name: str
    summary: str
    parameters: tuple[Parameter, ...]
    body: list[Statement] = field(default_factory=list)
    scratch: list[Array] = field(default_factory=list)

    @property
    def callees(self) -> list[Program]:
        calls = (s.program for s in walk(self.body) if isinstance(s, Call))
        return list(dict.fromkeys(calls))


def walk(body: list[Statement]) -> Iterator[Statement]:
    """Every statement, at any depth."""
    for statement in body:
        yield statement
        if isinstance(statement, Block):
            yield from walk(statement.body)
        elif isinstance(statement, Switch):
            yield from statement.cases.values()


def operands(statement: Statement) -> tuple[Symbol, ...]:
    """The symbols whose values a statement uses."""
    if isinstance(statement, Let):
        return statement.operands
    if isinstance(statement, Write | Require):
        return tuple(statement.value.free_symbols)
    if isinstance(statement, Block):
        own = statement.value.free_symbols if isinstance(statement, Unless) else ()
        return (*own, *(symbol for inner in statement.body for symbol in operands(inner)))
    return ()
