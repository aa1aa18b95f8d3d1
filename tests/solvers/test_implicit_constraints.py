"""Implicit steps keep their order and their branch under constraints."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kinegen as kg
from support import linkages, rigs
from support import mechanisms_published as published


def run_of(robot, q, qd, steps, dt):
    run = robot.simulate(q, qd, steps * dt, dt, method="implicit")
    return run.q[1:], run.qd[1:]


def loop_of(robot, q, qd, steps, dt):
    states = [(q, qd)]
    for _ in range(steps):
        states.append(robot.step(*states[-1], 0 * qd, dt, method="implicit"))
    return np.array([q for q, _ in states[1:]]), np.array([qd for _, qd in states[1:]])


both_ways = pytest.mark.parametrize("stepped", [run_of, loop_of])


def assert_of_second_order(robot, start, stepped, duration, steps):
    """Halving the step quarters the change that it makes, in positions and in velocities."""
    runs = [stepped(robot, *start, n, duration / n) for n in (steps, 2 * steps, 4 * steps)]
    for part in range(2):
        coarse, fine = np.linalg.norm(np.diff([run[part][-1] for run in runs], axis=0), axis=1)
        assert coarse / fine == pytest.approx(4, abs=0.1)
    state = robot.constraints(*runs[0])
    assert_allclose([state.residual, state.velocity_residual], 0, atol=1e-9)
    return runs[-1][0][-1]


def test_andrews_squeezer_reaches_its_published_angles():
    robot = kg.build(published.andrews_squeezer())

    def error(method, dt):
        start, duration = published.SQUEEZER_START, published.SQUEEZER_DURATION
        run = robot.simulate(
            start, None, duration, dt, forces=published.SQUEEZER_MOTOR, method=method
        )
        return np.abs(run.q[-1] - published.SQUEEZER_END).max()

    assert error("rk4", 1e-5) < 1e-8
    coarse, fine = error("implicit", 4e-5), error("implicit", 2e-5)
    assert fine < 3e-4 and coarse / fine == pytest.approx(4, abs=0.1)


@both_ways
def test_order_on_a_redundant_loop(stepped):
    """The steps are so short that a small error of first order would show."""
    robot = kg.build(rigs.four_bar())
    start = robot.assemble(robot.neutral(), [2, 0, 0], hold="a")
    q = assert_of_second_order(robot, start, stepped, 0.02, 20)
    assert_allclose(q, robot.simulate(*start, 0.02).q[-1], atol=1e-7)


@both_ways
def test_order_with_velocity_rows_and_rows_that_are_not_gradients(stepped):
    robot = kg.build(rigs.constrained())
    start = robot.assemble(*rigs.state(robot, np.random.default_rng(1), spread=0.6))
    state = robot.constraints(*start)
    assert np.count_nonzero(np.abs((state.gradient - state.jacobian) @ start[1]) > 1e-4) == 2
    q = assert_of_second_order(robot, start, stepped, 0.2, 25)
    assert_allclose(q, robot.simulate(*start, 0.2, 1e-4).q[-1], atol=3e-6)


def test_a_step_takes_out_drift_but_refuses_a_far_start():
    robot, rest = kg.build(rigs.four_bar()), np.zeros(3)
    q, qd = robot.step([1e-3, 0, 0], rest, rest, 1e-3, method="implicit")
    assert_allclose(robot.constraints(q).residual, 0, atol=1e-9)
    assert_allclose(qd, robot.step(rest, rest, rest, 1e-3, method="implicit")[1], atol=1e-4)
    with pytest.raises(ValueError, match=r"row 1: q misses the constraints.*assemble"):
        robot.step([rest, (0.5, 0, 0)], rest, rest, 1e-3, method="implicit")


def test_a_gear_on_an_angle_that_wraps_stops_there():
    robot = kg.build(rigs.geared())
    start = robot.assemble(robot.neutral(), [10, 0], hold="drive")
    with pytest.raises(kg.SolverError, match="wrap") as error:
        robot.simulate(*start, 1, dt=0.01, method="implicit")
    assert error.value.time == pytest.approx(0.31)


@both_ways
def test_order_on_a_loop_that_is_redundant_only_on_its_constraints(stepped):
    robot = kg.build(linkages.bricard())
    robot.set_gravity((0, -9.81, 0))
    start = robot.neutral(), np.zeros(5)
    q = assert_of_second_order(robot, start, stepped, 0.5, 50)
    assert_allclose(q, robot.simulate(*start, 0.5).q[-1], atol=1e-4)


def test_every_start_of_the_double_four_bar_keeps_its_branch():
    robot = kg.build(linkages.double_four_bar())
    robot.set_gravity((0, -9.81, 0))
    start = np.outer(np.linspace(3, 6, 16), linkages.PARALLEL)
    run = robot.simulate(1.3 * linkages.PARALLEL, start, 0.15, method="implicit")
    assert run.q[:, -1, 0].min() > 1.7
    assert_allclose(run.q, run.q[..., :1] * linkages.PARALLEL, atol=1e-9)
    energy = robot.kinetic_energy(run.q, run.qd) + robot.potential_energy(run.q)
    assert np.ptp(energy, axis=1).max() < 1e-3


@both_ways
@pytest.mark.parametrize("dt", [2e-3, 1e-5])
@pytest.mark.parametrize("short_by", [0, 1e-8, -3e-5, 2e-4, -1e-3])
@pytest.mark.parametrize("motion", [(1, -1, 1), (1, -7 / 3, -7 / 3)], ids=["straight", "curved"])
def test_a_step_may_end_at_a_singular_position(stepped, dt, short_by, motion):
    """The parallelogram lies flat, where it has two branches. A run goes back, and comes again."""
    robot, motion = kg.build(linkages.parallelogram()), np.array(motion)
    flat = np.pi / 2 * linkages.SWING
    q, qd = robot.assemble(flat - short_by * motion, 3 * motion, hold="a")
    before = [part[-1] for part in run_of(robot, q, -qd, 10, dt)]
    qs, qds = stepped(robot, before[0], -before[1], 20, dt)
    assert_allclose(qs[9], q, atol=10 * dt**2)
    assert_allclose(qds[:, 2] / qds[:, 0], motion[2], rtol=0.02)
    energy = robot.kinetic_energy(qs, qds) + robot.potential_energy(qs)
    assert np.ptp(energy) < 50 * dt**2
