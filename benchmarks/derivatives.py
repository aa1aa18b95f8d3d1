"""The derivatives of the dynamics from Python, against Pinocchio's."""

from __future__ import annotations

from collections.abc import Iterator

import pinocchio as pin

import kinegen as kg
from subjects import Subject
from timing import Result, interleaved, statement

CASES = (
    ("inverse_dynamics_derivatives", pin.computeRNEADerivatives, 2.5),
    ("forward_dynamics_derivatives", pin.computeABADerivatives, 2),
)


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
