"""`whole_body_terms` from Python, against Pinocchio's `computeAllTerms` and its frame getters."""

from __future__ import annotations

from collections.abc import Iterator

from subjects import SUBJECTS
from support.peers import assert_close
from support.whole_body import converted_terms, pinocchio_terms
from timing import Result, interleaved, statement


def results() -> Iterator[Result]:
    for subject in (subject for subject in SUBJECTS if subject.feet):
        robot, peer, (q, qd, _) = subject.robot, subject.pinocchio, subject.state
        feet = subject.feet
        frames = [peer.frame(foot) for foot in feet]
        expected = converted_terms(peer, feet)
        for ours, theirs in zip(robot.whole_body_terms(q, qd, feet), expected, strict=True):
            assert_close(ours, theirs)

        ours = {"robot": robot, "q": q, "qd": qd, "feet": [robot.link_id(foot) for foot in feet]}
        theirs = {"terms": pinocchio_terms, "m": peer.model, "d": peer.data, "q": peer.q}
        theirs |= {"v": peer.v, "feet": frames}
        timers = {
            "kinegen": statement("robot.whole_body_terms(q, qd, feet)", **ours),
            "Pinocchio": statement("terms(m, d, q, v, feet)", **theirs),
        }
        yield Result(subject.name, f"{len(feet)} feet", interleaved(timers), 5)
