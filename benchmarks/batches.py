"""A batch from Python, against Pinocchio's parallel loops on as many threads."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pinocchio as pin

import kinegen as kg
from subjects import Subject
from timing import THREADS, Result, interleaved, statement

ROWS = 4096
CASES = (("inverse_dynamics", "rneaInParallel", 15), ("forward_dynamics", "abaInParallel", 12))


def results(subject: Subject) -> Iterator[Result]:
    robot, rng = subject.robot, np.random.default_rng(0)
    q = np.array([robot.random_configuration(rng) for _ in range(ROWS)])
    qd, x = rng.normal(size=(2, ROWS, robot.generalized_count))
    for threads in THREADS:
        kg.set_num_threads(threads)
        pool = pin.ModelPool(subject.pinocchio.model, threads)
        for ours, theirs, target in CASES:
            # Each library gets the layout that it reads without a copy.
            timers = {
                "kinegen": statement("f(q, qd, x)", f=getattr(robot, ours), q=q, qd=qd, x=x),
                "Pinocchio": statement(
                    "f(n, pool, q, qd, x)",
                    f=getattr(pin, theirs),
                    n=threads,
                    pool=pool,
                    q=q.T,
                    qd=qd.T,
                    x=x.T,
                ),
            }
            times = {name: time / ROWS for name, time in interleaved(timers, 15, 0.04).items()}
            yield Result(
                subject.name, f"{ours.replace('_', ' ')}, {THREADS[threads]}", times, target
            )
