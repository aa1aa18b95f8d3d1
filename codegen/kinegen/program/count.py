"""Counts a program's arithmetic."""

from __future__ import annotations

from weakref import WeakKeyDictionary

from kinegen.program import statements as st
from kinegen.program.operands import LOAD_COUNT, Boolean, IndexVariable

_counts: WeakKeyDictionary[st.Program, int] = WeakKeyDictionary()


def operation_count(program: st.Program) -> int:
    """Additions, multiplications and function calls in one call without loads.

    A switch counts as its costliest case, a loop of varying length as one pass, and an iteration
    as if it reached its limit. Rare branches, comparisons and logic do not count.
    """
    if program not in _counts:
        _counts[program] = _count(program.body)
    return _counts[program]


def _count(body: list[st.Statement]) -> int:
    return sum(map(_cost, body))


def _cost(statement: st.Statement) -> int:
    match statement:
        case st.Let(primitive="", terms=terms):
            products = sum(len(factors) - (abs(w) == 1) for w, factors in terms if factors)
            return products + len(terms) - 1
        case st.Let(symbol, primitive=name):
            return int(not isinstance(symbol, Boolean | IndexVariable) and name != "stop_gradient")
        case st.Write():
            return int(statement.accumulate)
        case st.Call(program):
            return operation_count(program)
        case st.Switch(cases=cases):
            return max(map(_cost, cases.values()), default=0)
        case st.When(left, "!=") if left is LOAD_COUNT:
            return 0
        case st.Unless(is_rare=True):
            return 0
        case st.Iterate(limit=int(passes)):
            return passes * _count(statement.body)
        case st.Loop(start=int(start), stop=int(stop)):
            return (stop - start) * _count(statement.body)
    return _count(statement.body) if isinstance(statement, st.Block) else 0
