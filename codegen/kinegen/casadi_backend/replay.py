"""Runs a program in Python, on numbers and on CasADi's scalar expressions.

Integers are known, so loops unroll and calls are inlined. Whatever is a number folds.
"""

from __future__ import annotations

import math
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import casadi as ca
import numpy as np

from kinegen.casadi_backend.values import Value, add, known, primitive, select
from kinegen.program import operands as op
from kinegen.program import statements as st
from kinegen.program.inline import Frame
from kinegen.program.operands import Scalar
from kinegen_runtime.package.abi import Status

#: KG_ROUND_OFF of the generated C, in double precision.
_ROUND_OFF = 32 * float(np.finfo(float).eps)


class Iterates(Exception):
    """The program repeats something until it converges, which no expression can."""


@dataclass
class Replay:
    """One call of a kernel.

    Numbers take the branches that compiled code does. An expression takes every branch but the
    rare ones, which can be many times larger than the rest: of those, only the ones in `rare`.
    """

    targets: Sequence[int] = ()
    rare: Container[st.Unless] = ()
    #: The rare branches that numbers have taken.
    taken: set[st.Unless] = field(default_factory=set)
    #: The conditions under which the results hold.
    conditions: list[Value] = field(default_factory=list)
    #: The first check that a number has failed.
    failure: Status | None = None
    #: The condition under which the present statement runs.
    mask: Value = 1.0

    def call(self, program: st.Program, arguments: Sequence[Any]) -> None:
        """An argument is a `Memory`, an integer, or the list of loads."""
        _Frame(self, program, arguments).run(program.body)

    def require(self, holds: Value, status: Status) -> None:
        holds = select(self.mask, holds, 1.0)
        if not isinstance(holds, float):
            self.conditions.append(holds)
        elif not holds:
            self.failure = self.failure or status

    def enters(self, block: st.Unless, value: Value) -> bool:
        if isinstance(value, float):
            if block.is_rare and not value:
                self.taken.add(block)
            return not value
        if block.is_rare and block not in self.rare:
            self.conditions.append(select(self.mask, value, 1.0))
            return False
        return True

    def where(self, holds: Value) -> Iterator[None]:
        """Yields once, with writes and checks masked by a condition, unless that is false."""
        if isinstance(holds, float) and not holds:
            return
        outer, self.mask = self.mask, select(holds, self.mask, 0.0)
        yield
        self.mask = outer


class _Frame(Frame):
    """The variables of one call of a program."""

    def __init__(self, replay: Replay, program: st.Program, arguments: Sequence[Any]) -> None:
        super().__init__(program, arguments, replay.targets, math.nan)
        self.replay = replay
        self.temporaries: dict[int, Value] = {}

    def run(self, body: list[st.Statement]) -> None:
        for statement in body:
            match statement:
                case st.Let(op.IndexVariable(_, least, greatest) as symbol, call=call):
                    value = known(self._value(call.args[0]))
                    self.integers[symbol] = int(min(value, greatest)) if value > least else least
                case st.Let(symbol, _, terms, ""):
                    self.temporaries[symbol.number] = self._sum(terms)
                case st.Let(symbol, _, _, name, call, is_steep):
                    given = map(self._value, call.args)
                    self.temporaries[symbol.number] = primitive(name, *given, is_steep=is_steep)
                case st.Read(symbol, buffer):
                    reads = (select(c, self.read(buffer, i), 0.0) for i, c in self._at(statement))
                    self.temporaries[symbol.number] = reduce(add, reads, 0.0)
                case st.Write(buffer, _, value, accumulate):
                    (values, start), value = self.memory[buffer], self._value(value)
                    for index, is_here in self._at(statement):
                        old = values[start + index]
                        new = add(old, value) if accumulate else value
                        is_written = select(self.replay.mask, is_here, 0.0)
                        values[start + index] = select(is_written, new, old)
                case st.Require(value, status):
                    self.replay.require(self._value(value), status)
                case st.Call(program, arguments, per_lane):
                    for _ in self.replay.where(1.0 if per_lane is None else self._value(per_lane)):
                        self.replay.call(program, [*map(self.argument, arguments)])
                case st.Switch(index, cases):
                    if chosen := cases.get(self.index(index)):
                        self.run([chosen])
                case st.Iterate() | st.Until():
                    raise Iterates
                case st.Block():
                    for _ in self._passes(statement):
                        self.run(statement.body)
                case st.Note():
                    pass
                case _:
                    raise TypeError(statement)

    def _at(self, access: st.Read | st.Write) -> list[tuple[int, Value]]:
        """Each index that a statement may use, with the condition that it does."""
        index = self.index(access.index)
        offset = 0.0 if access.lane_index is None else self._operand(access.lane_index)
        if isinstance(offset, float):
            return [(index + int(offset), 1.0)] if offset >= 0 else []
        return [(index + n, ca.eq(offset, n)) for n in range(access.buffer.size - index)]

    def _passes(self, block: st.Block) -> Iterator[None]:
        """Yields before each run of a block's body."""
        match block:
            case st.Branch(value):
                yield from self.replay.where(self._value(value))
            case st.Unless(value):
                if self.replay.enters(block, self._value(value)):
                    yield
            case _:
                yield from self.passes(block)

    def _sum(self, terms: Sequence[st.Term]) -> Value:
        constant, total = 0.0, None
        for weight, factors in terms:
            unknown = []
            for value in map(self._operand, factors):
                if isinstance(value, float):
                    weight *= value
                else:
                    unknown.append(value)
            if not unknown:
                constant += weight
            elif weight:
                product = math.prod(unknown[1:], start=unknown[0])
                if abs(weight) != 1:
                    product = abs(weight) * product
                if total is None:
                    total = product if weight > 0 else -product
                else:
                    total = total + product if weight > 0 else total - product
        return constant if total is None else add(total, constant)

    def _value(self, value: Scalar) -> Value:
        """Of a number, an operand or its negative."""
        if value.is_Symbol:
            return self._operand(value)
        if value.is_Boolean:
            return float(bool(value))
        return float(value) if value.is_Number else -self._operand(-value)

    def _operand(self, operand: op.Symbol) -> Value:
        match operand:
            case op.Temporary():
                return self.temporaries[operand.number]
            case op.Entry(buffer, index):
                return self.read(buffer, index)
            case op.LoadEntry(load, part, component):
                return self.loads[self.index(load)][part.name][component]
            case op.Broadcast(index):
                return float(self.index(index))
            case op.RoundOff():
                return _ROUND_OFF
        raise TypeError(operand)
