"""Every pair of a kind of item and a method in docs/methods.md."""

import pytest

from support.item_kinds import KINDS
from support.method_checks import (
    CELLS,
    CHECKS,
    ROWS,
    TOLERANCE,
    assert_right_or_refused,
    error,
    reference,
    seen,
    state,
    violation,
)

#: The kinds that can act together, and the subset that equilibrium takes too.
RIGID = frozenset(KINDS) - {"Flexible bodies"}
STILL = RIGID - {"Dry friction"}


@pytest.mark.parametrize("method", CELLS)
@pytest.mark.parametrize("kind", KINDS)
def test_each_pair(kind, method):
    assert_right_or_refused(method, {kind})


@pytest.mark.parametrize("method", CELLS)
def test_all_kinds_together(method):
    assert_right_or_refused(method, STILL if CELLS[method]["Dry friction"] == "refused" else RIGID)


@pytest.mark.parametrize(
    ("kind", "methods"),
    [
        pytest.param(kind, methods, id=f"{kind}-{methods[0]}")
        for kind in sorted(RIGID)
        for methods, cells in ROWS
        if cells[kind] not in ("", "refused") and kind not in CHECKS[methods[0]].needs
    ],
)
def test_a_method_that_left_out_an_item_would_fail(kind, methods):
    """A flexible body needs no such test, since it changes the sizes."""
    kinds = frozenset([kind, *CHECKS[method := methods[0]].needs])
    if "assemble" in methods:  # These must mend their start.
        starts = state(kinds).q, state(kinds).open
        assert max(violation(reference(kinds), None, q) for q in starts) > 1e-3
    else:
        assert error(method, kinds, seen(method, kinds) - {kind}) > 100 * TOLERANCE
