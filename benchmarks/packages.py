"""A generated package, which runs on any CPU of this architecture, beside `kg.build`."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

import kinegen as kg
from kinegen_runtime.loader import load_robot
from native import BUILD
from subjects import Subject
from support.peers import assert_close
from timing import Result, interleaved, statement

ROWS = 4096


def results(subject: Subject) -> Iterator[Result]:
    if subject.name == "G1":  # Compiling it three times more would take a minute.
        return
    if not (package := BUILD / subject.key / "shipped" / "robot").exists():
        kg.generate(subject.model, package.parent, name=package.name)
    robots = {"kinegen": load_robot(package), "kg.build": subject.robot}
    kg.set_num_threads(1)
    for case, rows in ("one call", ()), (f"a batch of {ROWS:,}", (ROWS,)):
        state = [np.tile(x, (*rows, 1)) for x in subject.state]
        for name in "inverse_dynamics", "forward_dynamics":
            methods = {who: getattr(robot, name) for who, robot in robots.items()}
            assert_close(*(method(*state) for method in methods.values()))
            timers = {who: statement("f(*x)", f=f, x=state) for who, f in methods.items()}
            times = {who: t / np.prod(rows) for who, t in interleaved(timers).items()}
            yield Result(subject.name, f"{name.replace('_', ' ')}, {case}", times, 0.85)
