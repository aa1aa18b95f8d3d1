"""Loops whose equations repeat each other: always, up to rounding, or for an instant."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import kinegen as kg
from support import linkages
from support.builds import build_optimised
from support.families import CONSTRAINTS, verify_families
from support.linkages import PARALLEL, SWING, scaled_inertia
from support.peers import assert_close

DOWN = (0, -9.81, 0)
REST = np.zeros(3)


def energy_errors(robot, run):
    energy = robot.kinetic_energy(run.q, run.qd) + robot.potential_energy(run.q)
    return np.abs(energy - energy[..., :1])


@pytest.fixture(scope="module")
def double():
    robot = kg.build(linkages.double_four_bar())
    robot.set_gravity(DOWN)
    return robot


@pytest.fixture(scope="module")
def exact():
    return build_optimised(linkages.parallelogram())


@pytest.mark.parametrize(("dt", "tolerance"), [(1e-2, 1e-5), (1e-3, 1e-8), (1e-4, 1e-8)])
def test_the_double_four_bar_is_a_pendulum(double, dt, tolerance):
    """IFToMM's run. On its branch the mechanism obeys 3 θ'' = 3.5 g sin θ."""
    run = double.simulate(double.neutral(), -PARALLEL, 10, dt)
    pendulum = solve_ivp(
        lambda t, y: (y[1], 3.5 * 9.81 / 3 * np.sin(y[0])),
        (0, 10),
        (0, -1),
        "DOP853",
        rtol=1e-13,
        atol=1e-13,
    )
    assert np.abs(run.q[-1] - pendulum.y[0, -1] * PARALLEL).max() < tolerance
    assert energy_errors(double, run).max() < tolerance  # The benchmark allows 0.1 J.


def test_every_start_keeps_its_energy_and_its_branch(double):
    speeds = np.linspace(0.5, 3, 512)[:, None]
    run = double.simulate(double.neutral(), speeds * PARALLEL, 2)
    assert run.q[:, -1, 0].min() > 1.5 * np.pi  # Each has been flat twice.
    assert energy_errors(double, run).max() < 1e-6
    assert np.abs(run.q - run.q[..., :1] * PARALLEL).max() < 1e-6


@pytest.mark.parametrize("short_by", [1e-2, 1e-3, 1e-5, 1e-8, 1e-14, 0])
def test_accelerations_beside_a_singular_position(double, short_by):
    angle = np.pi / 2 - short_by
    qdd = double.forward_dynamics(angle * PARALLEL, 3 * PARALLEL, np.zeros(5))
    assert_close(qdd, 3.5 * 9.81 / 3 * np.sin(angle) * PARALLEL, 1e-6)


def test_a_parallelogram_that_lies_exactly_flat_keeps_its_branch(exact):
    weightless = exact.fork()
    weightless.set_gravity((0, 0, 0))
    qdd = weightless.forward_dynamics([[np.pi / 2], [1]] * SWING, SWING, [1, 0, 0])
    assert_close(qdd[0], qdd[1], 1e-6)  # Its inertia is the same at every angle.


def test_a_curved_branch_is_kept_too(exact):
    """An antiparallelogram's cranks turn against each other, also while it lies flat."""
    q, qd = exact.assemble([0, 1, -2], [1, 0, 0], hold="a")
    run = exact.simulate(q, np.linspace(2, 6, 64)[:, None] * qd, 2)
    assert run.q[..., 0].max() > 1.5 * np.pi
    assert (run.qd[..., 0] * run.qd[..., 2]).max() <= 0
    assert energy_errors(exact, run).max() < 1e-4


def test_bricards_mechanism_has_its_published_motion():
    """Exudyn publishes the norm of all displacements after a second, plus its mobility of one and
    its one redundant equation.
    """
    robot = kg.build(linkages.bricard())
    robot.set_gravity(DOWN)
    run = robot.simulate(robot.neutral(), None, 10)
    assert energy_errors(robot, run).max() < 1e-8  # The benchmark allows 1e-3 J.
    changes = []
    for i in range(5):
        start, now = (robot.forward_kinematics(run.q[n], f"rod{i}") for n in (0, 1000))
        angle = np.arccos((np.trace(now.rotation) - 1) / 2)
        shift = now.translation - start.translation
        changes += [*shift, 2 * np.sin(angle / 4)]  # The change of four Euler parameters.
    assert 2 + np.linalg.norm(changes) == pytest.approx(4.172189649307425, abs=1e-5)


@pytest.mark.parametrize(
    ("right_angle", "options", "tolerance"), [(1.5708, {}, 1e-4), (1.57, {"rounding": 1e-3}, 2e-2)]
)
def test_a_rounded_loop_moves(exact, right_angle, options, tolerance):
    robot = kg.build(linkages.parallelogram(right_angle, **options))
    arguments = REST, SWING, [1, 0, 0]
    assert_close(robot.forward_dynamics(*arguments), exact.forward_dynamics(*arguments), tolerance)
    states = {robot: (REST, 4 * SWING), exact: (REST, 4 * SWING)}
    for _ in range(300):
        states = {each: each.step(*state, REST, 1e-3)[:2] for each, state in states.items()}
    assert states[exact][0][0] > 1.2
    assert_close(states[robot], states[exact], tolerance)


@pytest.mark.parametrize("dt", [1e-3, 1e-4])
def test_a_rounded_loop_passes_its_singular_position(dt):
    robot = kg.build(linkages.parallelogram(1.5708, joined=True))
    q, qd = robot.assemble(SWING, [1, 0, 0], hold="a")
    run = robot.simulate(q, np.linspace(1, 6, 32)[:, None] * qd, 0.4, dt)
    assert run.q[:, -1, 0].min() > 1.6
    assert energy_errors(robot, run).max() < 1e-4
    assert np.abs(run.q - run.q[..., :1] * SWING).max() < 1e-4


def test_a_loop_that_is_rounded_more_than_it_says_names_the_cause():
    """Taken exactly, one loop cannot be closed, and the other is closed and cannot move."""
    robot = kg.build(linkages.parallelogram(1.57))
    with pytest.raises(kg.SolverError, match="rounded more coarsely than its option `rounding`"):
        robot.step(REST, REST, [1, 0, 0], 1e-3)
    robot = kg.build(linkages.parallelogram(1.57, joined=True))
    with pytest.raises(kg.SolverError, match=r"rounded, as 1\.57 .* rounding=1e-3"):
        robot.forward_dynamics(REST, REST, [1, 0, 0])


def test_a_tiny_rotor_leaves_a_held_load_alone():
    robot = kg.build(linkages.geared_hoist())
    arguments = np.zeros(4), np.zeros(4), [0, 1e-6, 0, 0]
    spin = 1e-6 / (1e-7 + 2 / 100**4)
    np.testing.assert_allclose(
        robot.forward_dynamics(*arguments), [0, spin, spin / 100, spin / 100**2], 1e-12, 1e-18
    )
    assert_close(robot.constraint_forces(*arguments).multipliers[0], -100 * 9.80665)


def swing_acceleration(robot, q):
    """Under a unit torque, from the open tree: the loop only has to keep it a parallelogram."""
    bias = robot.inverse_dynamics(q, SWING, REST)
    return SWING * (1 - SWING @ bias) / (SWING @ robot.mass_matrix(q) @ SWING)


@pytest.mark.parametrize("unit", [1e-3, 1.0, 1e3])
def test_neither_units_nor_masses_change_the_rank(unit, rng):
    nominal = kg.build(linkages.parallelogram(unit=unit))
    for link in "crank", "coupler", "rocker":
        for factor in 0, 1e-9, 1, 1e9:
            robot, q = scaled_inertia(nominal, link, factor), rng.uniform(-1.4, 1.4) * SWING
            qdd = robot.forward_dynamics(q, SWING, [1, 0, 0])
            np.testing.assert_allclose(qdd, swing_acceleration(robot, q), 1e-9)


def test_a_loop_without_any_inertia_is_refused(exact):
    robot = exact
    for link in "crank", "coupler", "rocker":
        robot = scaled_inertia(robot, link, 0)
    with pytest.raises(kg.SolverError, match="singular"):
        robot.forward_dynamics(REST, REST, [1, 0, 0])


def test_a_step_does_not_teleport(exact):
    with pytest.raises(ValueError, match=r"misses the constraints.*assemble"):
        exact.step([0.5, 0, 0], REST, REST, 1e-3)
    q = exact.step([1e-5, 0, 0], REST, REST, 1e-3)[0]
    assert np.abs(exact.constraints(q).residual).max() < 1e-12


@pytest.mark.parametrize(
    "model",
    [
        linkages.bricard,
        linkages.geared_hoist,
        lambda: linkages.parallelogram(1.5708),
        lambda: linkages.parallelogram(unit=1e-3),
    ],
)
def test_hard_loops_verify(model):
    report = verify_families(model(), CONSTRAINTS, samples=4)
    assert report.passed, report
    solved = [check for check in report.checks if check.name.startswith(("forward_dyn", "step"))]
    assert solved and all(check.compared for check in solved), report
