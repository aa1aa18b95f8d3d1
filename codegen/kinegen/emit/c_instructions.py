"""Finds the selects that are one instruction: a maximum, a minimum or an absolute value."""

from __future__ import annotations

from dataclasses import replace

import sympy as sp

from kinegen.program import statements as st
from kinegen.program.operands import Scalar, Symbol
from kinegen.program.optimize import pruned


def with_instructions(body: list[st.Statement]) -> list[st.Statement]:
    """The same with the primitives max, min and abs, and without the comparisons they replace."""
    lets = [s for s in st.walk(body) if isinstance(s, st.Let)]
    tests = {s.symbol: s.call for s in lets if s.primitive in ("<", "<=", ">", ">=")}
    selects = (s for s in lets if s.primitive == "select" and s.call.args[0] in tests)
    found = {s: new for s in selects if (new := _instruction(s, tests[s.call.args[0]]))}
    return pruned(_replaced(body, found), set()) if found else body


def _instruction(select: st.Let, test: Scalar) -> st.Let | None:
    """As the select, max(a, b) and min(a, b) give b if either is NaN."""
    _, a, b = select.call.args
    if (a, b) == (test.gts, test.lts):
        return _call(select.symbol, "max", a, b)
    if (a, b) == (test.lts, test.gts):
        return _call(select.symbol, "min", a, b)
    if a == -b and (test.gts, test.lts) in ((a, 0), (0, b)):
        return _call(select.symbol, "abs", a)
    return None


def _call(symbol: Symbol, name: str, *arguments: Scalar) -> st.Let:
    operands = tuple(operand for argument in arguments for operand in argument.free_symbols)
    return st.Let(symbol, operands, (), name, sp.Tuple(*arguments))


def _replaced(body: list[st.Statement], found: dict[st.Let, st.Let]) -> list[st.Statement]:
    def new(statement: st.Statement) -> st.Statement:
        if isinstance(statement, st.Block):
            return replace(statement, body=_replaced(statement.body, found))
        return found.get(statement, statement) if isinstance(statement, st.Let) else statement

    return [*map(new, body)]
