"""Drops what a program does not need, and shortens the lives of its values."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from kinegen.program import statements as st
from kinegen.program import uses
from kinegen.program.operands import Buffer, Symbol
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
        needed.update(uses.operands(statement))
        kept.append(statement)
    return kept[::-1]


def sunk(body: list[Statement]) -> list[Statement]:
    """Move each value that only the body of one conditional block uses into that block."""
    #: The block in whose body all the later uses of a value are, or None.
    only_user: dict[Symbol, st.Conditional | None] = {}
    moved: dict[st.Block, list[Statement]] = defaultdict(list)
    kept: list[Statement] = []

    def use(statement: Statement, within: st.Conditional | None) -> None:
        for symbol in uses.operands(statement):
            only_user[symbol] = within if only_user.get(symbol, within) is within else None

    for statement in reversed(body):
        if isinstance(statement, st.Let) and (block := only_user.get(statement.symbol)):
            moved[block].append(statement)
            use(statement, block)
            continue
        kept.append(statement)
        if isinstance(statement, st.Conditional):
            use(statement, statement)
            use(replace(statement, body=[]), None)
        else:
            use(statement, None)
    return [
        replace(s, body=sunk(moved[s][::-1] + s.body)) if isinstance(s, st.Block) else s
        for s in reversed(kept)
    ]


def without_dead_stores(program: st.Program) -> st.Program:
    """Drop also the writes and calls whose results nothing reads, and the memory that they used."""
    live: set[Buffer | Symbol] = {b for b in uses.written(program.body) if b.kind == "output"}
    body = _live(program.body, live)
    used = uses.used_buffers(body)
    return replace(program, body=body, scratch=[b for b in program.scratch if b in used])


def _live(body: list[Statement], needed: set[Buffer | Symbol]) -> list[Statement]:
    kept: list[Statement] = []
    for statement in reversed(body):
        if isinstance(statement, st.Let | st.Read):
            if statement.symbol not in needed:
                continue
        elif not isinstance(statement, st.Note):
            can_stop = st.can_fail([statement]) or st.can_finish([statement])
            if needed.isdisjoint(uses.written([statement])) and not can_stop:
                continue
            if isinstance(statement, st.Block):
                statement = _live_block(statement, needed)
        needed.update(uses.operands(statement))
        if not isinstance(statement, st.Write | st.Block):
            needed.update(buffer for buffer, _ in uses.accesses([statement]))
        kept.append(statement)
    return kept[::-1]


def _live_block(block: st.Block, needed: set[Buffer | Symbol]) -> st.Block:
    """Liveness is iterated to a fixed point in a loop, where a pass reads the one before."""
    while True:
        count = len(needed)
        body = _live(block.body, needed)
        if len(needed) == count or not isinstance(block, st.Repeat):
            return replace(block, body=body)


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
        elif isinstance(statement, st.Write) and uses.has_known_place(statement):
            subject = (statement.buffer, statement.index)
        else:
            after[line].append(statement)
            if isinstance(statement, st.Let):
                line_of[statement.symbol] = line
            elif not isinstance(statement, st.Note):
                barrier = line
            continue
        sources = [line_of[symbol] for symbol in uses.operands(statement) if symbol in line_of]
        line_of[subject] = max(barrier, line_of.get(subject, -1), *(sources or [line]))
        after[line_of[subject]].append(statement)
    ordered = [statement for line in sorted(after) for statement in after[line]]
    while ordered and isinstance(ordered[-1], st.Note):
        ordered.pop()
    return ordered
