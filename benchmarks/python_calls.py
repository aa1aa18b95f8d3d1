"""One call from Python, with arguments checked and the result allocated."""

from __future__ import annotations

from collections.abc import Iterator

import dynibo
import pinocchio as pin

from subjects import Subject
from timing import Result, interleaved, statement

#: Each case as kinegen, dynibo and Pinocchio write it. A floating dynibo robot takes `base` first.
CASES = {
    "inverse dynamics": (
        "inverse_dynamics(q, qd, x)",
        "inverse_dynamics({}q, qd, a)",
        "rnea(m, d, q, v, x)",
    ),
    "forward dynamics": (
        "forward_dynamics(q, qd, x)",
        "forward_dynamics({}q, qd, x)",
        "aba(m, d, q, v, x)",
    ),
    "mass matrix": ("mass_matrix(q)", "mass_matrix({}q)", "crba(m, d, q)"),
    "Jacobian": (
        "jacobian(q, tip)",
        "jacobian({}q, tip)",
        "computeFrameJacobian(m, d, q, tip, axes)",
    ),
}


def results(subject: Subject) -> Iterator[Result]:
    robot, peer, (q, qd, x) = subject.robot, subject.pinocchio, subject.state
    ours = {"robot": robot, "q": q, "qd": qd, "x": x, "tip": robot.link_id(subject.tip)}
    theirs = {"pin": pin, "m": peer.model, "d": peer.data, "q": peer.q, "v": peer.v, "x": x}
    theirs |= {"tip": peer.frame(subject.tip), "axes": pin.LOCAL_WORLD_ALIGNED}

    joints = slice(-robot.joint_count, None)
    other = (dynibo.FloatingRobot if subject.floating else dynibo.Robot).from_urdf(
        str(subject.path)
    )
    others = {"robot": other, "q": q[joints].copy(), "qd": qd[joints].copy(), "a": x[joints].copy()}
    others |= {"x": x, "tip": other.link_id(subject.tip), "base": dynibo.BaseState()}

    for case, (kinegen_call, dynibo_call, pinocchio_call) in CASES.items():
        times = interleaved(
            {
                "kinegen": statement(f"robot.{kinegen_call}", **ours),
                "dynibo": statement(
                    "robot." + dynibo_call.format("base, " * subject.floating), **others
                ),
                "Pinocchio": statement(f"pin.{pinocchio_call}", **theirs),
            }
        )
        yield Result(
            subject.name, case, times, 2.5 if case == "Jacobian" else 4 if subject.floating else 5
        )
