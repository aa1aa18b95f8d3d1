"""Build time and memory from a cold cache, in a fresh process, and how they grow with a chain."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

from subjects import SUBJECTS

#: Prints the peak memory of the build with its compilers, then each dynamics call's time.
_PROGRAM = """
import resource, timeit, numpy as np, kinegen as kg
robot = kg.build({model}, features={features})
if {report}:
    own, child = (resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    q, x = robot.random_configuration(0), np.ones(robot.generalized_count)
    calls = robot.inverse_dynamics, robot.forward_dynamics
    print((own + 2 * child) / 2**20, *(min(timeit.repeat(lambda: f(q, x, x), number=200)) / 200e-6 for f in calls))
"""
_CHAIN = (
    "kg.Model.from_dh([kg.DHRow(a=0.1, alpha=0.5 + i % 3, d=0.05, mass=1, com=(-0.05, 0.01, 0.02),"
    " inertia=(0.01, 0.012, 0.014)) for i in range({})])"
)


def lines() -> Iterator[str]:
    models = {
        s.name: f"kg.Model.from_urdf({str(s.path)!r}, floating_base={s.floating})" for s in SUBJECTS
    }
    cases = [(name, model, []) for name, model in models.items()]
    cases.append(("G1 with derivatives", models["G1"], ["derivatives"]))
    cases += [(f"chain of {n}", _CHAIN.format(n), []) for n in (30, 100, 300)]
    yield "| model | cold build, s | memory, GB | cached, with imports, s | inverse, µs | forward, µs |"
    yield "|---|--:|--:|--:|--:|--:|"
    for name, model, features in cases:
        with tempfile.TemporaryDirectory() as cache:
            cold, output = _timed(
                _PROGRAM.format(model=model, features=features, report=True), cache
            )
            cached, _ = _timed(_PROGRAM.format(model=model, features=features, report=False), cache)
        memory, inverse, forward = map(float, output.split())
        yield f"| {name} | {cold:.0f} | {memory:.1f} | {cached:.2f} | {inverse:.1f} | {forward:.1f} |"


def _timed(program: str, cache: str) -> tuple[float, str]:
    start, environment = time.perf_counter(), os.environ | {"KINEGEN_CACHE": cache}
    output = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    return time.perf_counter() - start, output
