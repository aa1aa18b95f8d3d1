"""Build time and memory from a cold cache, in a fresh process, and how they grow with a chain."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

from subjects import SUBJECTS
from timing import row

#: Prints the peak memory of the build with two compilers, then each dynamics call's time.
_PROGRAM = """
import kinegen as kg
robot = kg.build({model}, features={features})
if {report}:
    import resource, timeit
    own = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
    print((own + 2 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss) / 2**20)
    q = robot.random_configuration(0)
    x = robot.difference(robot.neutral(), q)
    for f in robot.inverse_dynamics, robot.forward_dynamics:
        print(min(timeit.repeat(lambda: f(q, x, x), number=200)) / 200e-6)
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
    cases += [(f"chain of {n}", _CHAIN.format(n), []) for n in (30, 100)]
    yield "| model | cold, s | memory, GB | cached, s | inverse, µs | forward, µs |"
    yield "|---|--:|--:|--:|--:|--:|"
    for name, model, features in cases:
        with tempfile.TemporaryDirectory() as cache:
            cold, output = _timed(
                _PROGRAM.format(model=model, features=features, report=True), cache
            )
            cached, _ = _timed(_PROGRAM.format(model=model, features=features, report=False), cache)
        memory, inverse, forward = map(float, output.split())
        yield row(name, f"{cold:.0f}", *(f"{x:.2f}" for x in (memory, cached, inverse, forward)))


def _timed(program: str, cache: str) -> tuple[float, str]:
    start, environment = time.perf_counter(), os.environ | {"KINEGEN_CACHE": cache}
    output = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    return time.perf_counter() - start, output
