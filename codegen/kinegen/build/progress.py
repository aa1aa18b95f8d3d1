"""Shows the progress of a long build on a terminal, and nothing elsewhere."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")


def steps(items: Sequence[T], activity: str) -> Iterable[T]:
    bar_format = "kinegen: {desc} {bar} {n_fmt}/{total_fmt} [{elapsed}]"
    return tqdm(items, activity, disable=None, leave=False, delay=0.5, bar_format=bar_format)
