"""Time and memory from starting Python to a result, and how they grow with a chain."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

from subjects import SUBJECTS
from timing import row

_PROGRAM = """
import kinegen as kg
model = {model}
if {has_marker}:
    model.add(kg.MarkerBodyPosition(model.links[-1].name, (0, 0, 0.1)))
robot = kg.build(model, features={features})
q = robot.random_configuration(0)
x = q[: robot.generalized_count]
robot.{method}(q, x, x)
"""
#: Prints the peak memory of a build with two compilers, in GB.
PEAK_MEMORY = """
import resource
own = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
print((own + 2 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss) / 2**20)
"""
#: The same, and then each dynamics call's time.
_REPORT = f"""{PEAK_MEMORY}
import timeit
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
    models |= {f"chain of {n}": _CHAIN.format(n) for n in (30, 100)}
    times = "first call", "cached", "new marker", "then derivatives", "every kernel"
    yield row("model", *(f"{x}, s" for x in times), "memory, GB", "inverse, µs", "forward, µs")
    yield "|---|" + "--:|" * 8
    for name, model in models.items():
        with tempfile.TemporaryDirectory() as cache:
            seconds = [
                _timed(cache, model)[0],
                _timed(cache, model)[0],
                _timed(cache, model, has_marker=True)[0],
                _timed(cache, model, has_marker=True, method="forward_dynamics_derivatives")[0],
            ]
        with tempfile.TemporaryDirectory() as cache:
            whole, output = _timed(cache, model, features=["derivatives"], report=_REPORT)
        yield row(name, *(f"{x:.2f}" for x in (*seconds, whole, *map(float, output.split()))))


def _timed(cache: str, model: str, report: str = "", **changes: object) -> tuple[float, str]:
    usual = {"has_marker": False, "features": [], "method": "inverse_dynamics"}
    program = _PROGRAM.format(model=model, **usual | changes) + report
    start, environment = time.perf_counter(), os.environ | {"KINEGEN_CACHE": cache}
    output = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    return time.perf_counter() - start, output
