"""The solvers see the same mechanism whatever its rounding, units and masses."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kinegen as kg
from support import linkages
from support.linkages import SWING, scaled_inertia

REST = np.zeros(3)
COARSE = r"rounded, as 1\.57 .* rounding=1e-3"


def parallelogram(right_angle=np.pi / 2, unit=1.0, **options):
    robot = kg.build(linkages.parallelogram(right_angle, unit, **options))
    robot.set_gravity((0, 0, -9.81 / unit))
    return robot


def assert_swings(robot, tolerance):
    """On its branch a parallelogram is one pendulum, whose terms the open tree gives."""

    def torque(angle):
        return SWING @ robot.gravity(angle * SWING)

    q, qd = robot.assemble([0.7, -0.5, 0.9], [3, 0, 0], hold="a")
    assert_allclose([q, qd], [0.7 * SWING, 3 * SWING], atol=tolerance)
    inertia = SWING @ robot.mass_matrix(q) @ SWING

    qdd = robot.forward_dynamics(q, qd, [inertia, 0, 0])
    efforts = robot.actuator_efforts(q, qd, qdd, "d")
    assert_allclose(efforts / inertia, [0, 0, 1], atol=10 * tolerance)

    hanging = robot.static_equilibrium(2.5 * SWING)
    assert_allclose(hanging, np.pi * SWING, atol=tolerance)
    hertz = np.sqrt(torque(1.5 * np.pi) / inertia) / (2 * np.pi)
    assert_allclose(robot.eigenfrequencies(hanging), [hertz], rtol=max(tolerance, 1e-7))

    # It falls through its flat position, and keeps its energy but for the steps' error.
    run = robot.simulate(q, qd, 0.3, 2e-3, method="implicit")
    assert run.q[-1, 0] > 2
    assert_allclose(run.q, run.q[:, :1] * SWING, atol=10 * tolerance)
    gained = 2 * torque(1.5 * np.pi) * (np.cos(0.7) - np.cos(run.q[-1, 0])) / inertia
    assert_allclose(run.qd[-1, 0] ** 2, 3**2 + gained, rtol=max(tolerance, 1e-4))
    robot.simulate(run.q[-1], run.qd[-1], 0)


@pytest.mark.parametrize("joined", [False, True])
def test_a_loop_that_is_rounded_finely_moves(joined):
    robot = parallelogram(1.5708, joined=joined)
    assert_swings(robot, 1e-5)
    assert robot.simulate(REST, SWING, 0.1, 0.01, method="implicit").q[-1, 0] > 0.1


def test_a_loop_that_is_rounded_as_it_says_moves():
    assert_swings(parallelogram(1.57, rounding=1e-3), 2e-3)


@pytest.mark.parametrize("short_by", [0, 2e-4, -5e-4, 1e-3, 3e-3])
def test_rounding_does_not_turn_a_loop_aside_at_a_singular_position(short_by):
    """There it could lessen its misfit by leaving its branch. A step ends `short_by` it."""
    robot = parallelogram(1.5708, joined=True)
    robot.set_gravity((0, 0, 0))
    start = robot.assemble((np.pi / 2 - 0.05 - short_by) * SWING, SWING, hold="a")
    run = robot.simulate(*start, 0.1, method="implicit")
    assert_allclose(run.qd - SWING, 0, atol=1e-3)


@pytest.mark.parametrize("joined", [False, True])
@pytest.mark.parametrize(
    "use",
    [
        lambda robot: robot.assemble(REST),
        lambda robot: robot.assemble(0.7 * SWING),
        lambda robot: robot.assemble([0.7, 0, 0], hold="a"),
        lambda robot: robot.actuator_efforts(REST, REST, SWING, "a"),
        lambda robot: robot.static_equilibrium(2.5 * SWING),
        lambda robot: robot.eigenfrequencies(REST),
        lambda robot: robot.simulate(REST, SWING, 0.1),
        lambda robot: robot.simulate(REST, None, 0.1, forces=[1, 0, 0], method="implicit"),
        lambda robot: robot.step(REST, REST, [1, 0, 0], 1e-3, method="implicit"),
    ],
)
def test_a_loop_that_is_rounded_more_than_it_says_names_the_cause(use, joined):
    with pytest.raises(kg.SolverError, match=COARSE):
        use(parallelogram(1.57, joined=joined))


@pytest.mark.parametrize("unit", [1e-3, 1e3])
def test_units_change_nothing(unit):
    assert_swings(parallelogram(unit=unit), 1e-9)


@pytest.mark.parametrize("link", ["crank", "coupler", "rocker"])
@pytest.mark.parametrize("factor", [0, 1e-9, 1e9])
def test_masses_change_nothing(link, factor):
    assert_swings(scaled_inertia(parallelogram(), link, factor), 1e-9)


def test_a_start_is_judged_by_the_size_of_its_loop():
    """A loop of a metre may be open by a micrometre, in whatever unit, but not by a millimetre."""
    for unit in 1e-3, 1.0, 1e3:
        robot = parallelogram(unit=unit)
        robot.simulate([5e-7, 0, 0], [5e-7, 0, 0], 0)
        with pytest.raises(ValueError, match="q0 misses"):
            robot.simulate([1e-2, 0, 0], None, 0)


def test_high_gear_ratios_leave_a_held_load_alone():
    robot, ratios = kg.build(linkages.geared_hoist()), np.array([0, 1e4, 100, 1])
    q, qd = robot.assemble([0.1, 0, 0, 3], [1, 0, 0, 2], hold="drum")
    assert_allclose([q, qd], [3 * ratios, 2 * ratios], atol=1e-10)
    spin = 1 / (2 + 1e-7 * 1e4**2)
    efforts = robot.actuator_efforts(q, qd, spin * ratios, "rotor")
    assert_allclose(efforts, [0, 1e-4, 0, 0], rtol=1e-9)
    run = robot.simulate(q, qd, 1, 0.1, forces=efforts, method="implicit")
    assert_allclose(run.q[-1], (3 + 2 + spin / 2) * ratios, rtol=1e-9, atol=1e-12)
    assert_allclose(robot.eigenfrequencies(q), [0], atol=1e-9)


def test_bricards_mechanism_comes_to_rest_and_swings():
    robot, rest = kg.build(linkages.bricard()), np.zeros(5)
    robot.set_gravity((0, -9.81, 0))
    q = robot.static_equilibrium(robot.neutral())
    assert_allclose(robot.forward_dynamics(q, rest, rest), 0, atol=1e-8)
    (hertz,), (shape,) = robot.eigenfrequencies(q), robot.mode_shapes(q)
    run = robot.simulate(*robot.assemble(q + 1e-3 * shape), 0.5 / hertz)
    assert_allclose((run.q[-1] - q) / 1e-3, -shape, atol=2e-3)
