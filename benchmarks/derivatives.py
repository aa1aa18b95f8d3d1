"""The derivatives of the dynamics from Python, against Pinocchio's, and those of a step."""

from __future__ import annotations

from collections.abc import Iterator

import pinocchio as pin

import kinegen as kg
from subjects import SUBJECTS, Subject
from timing import Result, interleaved, row, statement

CASES = (
    ("inverse_dynamics_derivatives", pin.computeRNEADerivatives, 2.5),
    ("forward_dynamics_derivatives", pin.computeABADerivatives, 2),
)
#: The most that the derivatives of a step may cost, in calls of `forward_dynamics_derivatives`.
STEP_BUDGETS = {"semi_implicit_euler": 2.5, "rk4": 10}


def results(subject: Subject) -> Iterator[Result]:
    robot = kg.build(subject.model, features=["derivatives"])
    peer, (q, qd, x) = subject.pinocchio, subject.state
    for ours, theirs, target in CASES:
        timers = {
            "kinegen": statement("f(q, qd, x)", f=getattr(robot, ours), q=q, qd=qd, x=x),
            "Pinocchio": statement(
                "f(m, d, q, v, x)", f=theirs, m=peer.model, d=peer.data, q=peer.q, v=peer.v, x=x
            ),
        }
        yield Result(subject.name, ours.replace("_", " "), interleaved(timers), target)


def lines() -> Iterator[str]:
    """`step_derivatives` has no peer, so it is measured by `forward_dynamics_derivatives`."""
    yield from ("", row("robot", "step derivatives", "ns", "times forward dynamics'", "at most"))
    yield "|---|---|--:|--:|---|"
    for subject in SUBJECTS:
        robot = kg.build(subject.model, features=["derivatives"])
        state = dict(zip(("q", "qd", "x"), subject.state, strict=True))
        timers = {
            method: statement(
                "f(q, qd, x, 0.01, method=m)", f=robot.step_derivatives, m=method, **state
            )
            for method in STEP_BUDGETS
        }
        timers["dynamics"] = statement("f(q, qd, x)", f=robot.forward_dynamics_derivatives, **state)
        times = interleaved(timers)
        for method, budget in STEP_BUDGETS.items():
            ratio = times[method] / times["dynamics"]
            target = f"{budget:g}" + (" **missed**" if ratio > budget else "")
            yield row(subject.name, method, f"{times[method] * 1e9:,.0f}", f"{ratio:.1f}", target)
