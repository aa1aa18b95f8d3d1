"""Counts a program's arithmetic."""

from __future__ import annotations

from weakref import WeakKeyDictionary

from kinegen.program import statements as st
from kinegen.program.operands import Boolean, Index, LoadCount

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
    if isinstance(statement, st.Let):
        if statement.primitive:
            return int(not isinstance(statement.symbol, Boolean))
        products = sum(
            len(factors) - (abs(weight) == 1) for weight, factors in statement.terms if factors
        )
        return products + len(statement.terms) - 1
    if isinstance(statement, st.Write):
        return int(statement.accumulate)
    if isinstance(statement, st.Call):
        return operation_count(statement.program)
    if isinstance(statement, st.Switch):
        return max(map(_cost, statement.cases.values()), default=0)
    if isinstance(statement, st.When):
        is_loaded = isinstance(statement.left, LoadCount) and statement.comparison == "!="
        return 0 if is_loaded else _count(statement.body)
    if isinstance(statement, st.Unless) and statement.is_rare:
        return 0
    if isinstance(statement, st.Iterate):
        return _repeated(statement.limit, statement.body)
    if isinstance(statement, st.Loop):
        return _repeated(statement.stop - statement.start, statement.body)
    return _count(statement.body) if isinstance(statement, st.Block) else 0


def _repeated(passes: Index, body: list[st.Statement]) -> int:
    return (passes if isinstance(passes, int) else 1) * _count(body)
