"""Places a program's working memory in `work`, sharing it by liveness."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

from kinegen.program import statements as st
from kinegen.program import uses
from kinegen.program.operands import Buffer

#: What needs memory: a scratch array, a call for its callee, or an iteration for stopped lanes.
Owner: TypeAlias = Buffer | st.Call | st.Iterate

#: In doubles. A long block starts on a cache line, so that its vectors do not straddle two.
_CACHE_LINE, _LONG = 8, 64
#: The most numbers in an array that is a local variable.
_LARGEST_LOCAL = 16


def local_arrays(parts: Sequence[list[st.Statement]]) -> set[Buffer]:
    """The scratch arrays that a compiler can keep in registers, if they are C variables.

    They are short, carry values into or out of blocks, and have only constant indices.
    """
    users: dict[Buffer, set[int]] = defaultdict(set)
    read, in_blocks, addressed = set[Buffer](), set[Buffer](), set[Buffer]()
    for number, part in enumerate(parts):
        in_blocks.update(b for s in part if isinstance(s, st.Block) for b, _ in uses.accesses([s]))
        for statement in st.walk(part):
            for buffer, is_written in uses.own_accesses(statement):
                users[buffer].add(number)
                if not uses.has_known_place(statement):
                    addressed.add(buffer)
                elif not is_written:
                    read.add(buffer)
    found = (read & in_blocks) - addressed
    return {
        b for b in found if b.kind == "scratch" and b.size <= _LARGEST_LOCAL and len(users[b]) == 1
    }


def allocate(body: list[st.Statement], sizes: Mapping[Owner, int], start: int) -> dict[Owner, int]:
    """The offset of each owner that the body uses: first fit from `start`, largest first."""
    live: dict[Owner, tuple[int, int]] = {}
    for owner, first, last in _uses(body):
        if owner in sizes:
            before = live.get(owner, (first, last))
            live[owner] = min(first, before[0]), max(last, before[1])
    offsets: dict[Owner, int] = {}
    for owner in sorted(live, key=lambda owner: -sizes[owner]):
        (first, last), size, offset = live[owner], sizes[owner], start
        step = _CACHE_LINE if size >= _LONG else 1
        rivals = (other for other in offsets if live[other][0] <= last and first <= live[other][1])
        for other in sorted(rivals, key=offsets.__getitem__):
            if offset + -offset % step + size <= offsets[other]:
                break
            offset = max(offset, offsets[other] + sizes[other])
        offsets[owner] = offset + -offset % step
    return offsets


def _uses(body: list[st.Statement]) -> Iterator[tuple[Owner, int, int]]:
    """Each use, with the first and the last line that it keeps its owner live for.

    An array may carry values from one pass of a loop to the next, so it is live for the whole loop.
    """
    for line, statement in enumerate(st.walk(body)):
        if isinstance(statement, st.Call):
            yield statement, line, line
        if isinstance(statement, st.Repeat):
            last = line + sum(1 for _ in st.walk(statement.body))
            yield from ((buffer, line, last) for buffer, _ in uses.accesses([statement]))
            if isinstance(statement, st.Iterate):
                yield statement, line, last
        elif not isinstance(statement, st.Let):
            yield from ((buffer, line, line) for buffer, _ in uses.own_accesses(statement))
