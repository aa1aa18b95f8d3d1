"""Each kernel's arithmetic rate in a batch on one core, as a share of that core's measured peak."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator

import numpy as np

import kinegen as kg
from kinegen_runtime.mechanism import calls
from native import HERE, library, repeated
from subjects import SUBJECTS
from timing import interleaved, row, statement

ROWS = 512
CALLS = {
    "inverse_dynamics": "q, qd, x",
    "forward_dynamics": "q, qd, x",
    "mass_matrix": "q",
    "gravity": "q",
    "velocity_product_forces": "q, qd",
}


def lines() -> Iterator[str]:
    chains = library(["cc", "-O2", "-march=native", "-ffp-contract=fast"], HERE / "fma_peak.c")
    per_repeat = ctypes.c_int.in_dll(chains, "operations_per_repeat").value
    kg.set_num_threads(1)
    yield "| robot | kernel | operations | GFLOP/s | peak | share |\n|---|---|--:|--:|--:|--:|"
    for subject in SUBJECTS:
        robot, rows = subject.robot, (np.tile(x, (ROWS, 1)) for x in subject.state)
        names = dict(zip(("q", "qd", "x"), rows, strict=True), robot=robot)
        timers = {
            name: statement(f"robot.{name}({given})", **names) for name, given in CALLS.items()
        }
        times = interleaved(timers | {"peak": repeated(chains.repeat, 0, np.array([0.5, 1, 0]))})
        peak = per_repeat / times["peak"] / 1e9
        counts = {kernel.name: kernel.operations for kernel in calls.manifest(robot).kernels}
        for name in CALLS:
            rate = counts[name] * ROWS / times[name] / 1e9
            figures = f"{counts[name]:,}", f"{rate:.1f}", f"{peak:.0f}", f"{rate / peak:.0%}"
            yield row(subject.name, name, *figures)
