"""How many cores this process can keep busy."""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path


def cpu_count() -> int:
    """The cores that the affinity mask allows, or fewer if a container has a CPU quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, quota() or cores or 1)


@cache
def quota(root: str = "/") -> int | None:
    """The tightest quota of the process's control groups and their parents, in whole cores."""
    shares = []
    for group in _control_groups(Path(root)):
        # Version 2 has both numbers in one file, and version 1 has a file for each.
        for names in ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]:
            with contextlib.suppress(OSError, ValueError):  # No such file, or "max" for no quota.
                text = " ".join((group / name).read_text() for name in names)
                allowed, period = map(int, text.split())
                shares.append(allowed / period)
    return min((math.ceil(share) for share in shares if share > 0), default=None)


def _control_groups(root: Path) -> Iterator[Path]:
    """In a container the process's own group is often mounted as the root, so parents count."""
    with contextlib.suppress(OSError):
        for line in os.fsdecode((root / "proc/self/cgroup").read_bytes()).splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                mount = root / "sys/fs/cgroup" / ("cpu" if controllers else "")
                own = Path(group.lstrip("/"))
                yield from (mount / folder for folder in (own, *own.parents))
