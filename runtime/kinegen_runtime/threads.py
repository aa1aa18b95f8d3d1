"""How many threads a batch may use."""

from __future__ import annotations

import operator

from kinegen_runtime.package.machine import cpu_count

_MOST = 1024
limit = cpu_count()


def set_num_threads(n: int) -> None:
    """Set how many threads one batch may use. At first that is one for each core."""
    global limit
    if not 1 <= operator.index(n) <= _MOST:
        raise ValueError(f"the number of threads must be from 1 to {_MOST}, not {n}")
    limit = operator.index(n)
