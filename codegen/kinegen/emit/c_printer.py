"""Prints statements as lines of C. `real` is a number or a vector of SIMD lanes."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from kinegen.emit.names import comment
from kinegen.program import statements as st
from kinegen.program.arrays import Array, Loads
from kinegen.program.statements import Scalar, Symbol

INDENT = "    "
_FLOAT32 = np.finfo(np.float32)


def literal(number: float, *, float32: bool = False) -> str:
    """The shortest text that reads back as the same number."""
    if math.isinf(number):
        return "-INFINITY" if number < 0 else "INFINITY"
    if float32:
        # Compilers warn of a literal that underflows or overflows.
        single = np.float32(np.clip(number, -_FLOAT32.max, _FLOAT32.max))
        return f"{single!s}f" if abs(single) >= _FLOAT32.tiny else "0.0f"
    return repr(float(number) + 0.0)


@cache
def can_fail(program: st.Program) -> bool:
    checks = any(isinstance(statement, st.Require) for statement in st.walk(program.body))
    return checks or any(map(can_fail, program.callees))


@dataclass
class Printer:
    float32: bool = False
    #: The argument that gives a callee its working memory.
    work: str = "work"
    #: Temporaries are numbered afresh, in order, as they are printed.
    names: dict[Symbol, str] = field(default_factory=dict)

    def lines(self, body: list[st.Statement]) -> Iterator[str]:
        for statement in body:
            yield from self._statement(statement)

    def value(self, value: Scalar) -> str:
        """A number, a symbol or its negative."""
        if value.is_Number:
            return f"KG_REAL({self._literal(value)})"
        sign, symbol = value.as_coeff_Mul()
        return ("-" if sign < 0 else "") + self._name(symbol)

    def expression(self, statement: st.Let) -> str:
        if not statement.primitive:
            return self._sum(statement.terms)
        arguments = [self.value(argument) for argument in statement.call.args]
        if statement.primitive == "reciprocal":
            return f"{self._literal(1)} / {arguments[0]}"
        count = 1 if statement.primitive == "sqrt" else None
        return f"kg_{statement.primitive}({', '.join(arguments[:count])})"

    def _statement(self, statement: st.Statement) -> Iterator[str]:
        match statement:
            case st.Let():
                yield self._define(statement.symbol, self.expression(statement))
            case st.Read(symbol, array, index):
                entry = f"{array.name}[{index}]"
                yield self._define(symbol, f"KG_REAL({entry})" if array.kind == "table" else entry)
            case st.Write(array, index, value, accumulate):
                yield f"{array.name}[{index}] {'+=' if accumulate else '='} {self.value(value)};"
            case st.Require(value, status):
                yield f"if (!kg_positive({self.value(value)})) return {status};"
            case st.Call(program):
                call = self._call(statement)
                yield f"KG_TRY({call});" if can_fail(program) else f"{call};"
            case st.Note(text):
                yield from ("", f"/* {comment(text)} */")
            case st.Switch(index, cases):
                yield f"switch ({index}) {{"
                for label, case in cases.items():
                    yield f"case {label}: {next(self._statement(case))} break;"
                yield from ("default: break;", "}")
            case st.Block():
                yield f"{self._opening(statement)} {{"
                yield from (INDENT + line if line else line for line in self.lines(statement.body))
                yield "}"

    def _opening(self, block: st.Block) -> str:
        if isinstance(block, st.Unless):
            return f"if (!kg_positive({self.value(block.value)}))"
        return _opening(block)

    def _define(self, symbol: Symbol, value: str) -> str:
        self.names[symbol] = f"t{len(self.names)}"
        return f"const real {self.names[symbol]} = {value};"

    def _sum(self, terms: tuple[st.Term, ...]) -> str:
        # Plain addends go first, so that each product after them is one fused multiply-add.
        ordered = sorted(terms, key=lambda term: len(term[1]) + (abs(term[0]) != 1) > 1)
        if ordered[0][0] < 0 and len(ordered) > 1 and ordered[1][0] > 0:
            ordered[:2] = ordered[1::-1]
        text = ""
        for weight, factors in ordered:
            scale = [self._literal(abs(weight))] if abs(weight) != 1 or not factors else []
            text += (" - " if weight < 0 else " + ") + " * ".join(
                [*scale, *map(self._name, factors)]
            )
        return ("-" if text[1] == "-" else "") + text[3:]

    def _call(self, call: st.Call) -> str:
        arguments = [*map(_argument, call.arguments), self.work]
        return f"KERNEL({call.program.name})({', '.join(arguments)})"

    def _name(self, symbol: Symbol) -> str:
        return self.names.get(symbol) or str(symbol.name)

    def _literal(self, number: Scalar) -> str:
        return literal(float(number), float32=self.float32)


def _argument(value: Any) -> str:
    if isinstance(value, Array):
        return value.name if value.offset == 0 else f"{value.name} + {value.offset}"
    return "loads, load_count" if isinstance(value, Loads) else str(value)


def _opening(block: st.Block) -> str:
    match block:
        case st.Loop(i, start, stop, reverse=False):
            return f"for (int {i} = {start}; {i} < {stop}; ++{i})"
        case st.Loop(i, start, stop):
            return f"for (int {i} = {stop - 1}; {i} >= {start}; --{i})"
        case st.Chain(i, start, link):
            return f"for (int {i} = {start}; {i} >= 0; {i} = {link.name}[{i}])"
        case st.When(left, comparison, right):
            return f"if ({left} {comparison} {right})"
    raise TypeError(block)
