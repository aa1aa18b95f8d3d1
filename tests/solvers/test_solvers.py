"""Equilibria, modes and implicit steps of rigid models, which need no feature."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kinegen as kg
from support import rigs

G, LENGTH, MASS = 9.80665, 0.7, 2.0


@pytest.fixture
def bob():
    """A point mass on a rod, which is a constraint. The rod starts level."""
    model = kg.Model("bob")
    model.add(kg.PointMass("bob", MASS, xyz=(LENGTH, 0, 0)))
    model.add(kg.ConnectorDistance(kg.MarkerBodyPosition(kg.GROUND), "bob", LENGTH))
    return kg.build(model)


@pytest.fixture
def four_bar():
    return kg.build(rigs.four_bar())


@pytest.fixture
def everything():
    return kg.build(rigs.everything())


@pytest.mark.parametrize("angle", [0.1, np.pi / 2, 2.5])
def test_a_pendulum_settles_below_its_pivot(bob, angle):
    start = LENGTH * np.array([np.sin(angle), 0, -np.cos(angle)])
    assert_allclose(bob.static_equilibrium(start), (0, 0, -LENGTH), atol=1e-11)


def test_each_row_has_its_own_load(bob):
    pulls = np.array([(0, 0, 0), (MASS * G, 0, 0), (0, -MASS * G, MASS * G)])
    q = bob.static_equilibrium((0, 0, -LENGTH), [kg.Force("bob", pulls)], load_steps=3)
    assert_allclose(q / LENGTH, [(0, 0, -1), (0.5**0.5, 0, -(0.5**0.5)), (0, -1, 0)], atol=1e-10)


def test_a_reaction_gives_a_pendulum_its_frequency(bob):
    hertz = np.sqrt(G / LENGTH) / (2 * np.pi)
    assert_allclose(bob.eigenfrequencies((0, 0, -LENGTH)), (hertz, hertz), rtol=1e-8)
    assert_allclose(bob.eigenfrequencies((0, 0, LENGTH), count=1), [-hertz], rtol=1e-8)
    with pytest.raises(ValueError, match="has 2 modes"):
        bob.eigenfrequencies((0, 0, LENGTH), count=3)


def test_an_arm_rests_and_swings_in_its_modes(arm):
    q, rest = arm.static_equilibrium(np.full(arm.position_count, 0.3)), 0 * arm.neutral()
    assert_allclose(arm.gravity(q), 0, atol=1e-10)
    hertz, shapes = arm.eigenfrequencies(q), arm.mode_shapes(q)
    assert hertz[0] > -1e-4 and np.all(np.diff(hertz) >= 0)
    assert_allclose(shapes @ arm.mass_matrix(q) @ shapes.T, np.eye(len(q)), atol=1e-9)
    push = 1e-6 * shapes[-1]
    pull = arm.forward_dynamics(q + push, rest, rest) - arm.forward_dynamics(q - push, rest, rest)
    assert_allclose(pull / 2e-6, -((2 * np.pi * hertz[-1]) ** 2) * shapes[-1], atol=1e-4)


def test_redundant_constraints_are_no_obstacle(four_bar):
    forces, rest = np.array([0.2, 0, 0]), np.zeros(3)
    q = four_bar.static_equilibrium(four_bar.neutral(), forces=forces)
    assert_allclose(four_bar.constraints(q).residual, 0, atol=1e-12)
    assert_allclose(four_bar.forward_dynamics(q, rest, forces), 0, atol=1e-9)
    (hertz,), (shape,) = four_bar.eigenfrequencies(q), four_bar.mode_shapes(q)
    start = four_bar.assemble(q + 1e-4 * shape)
    run = four_bar.simulate(*start, 0.5 / hertz, forces=forces, method="implicit")
    assert_allclose((run.q[-1] - q) / 1e-4, -shape, atol=2e-3)


def test_a_body_that_nothing_holds_has_no_equilibrium(hopper):
    with pytest.raises(kg.SolverError, match="residual force") as refusal:
        hopper.static_equilibrium(hopper.neutral())
    assert refusal.value.residual > G


@pytest.mark.parametrize("rig", [rigs.everything, rigs.four_bar])
def test_implicit_steps_are_of_second_order(rig):
    robot = kg.build(rig())
    start = robot.assemble(robot.neutral(), np.linspace(-1, 1, robot.generalized_count))
    exact = robot.simulate(*start, 0.1, dt=2e-4)
    errors = []
    for dt in 2e-3, 1e-3:
        run = robot.simulate(*start, 0.1, dt, method="implicit")
        errors.append(np.linalg.norm([*run.q[-1] - exact.q[-1], *run.aux[-1] - exact.aux[-1]]))
    assert errors[1] < 1e-3 and errors[0] / errors[1] == pytest.approx(4, abs=0.5)


def test_implicit_steps_hold_every_kind_of_constraint():
    robot = kg.build(rigs.constrained())
    start = robot.assemble(robot.neutral(), np.linspace(-1, 1, robot.generalized_count))
    run = robot.simulate(*start, 0.1, method="implicit")
    state = robot.constraints(run.q, run.qd)
    assert_allclose([state.residual, state.velocity_residual], 0, atol=2e-9)
    assert_allclose(run.q, robot.simulate(*start, 0.1).q, atol=1e-6)


def test_implicit_steps_are_stable_where_explicit_ones_diverge(everything):
    everything.set_parameters({"stiffness": 1e9})
    q = everything.static_equilibrium(everything.neutral())
    qd = np.full(everything.generalized_count, 0.01)
    with pytest.raises(kg.SolverError):
        everything.simulate(q, qd, 0.1)
    assert np.abs(everything.simulate(q, qd, 0.1, method="implicit").q - q).max() < 0.05


def test_tables_controllers_and_batches_drive_implicit_steps(arm):
    q = np.array([np.full(arm.position_count, 0.2), np.full(arm.position_count, -0.4)])
    table = np.multiply.outer(np.sin(np.arange(100) / 9), 0.01 * np.ones(arm.generalized_count))
    for forces in table, lambda t, q, qd: arm.gravity(q) - 0.2 * q + t:
        exact, run = (
            arm.simulate(q, None, 0.1, forces=forces, method=method)
            for method in ("rk4", "implicit")
        )
        assert np.abs(exact.q[:, -1] - q).max() > 0.01
        assert_allclose(run.q, exact.q, atol=2e-5)


def test_a_step_is_the_first_of_a_run(everything):
    q, qd = everything.neutral(), np.linspace(-1, 1, everything.generalized_count)
    run = everything.simulate(q, qd, 1e-3, forces=qd, method="implicit")
    stepped = everything.step(q, qd, qd, 1e-3, method="implicit")
    for part, expected in zip(stepped, (run.q, run.qd, run.aux), strict=True):
        assert_allclose(part, expected[-1], atol=1e-14)


def test_a_step_that_cannot_converge_reports_its_residual(arm):
    def restless(t, q, qd):
        return [1e9 * (t > 0.002) * (-1 if qd[0] > 0 else 1), 0, 0]

    with pytest.raises(kg.SolverError, match="did not converge") as refusal:
        arm.simulate(arm.neutral(), None, 0.01, forces=restless, method="implicit")
    assert refusal.value.residual > 1 and refusal.value.time == pytest.approx(0.002)
