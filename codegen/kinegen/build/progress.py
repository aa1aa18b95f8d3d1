"""Shows the progress of a build on a terminal, and nothing elsewhere."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence
from typing import TypeVar

T = TypeVar("T")


def steps(items: Sequence[T], activity: str) -> Iterable[T]:
    if not (items and sys.stderr and sys.stderr.isatty()):
        return items
    from tqdm import tqdm

    bar_format = "kinegen: {desc} {bar} {n_fmt}/{total_fmt} [{elapsed}]"
    return tqdm(items, activity, leave=False, bar_format=bar_format)
