"""Iteration with a status for each SIMD lane, so that no row depends on its neighbours."""

from __future__ import annotations

import collections
from collections.abc import Iterator
from contextlib import contextmanager

from kinegen.program import statements as st
from kinegen.program.operands import Buffer, Condition, Index, Span
from kinegen.program.recorder import current, let
from kinegen_runtime.package.abi import Status


@contextmanager
def iterate(
    limit: Index, exhausted: Status, *, status: Span | None = None, exact_derivatives: int = 0
) -> Iterator[Index]:
    """Repeat the body until each lane has met an `until` or failed. Gives the number of the pass.

    A lane's status is OK, that of a `require` that it failed, or `exhausted` after `limit` passes.
    It goes to `status[0]` as a number, and a failed lane's last pass is undone. Without `status`,
    a lane that is not OK fails in turn. `statements.Iterate` has the details.
    """
    recorder = current.get()
    block = st.Iterate(recorder.counter(), limit, exhausted, status, exact_derivatives)
    with recorder.inside(block):
        yield block.counter


def until(condition: Condition) -> None:
    """Finish the iteration here for the lanes in which the condition holds."""
    recorder = current.get()
    if not (recorder.blocks and isinstance(recorder.blocks[-1], st.Iterate)):
        raise TypeError("until() must stand directly in the body of an iterate()")
    recorder.body.append(st.Until(let(condition)))


def carried(program: st.Program, iteration: st.Iterate) -> list[Buffer]:
    """The buffers that an iteration writes and that outlive it: what a stopped lane must keep."""
    inside = list(st.accesses(iteration.body))
    outside = collections.Counter(buffer for buffer, _ in st.accesses(program.body))
    outside.subtract(buffer for buffer, _ in inside)
    written = dict.fromkeys(buffer for buffer, is_written in inside if is_written)
    return [b for b in written if b.size and (b.kind == "output" or outside[b])]
