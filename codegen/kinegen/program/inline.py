"""Records calls as straight code: loops unroll, constants fold, and equal values are shared.

A program whose control flow depends on its data, or that has a derivative rule, stays a call.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import sympy as sp

from kinegen.program import operands as op
from kinegen.program import statements as st
from kinegen.program.arrays import Array, scratch, stored
from kinegen.program.count import operation_count
from kinegen.program.operands import Index, Scalar
from kinegen.program.polynomials import product
from kinegen.program.primitives import CONNECTIVES, PRIMITIVES, Select
from kinegen.program.recorder import current, let, let_formula, note, require
from kinegen_runtime.package.signature import Role

#: A longer program stays a call, so that the caller compiles quickly.
_MOST_INLINED = 20_000
_COMPARISONS: dict[str, Callable[[int, int], bool]] = {"==": operator.eq, "!=": operator.ne}
_COMPARISONS |= {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class Memory(NamedTuple):
    """An array argument: the values from `start` on. None is a value that nothing has written."""

    values: list[Any]
    start: int = 0


class NeedsCall(Exception):
    """A program that cannot be inlined was given loads or targets, which only a caller can pass."""


class Frame:
    """The integers of one call of a program, for an interpreter that knows them all."""

    def __init__(
        self, program: st.Program, arguments: Sequence[Any], targets: Sequence[int], blank: Any
    ) -> None:
        """An argument is a `Memory`, an integer, or a list with the fields of each load."""
        self.memory = {buffer: Memory([blank] * buffer.size) for buffer in program.scratch}
        self.targets = targets
        self.loads: Sequence[Mapping[str, Any]] = ()
        #: The counters and the integer arguments.
        self.integers: dict[op.Symbol, int] = {op.TARGET_COUNT: len(targets)}
        for stand_in, given in zip(program.arguments.values(), arguments, strict=True):
            if isinstance(stand_in, op.Span):
                self.memory[stand_in.buffer] = given
            elif isinstance(stand_in, op.LoadList):
                self.loads, self.integers[op.LOAD_COUNT] = given, len(given)
            elif isinstance(stand_in, op.IntegerArgument):
                self.integers[stand_in] = given

    def passes(self, block: st.Block) -> Iterator[None]:
        """Yields before each run of the body of a block that integers control."""
        match block:
            case st.Loop(counter, start, stop, reverse):
                span = range(self.index(start), self.index(stop))
                for self.integers[counter] in span[::-1] if reverse else span:
                    yield
            case st.Chain(counter, start, op.Constants(values=link)):
                at = self.index(start)
                while at >= 0:
                    self.integers[counter] = at
                    yield
                    at = int(link.flat[at])
            case st.When(left, comparison, right):
                if _COMPARISONS[comparison](self.index(left), self.index(right)):
                    yield
            case _:
                raise TypeError(block)

    def argument(self, argument: st.Argument) -> Any:
        if isinstance(argument, op.Span):
            values, start = self.memory[argument.buffer]
            return Memory(values, start + self.index(argument.offset))
        if isinstance(argument, op.LoadList):
            return () if isinstance(argument, op.NoLoads) else self.loads
        return self.index(argument) if isinstance(argument, int | sp.Basic) else None

    def read(self, buffer: op.Buffer, index: Index) -> Any:
        if isinstance(buffer, op.Constants):
            return float(buffer.values.flat[self.index(index)])
        values, start = self.memory[buffer]
        return values[start + self.index(index)]

    def index(self, index: Index) -> int:
        if isinstance(index, int) or index.is_Integer:
            return int(index)
        if index.is_Add:
            return sum(map(self.index, index.args))
        if index.is_Mul:
            return math.prod(map(self.index, index.args))
        match index:
            case op.Counter() | op.IndexVariable() | op.IntegerArgument():
                return self.integers[index]
            case op.Lookup(table, at):
                return int(table.values.flat[self.index(at)])
            case op.LoadEntry(load, part):
                return int(self.loads[self.index(load)][part.name])
            case op.TargetEntry(at):
                return self.targets[self.index(at)]
        raise TypeError(index)


class Inliner:
    """Makes calls within one block of the program being recorded. A repeated call costs nothing."""

    def __init__(self) -> None:
        self._made: dict[object, tuple[list[list[Scalar]], bool]] = {}

    def call(
        self,
        program: st.Program,
        arguments: Sequence[Any],
        targets: Sequence[int] = (),
        *,
        unroll: bool = True,
    ) -> bool:
        """The arguments are as for a `Frame`. Returns whether it became straight code throughout,
        which `Tangent` can differentiate.
        """
        arrays = [
            (
                parameter,
                x.values,
                slice(x.start, x.start + parameter.for_targets(len(targets)).size),
            )
            for parameter, x in zip(program.parameters, arguments, strict=True)
            if isinstance(x, Memory)
        ]
        outputs = [(values, span) for parameter, values, span in arrays if parameter.is_output]
        others = repr([x for x in arguments if not isinstance(x, Memory)])
        key = program, others, tuple(targets), *(tuple(values[span]) for _, values, span in arrays)
        if key not in self._made:
            has_lists = bool(targets) or any(isinstance(x, list) and x for x in arguments)
            is_short = unroll and operation_count(program) <= _MOST_INLINED
            if _has_fixed_flow(program) and (is_short or has_lists):
                is_straight = _Unrolled(self, program, arguments, targets).run(program.body)
            else:
                is_straight = False
                _record_call(program, arguments)
            self._made[key] = [values[span] for values, span in outputs], is_straight
        results, is_straight = self._made[key]
        for (values, span), result in zip(outputs, results, strict=True):
            values[span] = result
        return is_straight


def applied(function: Any, *arguments: Scalar, is_formula: bool = False) -> Scalar:
    """A primitive, comparison or connective of bound values, bound."""
    if function in CONNECTIVES:
        return let(function(*arguments))
    is_real = function is sp.Pow or (function in PRIMITIVES and function is not Select)
    if is_real and all(x.is_Number for x in arguments) and not function(*arguments).is_real:
        # Such as 1/0 in the branch that a select discards. It is left to the run time.
        arguments = stored("singular", arguments[:1])[0], *arguments[1:]
    return (let_formula if is_formula else let)(function(*arguments, evaluate=False))


class _Unrolled(Frame):
    def __init__(
        self,
        inliner: Inliner,
        program: st.Program,
        arguments: Sequence[Any],
        targets: Sequence[int],
    ) -> None:
        super().__init__(program, arguments, targets, None)
        self.inliner, self.recorder = inliner, current.get()
        self.temporaries: dict[op.Symbol, Scalar] = {}

    def run(self, body: list[st.Statement], *, is_repeated: bool = False) -> bool:
        is_straight = True
        for statement in body:
            match statement:
                case st.Let(symbol, _, terms, ""):
                    products = (product(w, map(self._operand, factors)) for w, factors in terms)
                    self.temporaries[symbol] = self.recorder.sum_of(products)
                case st.Let(symbol, call=call, is_steep=is_steep):
                    given = map(self._value, call.args)
                    self.temporaries[symbol] = applied(call.func, *given, is_formula=is_steep)
                case st.Read(symbol, buffer, index):
                    self.temporaries[symbol] = self._entry(buffer, index)
                case st.Write(buffer, index, value, accumulate):
                    (values, start), value = self.memory[buffer], self._value(value)
                    total = let(self._entry(buffer, index) + value) if accumulate else value
                    values[start + self.index(index)] = total
                case st.Require(value, status, detail):
                    require(self._value(value), status, self.index(detail))
                case st.Call(program, arguments):
                    passed = [*map(self.argument, arguments)]
                    targets = self.targets if None in passed else ()
                    is_straight &= self.inliner.call(program, passed, targets)
                case st.Switch(index, cases):
                    if chosen := cases.get(self.index(index)):
                        is_straight &= self.run([chosen])
                case st.Block():
                    repeats = is_repeated or isinstance(statement, st.Repeat)
                    for _ in self.passes(statement):
                        is_straight &= self.run(statement.body, is_repeated=repeats)
                case st.Note(text) if not is_repeated:
                    note(text)
        return is_straight

    def _value(self, value: Scalar) -> Scalar:
        """Of a number, an operand or its negative."""
        if value.is_Symbol:
            return self._operand(value)
        return value if value.is_Number or value.is_Boolean else -self._operand(-value)

    def _operand(self, operand: op.Symbol) -> Scalar:
        match operand:
            case op.Temporary():
                return self.temporaries[operand]
            case op.Entry(buffer, index):
                return self._entry(buffer, index)
            case op.LoadEntry(load, part, component):
                return let(self.loads[self.index(load)][part.name][component])
            case op.Broadcast(index):
                return let(self.index(index))
        return self.recorder.input(operand)

    def _entry(self, buffer: op.Buffer, index: Index) -> Scalar:
        return let(0 if (value := self.read(buffer, index)) is None else value)


def _has_fixed_flow(program: st.Program) -> bool:
    rules = program.rules
    has_rules = rules.derivative or rules.adjoint or rules.is_constant
    return not has_rules and all(map(_is_fixed, st.walk(program.body)))


def _is_fixed(statement: st.Statement) -> bool:
    match statement:
        case st.Let(primitive=name):
            return name not in ("as_index", "lane_max")
        case st.Read() | st.Write():
            return statement.lane_index is None
        case st.Call():
            return statement.per_lane is None
    return not isinstance(statement, st.Iterate | st.Conditional)


def _record_call(program: st.Program, arguments: Sequence[Any]) -> None:
    """Store the arguments, call, and read the outputs back."""
    passed: list[Any] = []
    outputs = []
    for parameter, given in zip(program.parameters, arguments, strict=True):
        if parameter.role == Role.TARGETS or (parameter.role == Role.LOADS and given):
            raise NeedsCall(program.name)
        if not isinstance(given, Memory):
            passed.append(op.NoLoads() if parameter.role == Role.LOADS else given)
            continue
        span = slice(given.start, given.start + parameter.size)
        values = given.values[span]
        array = None if parameter.is_output else _input_holding(values)
        if array is None:
            array = scratch(parameter.name, parameter.size)
            for index, value in enumerate(values):
                if value is not None:
                    array[index] = value
        passed.append(array)
        if parameter.is_output:
            outputs.append((given.values, span, array[: len(values)]))
    current.get().body.append(st.Call(program, tuple(passed)))
    for values, span, array in outputs:
        values[span] = list(array)


def _input_holding(values: list[Scalar]) -> Array | None:
    """The part of an input of the program that has just these entries, if there is one."""
    if not values or not isinstance(first := values[0], op.Entry):
        return None
    consecutive = (op.Entry(first.buffer, first.index + n) for n in range(len(values)))
    is_part = all(map(operator.is_, values, consecutive))
    return Array(first.buffer, (len(values),), first.index) if is_part else None
