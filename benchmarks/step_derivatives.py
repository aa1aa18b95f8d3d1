"""`step_derivatives` has no peer, so it is measured by `forward_dynamics_derivatives`."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

import kinegen as kg
from subjects import SUBJECTS
from support.peers import assert_close
from timing import interleaved, row, statement

METHODS, DT = ("semi_implicit_euler", "rk4"), 0.001


def lines() -> Iterator[str]:
    yield row("robot", "method", "ns", "calls of `forward_dynamics_derivatives`")
    yield "|---|---|--:|--:|"
    for subject in SUBJECTS:
        robot, state = subject.with_derivatives, subject.state
        timers = {"dynamics": statement("f(*x)", f=robot.forward_dynamics_derivatives, x=state)}
        for method in METHODS:
            _check(robot, *state, method)
            timers[method] = statement(
                "f(*x, method=m)", f=robot.step_derivatives, x=(*state, DT), m=method
            )
        times = interleaved(timers)
        for method in METHODS:
            ratio = times[method] / times["dynamics"]
            yield row(subject.name, method, f"{times[method] * 1e9:,.0f}", f"{ratio:.1f}")


def _check(robot: kg.Robot, q: np.ndarray, qd: np.ndarray, x: np.ndarray, method: str) -> None:
    """The velocities' block, against differences of the step."""
    G, h = len(qd), 1e-5
    ahead, behind = (robot.step(q, qd + s * np.eye(G), x, DT, method=method)[1] for s in (h, -h))
    A = robot.step_derivatives(q, qd, x, DT, method=method)[0]
    assert_close(A[G:, G:], (ahead - behind).T / (2 * h), 1e-7)
