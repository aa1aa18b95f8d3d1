"""Places a program's working memory in `work`, sharing it by liveness."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TypeAlias

from kinegen.program import statements as st
from kinegen.program import uses
from kinegen.program.operands import Buffer

#: What needs memory: a scratch array, a call for its callee, or an iteration for stopped lanes.
Owner: TypeAlias = Buffer | st.Call | st.Iterate

#: In doubles. A long block starts on a cache line, so that its vectors do not straddle two.
_CACHE_LINE, _LONG = 8, 64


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
