"""A batch from Python, against Pinocchio's parallel loops on as many threads."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pinocchio as pin

import kinegen as kg
from subjects import Subject
from support.peers import Pinocchio, assert_close
from timing import THREADS, Result, interleaved, statement

ROWS = 4096
#: These rows are given to Pinocchio in its own conventions, and compared.
CHECKED = [0, 1, 2051, ROWS - 1]
#: Threads, the type of our numbers, and how far results may differ.
SETUPS = (1, np.float64, 1e-9), (2, np.float64, 1e-9), (1, np.float32, 1e-3)


def results(subject: Subject) -> Iterator[Result]:
    rng = np.random.default_rng(0)
    q = np.array([subject.robot.random_configuration(rng) for _ in range(ROWS)])
    qd, x = rng.normal(size=(2, ROWS, subject.robot.generalized_count))
    peers = {i: Pinocchio(subject.path, subject.robot, q[i], qd[i]) for i in CHECKED}
    for threads, dtype, tolerance in SETUPS:
        kg.set_num_threads(threads)
        is_single = dtype == np.float32
        robot = subject.in_float32 if is_single else subject.robot
        pool = pin.ModelPool(subject.pinocchio.model, threads)
        for is_forward, target in (False, 15), (True, 12):
            ours = robot.forward_dynamics if is_forward else robot.inverse_dynamics
            theirs = pin.abaInParallel if is_forward else pin.rneaInParallel
            # Each library gets the layout that it reads without a copy.
            rows, columns = [a.astype(dtype) for a in (q, qd, x)], [a.copy().T for a in (q, qd, x)]
            for i, peer in peers.items():
                given = peer.q, peer.v, peer.T @ x[i] if is_forward else peer.a(x[i])
                for array, column in zip(columns, given, strict=True):
                    array[:, i] = column
            found, expected = ours(*rows), theirs(threads, pool, *columns)
            for i, peer in peers.items():
                converted = peer.a(found[i]) if is_forward else peer.T @ found[i]
                assert_close(converted, expected[:, i], tolerance)

            timers = {
                "kinegen": statement("f(*x)", f=ours, x=rows),
                "Pinocchio": statement("f(*x)", f=theirs, x=(threads, pool, *columns)),
            }
            times = {name: time / ROWS for name, time in interleaved(timers, 11, 0.02).items()}
            case = f"{ours.__name__.replace('_', ' ')}, {THREADS[threads]}"
            if is_single:
                case, target = f"{case}, float32", 50
            yield Result(subject.name, case, times, target)
