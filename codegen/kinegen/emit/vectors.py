"""Finds the loops that a single call can run a vector of passes at a time."""

from __future__ import annotations

from collections import defaultdict
from itertools import pairwise

import sympy as sp

from kinegen.program import statements as st
from kinegen.program import uses
from kinegen.program.operands import Buffer, Entry, Index, LoadEntry, Symbol

#: A shorter body is left to the compiler, which makes fills and copies of most.
_LEAST_STATEMENTS = 16


def runs_on_vectors(loop: st.Loop) -> bool:
    """Whether its passes use consecutive numbers, and may be taken in any order and repeated.

    The last vector of passes can then overlap the one before, so that none is left to run singly.
    """
    is_counted = isinstance(loop.start, int) and isinstance(loop.stop, int)
    if not is_counted or len(loop.body) < _LEAST_STATEMENTS or loop.stop - loop.start < 2:
        return False
    read: set[Buffer] = set()
    written: dict[Buffer, set[int]] = defaultdict(set)
    for statement in loop.body:
        if not _is_arithmetic(statement):
            return False
        operands = uses.operands(statement)
        if any(isinstance(operand, LoadEntry) for operand in operands):
            return False
        for place in (*operands, statement):
            if isinstance(place, st.Write):
                if (offset := _offset(place.index, loop.counter)) is None:
                    return False
                written[place.buffer].add(offset)
            elif isinstance(place, Entry | st.Read):
                if not isinstance(place.index, int) and _offset(place.index, loop.counter) is None:
                    return False
                read.add(place.buffer)
    gaps = (b - a for offsets in written.values() for a, b in pairwise(sorted(offsets)))
    return read.isdisjoint(written) and all(gap >= loop.stop - loop.start for gap in gaps)


def _is_arithmetic(statement: st.Statement) -> bool:
    if isinstance(statement, st.Let):
        return statement.primitive in ("", "reciprocal")
    if isinstance(statement, st.Read | st.Write):
        is_sum = isinstance(statement, st.Write) and statement.accumulate
        return statement.lane_index is None and not is_sum
    return isinstance(statement, st.Note)


def _offset(index: Index, counter: Symbol) -> int | None:
    """Of an index that is the counter plus a constant."""
    constant, rest = sp.sympify(index).as_coeff_Add()
    return int(constant) if rest == counter else None
