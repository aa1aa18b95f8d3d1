"""The chain rule through a step, against differences of steps so long that every term counts."""

import numpy as np
import pytest

import kinegen as kg
from support import rigs
from support.driven_rigs import tethered
from support.families import DERIVATIVES, verify_families
from support.linkages import bricard
from support.peers import assert_close

DT, NOW = 0.04, 0.3


@pytest.fixture
def robot(unoptimised):
    return kg.build(tethered())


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


@pytest.mark.parametrize("method", ["rk4", "semi_implicit_euler"])
def test_coordinates_that_a_constraint_holds_equally(unoptimised, method):
    """Either could be the dependent one. The first-order state has the whole step linearized."""
    model = kg.Model("diagonal_pendulum")
    model.add(kg.PointMass("bob", 1, xyz=(1, 1, 0)))
    model.add(kg.FirstOrderNode("idle"))
    ends = kg.MarkerBodyPosition(kg.GROUND), kg.MarkerNodePosition("bob")
    model.add(kg.ConnectorDistance(*ends, np.sqrt(2)))
    robot = kg.build(model)
    q, rest, h = robot.neutral(), ([0, 0, 3], [5, 5, 0], DT), 1e-6 * np.eye(3)
    ahead, behind = (np.hstack(robot.step(q + dq, *rest, method=method)) for dq in (h, -h))
    A, _ = robot.step_derivatives(q, *rest, method=method)
    assert_close(A[:, :3], (ahead - behind).T / 2e-6, 1e-8)


def test_a_loop_that_is_redundant_only_on_its_constraints(unoptimised):
    report = verify_families(bricard(), DERIVATIVES)
    assert report.passed, report
    compared = {check.name for check in report.checks if check.compared}
    assert compared >= {"forward_dynamics_derivatives", "step_derivatives_rk4"}
