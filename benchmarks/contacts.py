"""Dynamics with the feet on the ground, and its derivatives, from Python against Pinocchio's."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pinocchio as pin

import kinegen as kg
from subjects import Subject
from support import legged
from support.peers import assert_close
from timing import Result, interleaved, row, statement

HORIZON = 48

_DYNAMICS = "dynamics(m, d, q, v, x, held, data)"
_DERIVATIVES = f"{_DYNAMICS}; derivatives(m, d, held, data)"


def results(subject: Subject) -> Iterator[Result]:
    if not (feet := subject.feet):
        return
    robot, active = subject.with_derivatives, np.ones(len(feet), bool)
    q, qd, x = subject.state
    tied = kg.build(_tied(subject, q))
    qd = robot.impact(q, qd, active)[0]
    peer = legged.HeldByPinocchio(subject.path, robot, q, qd, feet, subject.contact)
    _check(subject, tied, peer, (q, qd, x))

    theirs = {
        "dynamics": pin.constraintDynamics,
        "derivatives": pin.computeConstraintDynamicsDerivatives,
        "m": peer.model,
        "d": peer.data,
        "q": peer.q,
        "v": peer.v,
        "x": peer.T @ x,
        "held": peer.contacts,
        "data": peer.contact_data,
    }
    one = {"q": q, "qd": qd, "x": x, "active": active}
    horizon = {name: np.tile(value, (HORIZON, 1)) for name, value in one.items()}
    with_mask, derivatives = "f(q, qd, x, active)", robot.contact_dynamics_derivatives
    kg.set_num_threads(1)
    for case, ours, code, rows, target in (
        (
            "contact dynamics",
            statement(with_mask, f=robot.contact_dynamics, **one),
            _DYNAMICS,
            1,
            4,
        ),
        ("their derivatives", statement(with_mask, f=derivatives, **one), _DERIVATIVES, 1, 2.5),
        (
            f"the same for {HORIZON} rows, 1 thread",
            statement(with_mask, f=derivatives, **horizon),
            _DERIVATIVES,
            HORIZON,
            5,
        ),
        (
            "derivatives with the feet as constraints",
            statement("f(q, qd, x)", f=tied.forward_dynamics_derivatives, **one),
            _DERIVATIVES,
            1,
            2,
        ),
    ):
        times = interleaved({"kinegen": ours, "Pinocchio": statement(code, **theirs)})
        times["kinegen"] /= rows
        yield Result(subject.name, case, times, target)


def lines() -> Iterator[str]:
    """A sole that is held as one surface, and at its four corners, which is redundant."""
    robot = kg.build(legged.one_leg())
    q, rest = robot.random_configuration(0), np.zeros(robot.generalized_count)
    masks = {"surface": np.arange(6) == 4, "corners": np.arange(6) < 4}
    assert_close(*(robot.contact_dynamics(q, rest, rest, mask)[0] for mask in masks.values()))
    times = interleaved(
        {
            name: statement("f(*x)", f=robot.contact_dynamics, x=(q, rest, rest, mask))
            for name, mask in masks.items()
        }
    )
    yield row("a leg's sole, held by", "`contact_dynamics`, ns")
    yield "|---|--:|"
    yield row("one surface", f"{times['surface'] * 1e9:,.0f}")
    yield row("four points, which are redundant", f"{times['corners'] * 1e9:,.0f}")


def _tied(subject: Subject, q: np.ndarray) -> kg.Model:
    """With constraints that hold the feet where they are at q."""
    kind = "spherical" if subject.contact == "point" else "fixed"
    model = kg.Model.from_urdf(subject.path, floating_base=True)
    for foot in subject.feet:
        point = subject.robot.forward_kinematics(q, foot).translation
        model.join(kind, kg.GROUND, foot, point=point, q=q)
    return model


def _check(
    subject: Subject, tied: kg.Robot, peer: legged.HeldByPinocchio, state: tuple[np.ndarray, ...]
) -> None:
    robot, active = subject.with_derivatives, np.ones(len(peer.links), bool)
    qdd, wrenches = peer.contact_dynamics(state[2])
    for ours, theirs in zip(robot.contact_dynamics(*state, active), (qdd, wrenches), strict=True):
        assert_close(ours, theirs, 1e-8)
    *by_state, by_forces = peer.derivatives()[:3]
    ours = robot.contact_dynamics_derivatives(*state, active)
    subject.compare_derivatives(ours[:2], by_state)
    for found in ours, tied.forward_dynamics_derivatives(*state):
        assert_close(found[2], peer.T.T @ by_forces @ peer.T, 1e-8)
