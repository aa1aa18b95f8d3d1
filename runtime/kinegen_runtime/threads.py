"""The threads that batches share."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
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


def share(work: Callable[[], None], useful: int) -> None:
    """Run `work` here and in other threads, at most `useful` in all. Each takes what is left."""
    count = min(useful, _limit) - 1
    if count <= 0:
        return work()
    helpers = []
    with suppress(RuntimeError):  # If no thread can start, as at exit, this one does it all.
        for _ in range(count):
            helpers.append(_pool().submit(work))
    try:
        work()
    finally:
        started = [helper for helper in helpers if not helper.cancel()]
        wait(started)
    for helper in started:
        helper.result()


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_MOST, "kinegen")


os.register_at_fork(after_in_child=_pool.cache_clear)
