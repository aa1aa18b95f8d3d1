"""Base parameters and their fit, on files with rounded angles and logs with biased sensors."""

import pickle

import numpy as np
import pytest

import kinegen as kg
from support.peers import assert_close

pytestmark = pytest.mark.usefixtures("unoptimised")


def ceiling_arm(half_turn=np.pi, quarter=np.pi / 2, metre=1.0):
    """Six joints. Parameters place them, so that one build serves for every rounding and unit."""
    model, parent = kg.Model("six"), kg.GROUND
    offsets = [(0, 0, 0.3), (0, 0, 0), (0, 0.4, 0), (0, 0.35, 0), (0, 0, 0), (0, 0.1, 0)]
    values = {}

    def placed(name, numbers):
        values.update({f"{name}_{k}": number for k, number in enumerate(numbers)})
        return tuple(kg.Parameter(f"{name}_{k}", 0.1) for k in range(len(numbers)))

    for i, (xyz, roll) in enumerate(
        zip(offsets, [half_turn, quarter, 0, -quarter, quarter, -quarter], strict=True), 1
    ):
        com = placed(f"com{i}", np.array([0.01, 0.03, 0.02]) * metre)
        inertia = placed(f"inertia{i}", np.array([0.02, 0.025, 0.03]) * metre**2)
        model.add_link(f"l{i}", mass=kg.Parameter(f"m{i}", 3.4 - 0.4 * i), com=com, inertia=inertia)
        origin, rpy = placed(f"xyz{i}", np.array(xyz) * metre), (*placed(f"roll{i}", [roll]), 0, 0)
        model.add_joint(f"j{i}", "continuous", parent, f"l{i}", xyz=origin, rpy=rpy, axis=(0, 0, 1))
        parent = f"l{i}"
    robot = kg.build(model)
    robot.set_parameters(values)
    robot.set_gravity((0, 0, -9.81 * metre))
    return robot


def log(robot, rng, noise=0.05, samples=1000):
    q, qd, qdd = rng.normal(size=(3, samples, 6))
    return q, qd, qdd, robot.inverse_dynamics(q, qd, qdd) + rng.normal(0, noise, q.shape)


ROUNDINGS = [
    (3.14159, 1.570796),
    (3.1416, np.pi / 2),
    (3.1416, 1.5708),
    (3.142, 1.571),
    (3.14, 1.57),
]


@pytest.mark.parametrize("angles", ROUNDINGS)
@pytest.mark.parametrize("extras", [{}, {"friction": True, "armature": True, "offsets": True}])
def test_rounded_angles_add_no_base_parameter(angles, extras, rng):
    exact, robot = ceiling_arm().base_parameters(**extras), ceiling_arm(*angles)
    assert len(exact) == 36 + (22 if extras else 0)
    fit = robot.identify(*log(robot, rng), **extras)
    assert fit.base.columns == exact.columns and not fit.unexcited
    assert np.abs(fit.base.matrix - exact.matrix).max() < 0.01
    assert np.abs(fit.values - exact.values).max() < 0.05


def test_units_change_nothing(rng):
    metres, millimetres = ceiling_arm(3.14, 1.57), ceiling_arm(3.14, 1.57, metre=1e3)
    *motion, forces = log(metres, rng)
    one, other = metres.identify(*motion, forces), millimetres.identify(*motion, 1e6 * forces)
    assert one.base.columns == other.base.columns
    assert_close(one.values / one.standard_errors, other.values / other.standard_errors, 1e-6)


def test_a_real_tilt_counts():
    robot = ceiling_arm(np.pi - 0.05)
    base, at = robot.base_parameters(), np.random.default_rng(0).normal(size=(3, 6))
    assert len(base) == 38
    assert_close(robot.regressor(*at)[:, base.columns] @ base.values, robot.inverse_dynamics(*at))


@pytest.mark.parametrize("noise", [0.05, 1e-5])
def test_standard_errors_cover_the_truth_despite_rounding(noise, rng):
    robot, scores = ceiling_arm(3.14, 1.57), []
    for _ in range(5):
        truth = robot.inertial_parameters * rng.uniform(0.5, 2, 60)
        q, qd, qdd = rng.normal(size=(3, 500, 6))
        forces = robot.regressor(q, qd, qdd) @ truth + rng.normal(0, noise, q.shape)
        fit = robot.identify(q, qd, qdd, forces)
        scores += list((fit.values - fit.base.matrix @ truth) / fit.standard_errors)
    assert 0.7 < np.std(scores) < 1.3 and np.abs(scores).max() < 4.5


@pytest.mark.parametrize("angles", ROUNDINGS)
def test_rounding_excites_nothing_that_a_motion_does_not(angles):
    def fit(robot):
        """The first joint swings alone, about what is nearly the vertical."""
        rng = np.random.default_rng(0)
        q, qd, qdd = rng.normal(size=(3, 1000, 6)) * (1, 0, 0, 0, 0, 0)
        forces = robot.inverse_dynamics(q, qd, qdd) + rng.normal(0, 0.05, q.shape)
        return robot.identify(q, qd, qdd, forces)

    exact, rounded = fit(ceiling_arm()), fit(ceiling_arm(*angles))
    assert np.array_equal(np.isinf(rounded.standard_errors), np.isinf(exact.standard_errors))
    assert rounded.unexcited and np.abs(rounded.values - rounded.base.values).max() < 0.05


def test_offsets_keep_a_sensors_bias_out_of_a_payload(rng):
    robot, loaded = ceiling_arm(), ceiling_arm()
    loaded.set_parameters({"m6": 2.5})
    q, qd, qdd = 0.4 * rng.normal(size=(3, 1000, 6)) + np.array([1, 0, 0])[:, None, None]
    forces = loaded.inverse_dynamics(q, qd, qdd) + 0.5 + rng.normal(0, 0.01, q.shape)
    blind, fit = (
        robot.identify(q, qd, qdd, forces, links=["l6"], offsets=x) for x in (False, True)
    )
    assert fit.base.names[0] == "l6.m" and abs(blind.values[0] - 2.5) > 0.02
    assert fit.values[0] == pytest.approx(2.5, abs=4 * fit.standard_errors[0])
    assert fit.standard_errors[0] < 0.002
    assert fit.base.names[-6:] == [f"j{i}.offset" for i in range(1, 7)]
    assert fit.values[-6:] == pytest.approx(0.5, abs=0.01)
    assert np.array_equal(
        robot.regressor(q, qd, qdd, armature=True, offsets=True)[0, :, -6:], np.eye(6)
    )
    assert repr(pickle.loads(pickle.dumps(fit))) == repr(fit)


def test_a_slow_motion_decides_inertias_if_its_log_is_clean(rng):
    robot = ceiling_arm()
    q, qd, qdd = rng.normal(size=(3, 500, 6)) * np.array([1, 0.03, 1e-3])[:, None, None]
    forces = robot.inverse_dynamics(q, qd, qdd)
    clean, noisy = (
        robot.identify(q, qd, qdd, forces + rng.normal(0, x, q.shape)) for x in (1e-6, 0.1)
    )
    assert not clean.unexcited and noisy.base.names[0] in noisy.unexcited
    assert np.abs(noisy.values - noisy.base.values).max() < 0.05
