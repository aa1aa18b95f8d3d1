"""How many threads a batch may use, and a thread for work that cannot be interrupted."""

from __future__ import annotations

import operator
import os
import threading
from collections.abc import Callable

from kinegen_runtime.package.processors import cpu_count

_MOST = 1024
#: How long Ctrl-C may wait for work that runs aside.
_WAKING_SECONDS = 0.05
_chosen: int | None = None


def set_num_threads(n: int) -> None:
    """Set how many threads one batch may use.

    Until then it is one for each core that the process's affinity and CPU quota allow, and no more
    than OMP_NUM_THREADS.
    """
    global _chosen
    if not 1 <= operator.index(n) <= _MOST:
        raise ValueError(f"the number of threads must be from 1 to {_MOST}, not {n}")
    _chosen = operator.index(n)


def limit() -> int:
    """As of now: a worker process often has its affinity set after it has started."""
    if _chosen:
        return _chosen
    # OpenMP's variable is a list, with a number for each level of nesting.
    wanted = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(cpu_count(), int(wanted) if wanted.isdecimal() and int(wanted) else _MOST)


def run_aside(work: Callable[[], None], stop: Callable[[], None]) -> None:
    """Do native work on another thread. After Ctrl-C it is told to stop, and not waited for."""
    failures: list[Exception | KeyboardInterrupt] = []
    finished = threading.Event()

    def attempt() -> None:
        try:
            work()
        except (Exception, KeyboardInterrupt) as failure:
            failures.append(failure)
        finished.set()

    try:
        threading.Thread(target=attempt, name="kinegen", daemon=True).start()
        while not finished.wait(_WAKING_SECONDS):
            pass
    except BaseException:
        stop()
        raise
    if failures:
        raise failures.pop()
