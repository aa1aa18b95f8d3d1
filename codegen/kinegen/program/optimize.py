"""Drops what a program does not need, and shortens the lives of its values."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from kinegen.program import statements as st
from kinegen.program.operands import Symbol
from kinegen.program.statements import Statement


def optimized(program: st.Program) -> st.Program:
    return replace(program, body=_early_effects(pruned(program.body, set())))


def pruned(body: list[Statement], needed: set[Symbol]) -> list[Statement]:
    """Keep the effects and, working backwards, the values that they use."""
    kept: list[Statement] = []
    for statement in reversed(body):
        if isinstance(statement, st.Let | st.Read) and statement.symbol not in needed:
            continue
        if isinstance(statement, st.Note) and (not kept or isinstance(kept[-1], st.Note)):
            continue
        if isinstance(statement, st.Block):
            never = isinstance(statement, st.Loop) and statement.start == statement.stop
            statement = replace(statement, body=[] if never else pruned(statement.body, needed))
            if not statement.body and not isinstance(statement, st.Iterate):
                continue
        needed.update(st.operands(statement))
        kept.append(statement)
    return kept[::-1]


def _early_effects(body: list[Statement]) -> list[Statement]:
    """Move each store and check up to the line that computes its value, to free the register.

    Nothing moves past a read, a call, a block, or an earlier effect on the same thing.
    """
    after: dict[int, list[Statement]] = defaultdict(list)
    line_of: dict[object, int] = {}
    barrier = -1
    for line, statement in enumerate(body):
        if isinstance(statement, st.Require):
            subject: object = st.Require
        elif isinstance(statement, st.Write) and isinstance(statement.index, int):
            subject = (statement.buffer, statement.index)
        else:
            after[line].append(statement)
            if isinstance(statement, st.Let):
                line_of[statement.symbol] = line
            elif not isinstance(statement, st.Note):
                barrier = line
            continue
        sources = [line_of[symbol] for symbol in st.operands(statement) if symbol in line_of]
        line_of[subject] = max(barrier, line_of.get(subject, -1), *(sources or [line]))
        after[line_of[subject]].append(statement)
    ordered = [statement for line in sorted(after) for statement in after[line]]
    while ordered and isinstance(ordered[-1], st.Note):
        ordered.pop()
    return ordered
