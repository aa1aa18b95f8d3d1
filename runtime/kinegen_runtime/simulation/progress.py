"""Splits a run into segments of about 0.1 s of computing, and shows a progress bar."""

from __future__ import annotations

import importlib.util
import sys
import time
from collections.abc import Iterator

_SEGMENT_SECONDS = 0.1
#: A shorter run shows no progress unless asked to.
_QUIET_SECONDS = 1.0


def segments(steps: int, progress: bool | None, longest: int) -> Iterator[tuple[int, int]]:
    """Ranges of steps, each sized by how long the one before took."""
    # tqdm is optional: a generated package must run with NumPy alone.
    is_automatic = progress is None and sys.stderr and sys.stderr.isatty()
    shows = importlib.util.find_spec("tqdm") if is_automatic else progress
    first, length, began, bar = 0, 256, time.perf_counter(), None
    try:
        while first < steps:
            last, before = min(first + min(length, longest), steps), time.perf_counter()
            yield first, last
            now = time.perf_counter()
            fitting = int((last - first) * _SEGMENT_SECONDS / (now - before + 1e-9))
            length = max(1, min(64 * length, fitting))
            if shows and bar is None and (progress or now - began > _QUIET_SECONDS):
                from tqdm import tqdm

                bar = tqdm(total=steps, initial=first, desc="simulating", unit="step", leave=False)
            if bar is not None:
                bar.update(last - first)
            first = last
    finally:
        if bar is not None:
            bar.close()
