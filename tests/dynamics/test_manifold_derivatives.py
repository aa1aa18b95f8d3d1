"""The derivatives of `integrate` and `difference`, against differences and Pinocchio."""

import numpy as np
import pinocchio as pin
import pytest
from scipy.linalg import block_diag
from scipy.spatial.transform import Rotation

import kinegen as kg
from support.driven_rigs import tethered
from support.families import verify_families
from support.peers import assert_close

#: Zero, both sides of each series' threshold, and nearly half a turn.
ANGLES = [0, 1e-9, 9e-4, 1.1e-3, 0.03, 0.035, 1, np.pi - 1e-4]


@pytest.fixture
def robot(unoptimised):
    return kg.build(tethered())


def turn(robot, rng, angle):
    """A configuration, and a step that turns both of its quaternions by the angle."""
    dq = rng.normal(size=10)
    for axes in dq[:3], dq[7:]:
        axes *= angle / np.linalg.norm(axes)
    return robot.integrate(robot.neutral(), rng.normal(size=10)), dq


def central(function):
    h = 1e-6 * np.eye(10)
    return (function(h) - function(-h)).T / 2e-6


@pytest.mark.parametrize("angle", [*ANGLES, np.pi, 5])
def test_integrate_matches_differences(robot, rng, angle):
    q, dq = turn(robot, rng, angle)
    end, (by_q, by_dq) = robot.integrate(q, dq), robot.integrate_derivatives(q, dq)

    def moved(start, step):
        return robot.difference(end, robot.integrate(start, step))

    assert_close(by_q, central(lambda h: moved(robot.integrate(q, h), dq)), 1e-8)
    assert_close(by_dq, central(lambda h: moved(q, dq + h)), 1e-8)


@pytest.mark.parametrize("angle", [*ANGLES, np.pi + 1e-4])
def test_difference_matches_differences(robot, rng, angle):
    q0, dq = turn(robot, rng, angle)
    q1 = robot.integrate(q0, dq)
    by_q0, by_q1 = robot.difference_derivatives(q0, q1)
    assert_close(by_q0, central(lambda h: robot.difference(robot.integrate(q0, h), q1)), 1e-8)
    assert_close(by_q1, central(lambda h: robot.difference(q0, robot.integrate(q1, h))), 1e-8)


def test_a_batch_matches_pinocchio(robot, rng):
    """Its tangents of SO(3) are in the body's axes, so each side is turned to the parent's."""
    ball = pin.liegroups.SO3()
    q0, dq = map(np.array, zip(*(turn(robot, rng, angle) for angle in ANGLES), strict=True))
    q1 = robot.integrate(q0, dq)
    ours = np.stack(
        [*robot.integrate_derivatives(q0, dq), *robot.difference_derivatives(q0, q1)], 1
    )

    def blocks(start, end, theta):
        R0, R1 = Rotation.from_quat([start, end]).as_matrix()
        local, carried = R0.T @ theta, np.cross(theta, np.eye(3))
        by_start, by_step = ball.dIntegrate_dq(start, local), ball.dIntegrate_dv(start, local)
        from_start, to_end = (ball.dDifference(start, end, n) for n in (pin.ARG0, pin.ARG1))
        # A step that is fixed in the parent turns back in the body as the start turns.
        return [
            R1 @ (by_start @ R0.T + by_step @ R0.T @ carried.T),
            R1 @ by_step @ R0.T,
            R0 @ from_start @ R0.T + carried,
            R0 @ to_end @ R1.T,
        ]

    for actual, start, end, step in zip(ours, q0, q1, dq, strict=True):
        hull, boom = blocks(start[3:7], end[3:7], step[:3]), blocks(start[8:], end[8:], step[7:])
        for n, sign in enumerate((1, 1, -1, 1)):
            assert_close(actual[n], block_diag(hull[n], sign * np.eye(4), boom[n]), 1e-9)


def test_they_verify(unoptimised):
    families = "integrate_derivatives", "difference_derivatives", "step_derivatives"
    report = verify_families(tethered(), families)
    assert report.passed, report
    compared = {check.name for check in report.checks if check.compared}
    assert compared >= {"integrate_derivatives", "difference_derivatives", "step_derivatives_rk4"}
