"""Each kernel's arithmetic rate in a batch on one core, as a share of that core's measured peak."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator

import numpy as np

import kinegen as kg
from kinegen_runtime.mechanism import calls
from native import HERE, library, repeated
from subjects import SUBJECTS
from support.peers import assert_close
from timing import interleaved, row, statement

ROWS = 512
CALLS = {
    "inverse_dynamics": "q, qd, x",
    "forward_dynamics": "q, qd, x",
    "mass_matrix": "q",
    "gravity": "q",
}
#: What any kernel has to do with memory.
_COPYING = "result.fill(0)\nfor copy, x in copies: copy[...] = x"


def lines() -> Iterator[str]:
    chains = library(["cc", "-O2", "-march=native", "-ffp-contract=fast"], HERE / "fma_peak.c")
    per_repeat = ctypes.c_int.in_dll(chains, "operations_per_repeat").value
    kg.set_num_threads(1)
    yield row("robot", "kernel", "operations", "ns", "copying, ns", "GFLOP/s", "peak", "share")
    yield "|---|---|--:|--:|--:|--:|--:|--:|"
    for subject in SUBJECTS:
        robot, rows = subject.robot, (np.tile(x, (ROWS, 1)) for x in subject.state)
        names = dict(zip(("q", "qd", "x"), rows, strict=True), robot=robot)
        timers = {}
        for name, given in CALLS.items():
            timers[name] = statement(f"robot.{name}({given})", **names)
            method, inputs = getattr(robot, name), [names[x] for x in given.split(", ")]
            result = method(*inputs)
            assert_close(result[-1], method(*subject.state[: len(inputs)]))
            copies = [(np.empty_like(x), x) for x in inputs]
            timers[f"copying {name}"] = statement(_COPYING, copies=copies, result=result)
        times = interleaved(timers | {"peak": repeated(chains.repeat, 0, np.array([0.5, 1, 0]))})
        peak = per_repeat / times["peak"] / 1e9
        counts = {kernel.name: kernel.operations for kernel in calls.library(robot).loaded}
        for name in CALLS:
            rate = counts[name] * ROWS / times[name] / 1e9
            figures = f"{rate:.1f}", f"{peak:.0f}", f"{rate / peak:.0%}"
            spent = (f"{times[x] / ROWS * 1e9:,.0f}" for x in (name, f"copying {name}"))
            yield row(subject.name, name, f"{counts[name]:,}", *spent, *figures)
