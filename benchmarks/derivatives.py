"""The derivatives of the dynamics from Python, against Pinocchio's."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pinocchio as pin

from subjects import Subject
from support.peers import assert_close
from timing import Result, interleaved, statement


def results(subject: Subject) -> Iterator[Result]:
    robot, peer, (q, qd, x) = subject.with_derivatives, subject.pinocchio, subject.state
    for ours, theirs, given in (
        (robot.inverse_dynamics_derivatives, pin.computeRNEADerivatives, peer.a(x)),
        (robot.forward_dynamics_derivatives, pin.computeABADerivatives, peer.T @ x),
    ):
        *by_state, symmetric = theirs(*peer.state, peer.v, given)
        symmetric = np.triu(symmetric) + np.triu(symmetric, 1).T
        subject.compare_derivatives(ours(q, qd, x)[:2], by_state)
        assert_close(ours(q, qd, x)[2], peer.T.T @ symmetric @ peer.T)
        timers = {
            "kinegen": statement("f(q, qd, x)", f=ours, q=q, qd=qd, x=x),
            "Pinocchio": statement(
                "f(m, d, q, v, x)", f=theirs, m=peer.model, d=peer.data, q=peer.q, v=peer.v, x=given
            ),
        }
        yield Result(subject.name, ours.__name__.replace("_", " "), interleaved(timers), 4)
