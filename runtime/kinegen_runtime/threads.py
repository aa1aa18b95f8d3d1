"""The threads that batches share."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache

from kinegen_runtime.machine import cpu_count

_MOST = 1024
_limit = cpu_count()


def set_num_threads(n: int) -> None:
    """Set how many threads one batch may use. At first that is one for each core."""
    global _limit
    if not 1 <= operator.index(n) <= _MOST:
        raise ValueError(f"the number of threads must be from 1 to {_MOST}, not {n}")
    _limit = operator.index(n)


def recruit(work: Callable[[], object], useful: int) -> None:
    """Start `work` in other threads: as many as are useful, and allowed beside this one."""
    with suppress(RuntimeError):  # If no thread can start, as at exit, this one does it all.
        for _ in range(min(useful, _limit - 1)):
            _pool().submit(work)


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_MOST, "kinegen")


os.register_at_fork(after_in_child=_pool.cache_clear)
