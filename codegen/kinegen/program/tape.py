"""What a backward sweep needs to know about memory: what is overwritten, and where to keep it.

There is no stack. A value that a loop overwrites is kept in an array that its counters index.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias
from weakref import WeakKeyDictionary

import numpy as np
import sympy as sp

from kinegen.program import statements as st
from kinegen.program import uses
from kinegen.program.arrays import Array, Table, scratch
from kinegen.program.operands import (
    Buffer,
    Constants,
    Index,
    IndexVariable,
    Lookup,
    Symbol,
    integers_in,
)

#: The least and the greatest value of an integer. They are infinite if the caller decides them.
Bounds: TypeAlias = tuple[float, float]

_ways_back: WeakKeyDictionary[Buffer, tuple[Table, Table]] = WeakKeyDictionary()


class Writes:
    """Where a program last writes each of its buffers."""

    def __init__(self, program: st.Program) -> None:
        self._places = {statement: n for n, statement in enumerate(st.walk(program.body))}
        self._last = {
            buffer: place
            for statement, place in self._places.items()
            for buffer, is_written in uses.own_accesses(statement)
            if is_written
        }

    def is_final(self, buffer: Buffer, at: st.Statement, *, after: bool = False) -> bool:
        """Whether nothing writes the buffer from a statement on, or after it."""
        return self._last.get(buffer, -1) < self._places[at] + after


def counter_bounds(loops: Sequence[st.Repeat]) -> dict[Symbol, Bounds]:
    """The range of each counter of nested loops, which are given outermost first."""
    known: dict[Symbol, Bounds] = {}
    for loop in loops:
        if isinstance(loop, st.Loop):
            known[loop.counter] = _bounds(loop.start, known)[0], _bounds(loop.stop, known)[1] - 1
        elif isinstance(loop, st.Chain):
            known[loop.counter] = 0, loop.link.size - 1
        elif isinstance(loop, st.Iterate):
            known[loop.counter] = 0, _bounds(loop.limit, known)[1] - 1
    return known


def is_unbounded(loops: Sequence[st.Repeat]) -> bool:
    """Whether the caller decides how many passes the innermost of these makes."""
    return not all(map(math.isfinite, counter_bounds(loops)[loops[-1].counter]))


def tape_row(name: str, size: int, loops: Sequence[st.Repeat]) -> Array:
    """The tape's entries for the current pass of nested loops. An unbounded loop reuses them."""
    offset, length, known = 0, size, counter_bounds(loops)
    for loop in reversed(loops):
        least, greatest = known[loop.counter]
        if not math.isfinite(greatest - least):
            break
        first, passes = int(least), greatest - least + 1
        if isinstance(loop, st.Loop) and integers_in([loop.start]):
            first, passes = loop.start, min(passes, _bounds(loop.stop - loop.start, known)[1])
        offset += length * loop.counter - length * first
        length *= max(int(passes), 1)
    return Array(scratch(f"kept_{name}", length).buffer, (size,), offset)


def backwards(block: st.Loop | st.Chain) -> st.Repeat:
    """An empty loop that makes the same passes in the opposite order."""
    if isinstance(block, st.Loop):
        return replace(block, reverse=not block.reverse, body=[])
    assert isinstance(block.link, Constants)
    if block.link not in _ways_back:
        _ways_back[block.link] = _way_back(block.link)
    ends, links = _ways_back[block.link]
    row = block.start + 1
    return st.Chain(block.counter, ends[row], links.buffer, row * block.link.size)


def _way_back(link: Constants) -> tuple[Table, Table]:
    """For each start from -1 on: the last index of its chain, and the reversed links."""
    ends, links = np.full(link.size + 1, -1), np.full((link.size + 1, link.size), -1)
    for start in range(link.size):
        place = start
        while place >= 0:
            links[start + 1, place], ends[start + 1] = ends[start + 1], place
            place = link.values[place]
    return (
        Table(f"{link.name}_end", f"Where each chain of {link.name} ends.", ends, noun="end"),
        Table(f"{link.name}_back", f"Each chain of {link.name}, reversed.", links, noun="next"),
    )


def _bounds(index: Index, known: Mapping[Symbol, Bounds]) -> Bounds:
    index = sp.sympify(index)
    if index.is_Number:
        return int(index), int(index)
    if isinstance(index, IndexVariable):
        return index.least, index.greatest
    if isinstance(index, Lookup):
        return int(index.table.values.min(initial=0)), int(index.table.values.max(initial=0))
    if index.is_Add:
        parts = [_bounds(term, known) for term in index.args]
        return sum(part[0] for part in parts), sum(part[1] for part in parts)
    stride, rest = index.as_coeff_Mul()
    if stride != 1:
        ends = [int(stride) * end for end in _bounds(rest, known)]
        return min(ends), max(ends)
    return known.get(index, (-math.inf, math.inf))
