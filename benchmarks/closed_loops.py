"""A step under computed torque: as a compiled function, against the same law in Python.

Also what one step costs a loop that stays in Python.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import kinegen as kg
from support.peers import G1, PANDA, assert_close
from timing import Result, interleaved, row, statement

STIFFNESS, DAMPING, DT = 100.0, 20.0, 1e-3
#: The leading dimensions of a run, and its steps.
CASES = {"one rollout": ((), 1000), "256 rollouts": ((256,), 100)}
REMARK = "A step is RK4, on one thread. The Python function calls kinegen, once for a whole batch"


def tracking(robot: Any, q: Any, qd: Any, goal: Any) -> Any:
    """Both contenders run this text: one on symbols, and the other on arrays."""
    is_flat = robot.position_count == robot.generalized_count
    error = goal - q if is_flat else robot.difference(q, goal)
    return robot.inverse_dynamics(q, qd, STIFFNESS * error - DAMPING * qd)


def results() -> Iterator[Result]:
    kg.set_num_threads(1)
    yield from _results("Panda", PANDA, floating=False)
    yield from _results("G1", G1, floating=True)


def lines() -> Iterator[str]:
    robot = kg.build(PANDA)
    q, method = robot.neutral(), "semi_implicit_euler"
    names = {"robot": robot, "q": q, "x": np.full_like(q, 0.1), "dt": DT, "method": method}
    calls = {
        "forward_dynamics": "robot.forward_dynamics(q, x, x)",
        "step": "robot.step(q, x, x, dt, method=method)",
        "simulate": "robot.simulate(q, x, dt, dt, forces=x, method=method)",
    }
    timers = {name: statement(call, **names) for name, call in calls.items()}
    for timer in timers.values():
        timer(1)
    times = interleaved(timers)
    yield row("Panda, one step of semi-implicit Euler", "ns", "calls of `forward_dynamics`")
    yield "|---|--:|--:|"
    for name, time in times.items():
        yield row(f"`{name}`", f"{time * 1e9:,.0f}", f"{time / times['forward_dynamics']:.1f}")


def _results(name: str, path: Path, *, floating: bool) -> Iterator[Result]:
    model = kg.Model.from_urdf(path, floating_base=floating, friction=False)
    model.add(kg.Function(tracking, goal=kg.build(model).position_count))
    robot, rng = kg.build(model), np.random.default_rng(0)
    for case, (lead, steps) in CASES.items():
        q = np.tile(robot.neutral(), (*lead, 1))
        goal = robot.integrate(q, rng.uniform(-0.5, 0.5, (*lead, robot.generalized_count)))
        laws = {
            "kinegen": robot.function("tracking").bind(goal=goal),
            "Python function": lambda t, q, qd, goal=goal: tracking(robot, q, qd, goal),
        }
        runs = {
            contender: partial(robot.simulate, q, None, steps * DT, DT, forces=law)
            for contender, law in laws.items()
        }
        assert_close(*(run().q for run in runs.values()))
        times = interleaved({x: statement("f()", f=run) for x, run in runs.items()}, 15, 0.03)
        per_step = {x: time / (steps * np.prod(lead)) for x, time in times.items()}
        yield Result(name, case, per_step, 4, REMARK)
