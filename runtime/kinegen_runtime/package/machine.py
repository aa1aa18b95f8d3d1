"""What this computer has."""

from __future__ import annotations

import os

from numpy._core._multiarray_umath import __cpu_features__


def cpu_count() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def cpu_features() -> set[str]:
    return {name for name, present in __cpu_features__.items() if present}


def missing_cpu_features(needed: list[str]) -> list[str]:
    """Names that this NumPy does not know pass: its versions group the features differently."""
    return [name for name in needed if not __cpu_features__.get(name, True)]
