"""Refuses values by batch entry that broadcasting would pair with the wrong axis of the states.

`run.q` has the leading dimensions (rollouts, times). NumPy's rule pairs a value for each rollout
with the last of those, and gives no error if there are as many times as rollouts.
"""

from __future__ import annotations

from collections.abc import Iterable

Shape = tuple[int, ...]


def refuse_ambiguous(name: str, own: Shape, states: Iterable[Shape]) -> None:
    """`own` and `states` are leading dimensions: of a value by batch entry, and of the states."""
    if all(size == 1 for size in own):
        return
    for lead in states:
        spare = len(lead) - len(own)
        earlier = [start for start in range(spare) if _fits(own, lead[start:])]
        if not earlier:
            continue
        broadcasts = _fits(own, lead[spare:], stretches=True)
        if broadcasts and not _fits(own, lead[spare:]):  # It spans an axis of length 1.
            continue
        problem = "are ambiguous" if broadcasts else "do not broadcast"
        with_earlier = (1,) * earlier[0] + own + (1,) * (spare - earlier[0])
        with_last = f", or {(1,) * spare + own} to pair it with the last axis" if broadcasts else ""
        raise ValueError(
            f"the leading dimensions {problem}: {name} has {own}, and the states {lead}. "
            f"Give it {with_earlier} for a value for each rollout of a run{with_last}"
        )


def _fits(own: Shape, lead: Shape, *, stretches: bool = False) -> bool:
    return all(size in (1, lead[i]) or (stretches and lead[i] == 1) for i, size in enumerate(own))
