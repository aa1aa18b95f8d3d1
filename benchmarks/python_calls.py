"""One call from Python, with its arguments checked and without `out`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import dynibo
import numpy as np
import pinocchio as pin

import kinegen as kg
from subjects import Subject
from support.peers import assert_close
from timing import Result, interleaved, statement

#: Each case as kinegen, dynibo and Pinocchio write it. A floating dynibo robot takes `base` first.
CASES = {
    "inverse dynamics": (
        "inverse_dynamics(q, qd, x)",
        "inverse_dynamics({}q, qd, a)",
        "rnea(m, d, q, v, a)",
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
    theirs = {"pin": pin, "m": peer.model, "d": peer.data, "q": peer.q, "v": peer.v}
    theirs |= {"a": peer.a(x), "x": peer.T @ x}
    theirs |= {"tip": peer.frame(subject.tip), "axes": pin.LOCAL_WORLD_ALIGNED}
    others, order = _for_dynibo(subject)
    by_pinocchio = (
        peer.inverse_dynamics(x),
        peer.forward_dynamics(x),
        peer.mass_matrix(),
        peer.jacobian(subject.tip),
    )
    for (case, calls), expected in zip(CASES.items(), by_pinocchio, strict=True):
        contenders = {
            "kinegen": (f"robot.{calls[0]}", ours),
            "dynibo": ("robot." + calls[1].format("base, " * subject.floating), others),
            "Pinocchio": (f"pin.{calls[2]}", theirs),
        }
        found = eval(*contenders["kinegen"])
        assert_close(found, expected)
        reordered = found[order][:, order] if case == "mass matrix" else found[..., order]
        assert_close(reordered.T.ravel(), np.ravel(eval(*contenders["dynibo"])))
        times = interleaved({who: statement(code, **x) for who, (code, x) in contenders.items()})
        yield Result(subject.name, case, times, 4 if case == "Jacobian" else 6)


def _for_dynibo(subject: Subject) -> tuple[dict[str, Any], list[int]]:
    """The same state, and where dynibo's coordinates are among ours: they are breadth first."""
    q, qd, x = subject.state
    robot = (dynibo.FloatingRobot if subject.floating else dynibo.Robot).from_urdf(
        str(subject.path)
    )
    layout = kg.Model.from_urdf(subject.path, joint_order="breadth_first")._layout()
    joints = [subject.robot.velocity_slice(joint.name).start for joint in layout.independent]
    order = [*range(6 * subject.floating), *joints]
    names = {"robot": robot, "tip": robot.link_id(subject.tip), "x": x[order]}
    names |= {"q": q[np.add(joints, subject.floating)], "qd": qd[joints], "a": x[joints]}
    if subject.floating:
        twists = (dynibo.Twist(rate[:3].tolist(), rate[3:6].tolist()) for rate in (qd, x))
        names["base"] = dynibo.BaseState(dynibo.Pose(q[:3].tolist(), q[3:7].tolist()), *twists)
    return names, order
