"""Time and memory from starting Python to a result, and how they grow with a chain."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress

import psutil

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
#: Prints each dynamics call's time.
_REPORT = """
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
            *whole, calls = _timed(cache, model, features=["derivatives"], report=_REPORT)
        yield row(name, *(f"{x:.2f}" for x in (*seconds, *whole, *map(float, calls.split()))))


def _timed(cache: str, model: str, report: str = "", **changes: object) -> tuple[float, float, str]:
    usual = {"has_marker": False, "features": [], "method": "inverse_dynamics"}
    return watched(_PROGRAM.format(model=model, **usual | changes) + report, cache)


def watched(program: str, cache: str) -> tuple[float, float, str]:
    """The seconds that a program takes, the peak GB of it and its compilers, and what it prints."""
    command, environment = [sys.executable, "-W", "ignore", "-c", program], {"KINEGEN_CACHE": cache}
    start, peak = time.perf_counter(), 0
    with psutil.Popen(command, env=os.environ | environment, stdout=subprocess.PIPE) as process:
        while True:
            with suppress(psutil.NoSuchProcess):
                tree = process, *process.children(recursive=True)
                peak = max(peak, sum(member.memory_info().rss for member in tree))
            with suppress(subprocess.TimeoutExpired):
                output = process.communicate(timeout=0.1)[0].decode()
                break
    assert process.returncode == 0, program
    return time.perf_counter() - start, peak / 2**30, output
