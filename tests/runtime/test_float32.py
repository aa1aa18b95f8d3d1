"""Robots that compute in single precision."""

import pickle

import numpy as np
import pytest

import kinegen as kg
from kinegen_runtime.mechanism import calls
from support import rigs
from support.peers import assert_close
from support.project import HOPPER

MODEL = kg.Model.from_urdf(HOPPER, floating_base=True)


@pytest.fixture
def single():
    return kg.build(MODEL, float32=True)


@pytest.fixture
def states(hopper, rng):
    """More rows than any CPU has lanes, and no multiple of them."""
    q = np.array([hopper.random_configuration(rng) for _ in range(37)])
    return tuple(x.astype(np.float32) for x in (q, *rng.normal(size=(2, 37, len(q[0]) - 1))))


def assert_single(actual, expected, tolerance=2e-5):
    assert np.asarray(actual).dtype == np.float32
    assert_close(actual, expected, tolerance)


def test_verify_reports_the_error(single):
    report = kg.verify(single, MODEL, samples=2)
    assert report.passed and 1e-8 < report.max_error < 1e-3, report


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("rows", [0, slice(1), slice(None), slice(None, None, -2)])
def test_either_type_goes_in_and_float32_comes_out(single, hopper, states, dtype, rows):
    q, qd, x = (part.astype(dtype)[rows] for part in states)
    tip, tool = single.link_names[-1], kg.Pose((0.1, 0.2, 0.3), (1, 2, 3, 4))
    loads = [kg.Force(tip, x[..., :3]), kg.Load(tip, (1, 2, 3), (4, 5, 6))]
    for robot in single, hopper:
        robot.set_gravity((1, 2, -3))
    for call in (
        lambda robot: robot.inverse_dynamics(q, qd, x, loads),
        lambda robot: robot.gravity(np.asfortranarray(q), loads[1:] * 70),
        lambda robot: robot.mass_matrix(q),
        lambda robot: robot.jacobian(q, tip, tool=tool),
        lambda robot: robot.center_of_mass(q),
        lambda robot: robot.whole_body_terms(q, qd, [tip]).centroidal_drift,
        lambda robot: robot.step(q, qd, x, 1e-3)[1],
    ):
        assert_single(call(single), call(hopper))


def test_a_row_does_not_depend_on_the_type_that_it_came_in(single, states):
    wide = single.forward_dynamics(*(part.astype(float) for part in states))
    assert np.array_equal(single.forward_dynamics(*states), wide)


@pytest.mark.parametrize("rows", [0, slice(None)])
def test_out_is_float32_and_may_be_an_input(single, states, rows):
    q, qd, x = (part[rows] for part in states)
    expected = single.inverse_dynamics(q, qd, x)
    with pytest.raises(TypeError, match="dtype float32, not float64"):
        single.inverse_dynamics(q, qd, x, out=np.zeros(x.shape))
    assert single.inverse_dynamics(q, qd, x, out=x) is x
    assert np.array_equal(x, expected)


@pytest.mark.parametrize("rows", [30, slice(None)])
@pytest.mark.parametrize(
    ("part", "entries", "value", "error", "message"),
    [
        (1, 0, np.nan, ValueError, "qd in float32 must be finite"),
        (2, 0, 1e300, ValueError, "qdd in float32 must be finite"),
        (1, 0, 1e25, kg.SolverError, "inverse_dynamics in float32 is not finite"),
        (0, slice(3, 7), 1e-25, ValueError, "zero quaternion"),
        (0, slice(3, 7), 1e25, ValueError, "too large to normalise"),
    ],
)
def test_what_float32_cannot_hold_is_refused(
    single, states, rows, part, entries, value, error, message
):
    given = [x.astype(float) for x in states]
    given[part][30, entries] = value
    with pytest.raises(error, match=message):
        single.inverse_dynamics(*(x[rows] for x in given))


def test_simulations_follow_those_in_double(single, hopper, states):
    q, qd, x = states
    for forces in np.float32(0.01) * x, lambda t, q, qd: -0.01 * qd:
        ours, exact = (robot.simulate(q, qd, 0.02, forces=forces) for robot in (single, hopper))
        assert_single(ours.q, exact.q)
        assert_single(ours.qd, exact.qd, 1e-4)


def test_poses_in_float32_have_their_methods(single, hopper, states):
    ours, exact = (robot.forward_kinematics_all(states[0]) for robot in (single, hopper))
    assert_close(ours.rotation_xyzw, exact.rotation_xyzw, 1e-5)
    for error in ours.error(exact), exact.error(ours):
        assert_close(error, np.zeros(error.shape), 1e-5)


def test_a_pickle_keeps_the_precision(single, hopper):
    again = pickle.loads(pickle.dumps(single))
    assert again.dtype == again.neutral().dtype == np.float32 and hopper.dtype == np.float64
    assert calls.manifest(again).float32


def test_solvers_that_need_double_refuse_by_name(single):
    q = single.neutral()
    for name in "static_equilibrium", "eigenfrequencies", "mode_shapes":
        with pytest.raises(ValueError, match=f"{name} needs double precision"):
            getattr(single, name)(q)
    with pytest.raises(ValueError, match='"implicit" needs double precision'):
        single.simulate(q, None, 0.01, method="implicit")


def test_a_closed_chain_runs_on_from_where_it_stopped(unoptimised):
    model = rigs.four_bar()
    single = kg.build(model, float32=True)
    first = single.simulate(single.neutral(), None, 0.2)
    second = single.simulate(first.q[-1], first.qd[-1], 0.2)
    assert np.ptp(second.q, axis=0).max() > 0.01
    assert np.abs(single.constraints(second.q).residual).max() < 1e-4
