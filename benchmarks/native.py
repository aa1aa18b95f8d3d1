"""Compiles and loads the C and C++ that the benchmarks need. Results are kept in build/bench."""

from __future__ import annotations

import ctypes
import hashlib
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from filelock import FileLock

from kinegen_runtime.package.machine import cpu_model
from timing import Timer

HERE = Path(__file__).parent
BUILD = HERE.parent / "build/bench"


def locked(path: Path) -> FileLock:
    """Several benchmarks may be preparing the same file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(f"{path}.lock")


def library(command: list[str], *sources: Path) -> ctypes.CDLL:
    key = repr([command, cpu_model(), *(source.read_bytes() for source in sources)])
    path = BUILD / f"{hashlib.sha256(key.encode()).hexdigest()[:16]}.so"
    with locked(path):
        if not path.exists():
            shared = ["-fPIC", "-shared", "-fno-semantic-interposition", "-Wl,-Bsymbolic"]
            subprocess.run(
                [*command, *shared, *map(str, sources), "-lm", "-o", f"{path}.new"], check=True
            )
            Path(f"{path}.new").rename(path)
    return ctypes.CDLL(str(path))


def pointer(array: np.ndarray) -> ctypes.c_void_p:
    return array.ctypes.data_as(ctypes.c_void_p)


def repeated(function: Callable[..., object], case: int, *arrays: np.ndarray) -> Timer:
    """For a C function that takes a case, a count of repetitions, and arrays."""

    def timer(count: int) -> float:
        start = time.perf_counter()
        function(case, ctypes.c_long(count), *map(pointer, arrays))
        return time.perf_counter() - start

    return timer
