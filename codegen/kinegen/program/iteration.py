"""Iteration with a status for each SIMD lane, so that no row depends on its neighbours."""

from __future__ import annotations

from contextlib import AbstractContextManager

from kinegen.program import statements as st
from kinegen.program.operands import Condition, Index, Span
from kinegen.program.recorder import current, let
from kinegen_runtime.package.abi import Status


def iterate(
    limit: Index, exhausted: Status, *, status: Span | None = None, exact_derivatives: int = 0
) -> AbstractContextManager[Index]:
    """Repeat the body until each lane has met an `until` or failed. Gives the number of the pass.

    A lane's status is OK, that of a `require` that it failed, or `exhausted` after `limit` passes.
    It goes to `status[0]` as a number, and a failed lane's last pass is undone. Without `status`,
    a lane that is not OK fails in turn. `statements.Iterate` has the details.
    """
    return current.get().repeat(st.Iterate, limit, exhausted, status, exact_derivatives)


def until(condition: Condition) -> None:
    """Finish the iteration here for the lanes in which the condition holds."""
    recorder = current.get()
    loops = [block for block in recorder.blocks if isinstance(block, st.Repeat)]
    if not (loops and isinstance(loops[-1], st.Iterate)):
        raise TypeError("until() must stand in the body of an iterate(), outside any inner loop")
    recorder.body.append(st.Until(let(condition)))
