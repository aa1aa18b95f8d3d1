"""The chain rule through a step, against differences of steps so long that every term counts."""

import numpy as np
import pytest

import kinegen as kg
from support import rigs
from support.driven_rigs import tethered
from support.peers import assert_close

DT, NOW = 0.04, 0.3


@pytest.fixture
def robot(unoptimised):
    return kg.build(tethered(), features=["derivatives"])


@pytest.mark.parametrize("method", ["rk4", "semi_implicit_euler"])
def test_a_long_step_matches_differences(robot, rng, method):
    G, loads = robot.generalized_count, [kg.Force("boom", (1, 2, 3))]
    q, qd = robot.assemble(*rigs.state(robot, rng, spread=0.3), time=NOW)
    forces = rng.normal(size=G)
    options = {"loads": loads, "method": method, "time": NOW}
    q_next, _ = robot.step(q, qd, forces, DT, **options)

    def ends(changes):
        dq, dqd, du = np.hsplit(changes, 3)
        end, speed = robot.step(robot.integrate(q, dq), qd + dqd, forces + du, DT, **options)
        return np.hstack([robot.difference(q_next, end), speed])

    h = 1e-6 * np.eye(3 * G)
    expected = (ends(h) - ends(-h)).T / 2e-6
    assert_close(np.hstack(robot.step_derivatives(q, qd, forces, DT, **options)), expected, 1e-8)

    longer = np.concatenate([q[:3], 1.5 * q[3:7], q[7:]])
    A, B = robot.step_derivatives([q, longer] * 3, qd, forces, DT, **options)
    assert_close(np.concatenate([A, B], axis=-1), np.tile(expected, (6, 1, 1)), 1e-8)


def test_a_start_off_the_constraints_is_refused_as_by_step(robot):
    q = robot.neutral()
    q[2] -= 0.5
    for function in robot.step, robot.step_derivatives:
        with pytest.raises(ValueError, match="misses the constraints"):
            function(q, np.zeros(10), np.zeros(10), DT)
