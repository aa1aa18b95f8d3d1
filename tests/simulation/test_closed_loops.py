"""Compiled functions as a run's inputs and sensors. `corpus_closed_loops.py` has more models."""

import sys

import numpy as np
import pytest
import sympy as sp

import kinegen as kg
from support.closed_loops import assert_same_run
from support.peers import assert_close

GAINS = np.linspace(5, 50, 11)


def tracking(robot, q, qd, time, kp):
    """Computed torque, for which the error obeys ë + 2 √kp ė + kp e = 0."""
    error, rate = q[0] - sp.sin(time), qd[0] - sp.cos(time)
    return robot.inverse_dynamics(q, qd, [-sp.sin(time) - 2 * sp.sqrt(kp) * rate - kp * error])


def in_python(robot, kp):
    def law(t, q, qd):
        k = np.asarray(kp)[..., None]
        qdd = -np.sin(t) - 2 * np.sqrt(k) * (qd - np.cos(t)) - k * (q - np.sin(t))
        return robot.inverse_dynamics(q, qd, qdd)

    return law


def power(robot, qd, qdd, forces, weight):
    return weight * qd.dot(forces), qdd


def root(robot, q):
    return sp.sqrt(q[0])


@pytest.fixture(scope="module")
def robot():
    model = kg.Model("pendulum")
    model.add_link("ground")
    model.add_link("bob", mass=kg.Parameter("mass", 1.0), com=(0.3, 0, 0), inertia=(0.1, 0.1, 0.1))
    model.add_joint("pivot", "revolute", "ground", "bob", axis=(0, 1, 0))
    model.add(kg.Function(tracking, kp=()))
    model.add(kg.Function(power, weight=()))
    model.add(kg.Function(root))
    return kg.build(model)


def test_computed_torque_gives_the_error_dynamics_of_each_gain(robot):
    run = robot.simulate([0.5], [1], 1, forces=robot.function("tracking").bind(kp=GAINS))
    w, t = np.sqrt(GAINS)[:, None], run.t
    assert_close(run.q[..., 0], np.sin(t) + 0.5 * (1 + w * t) * np.exp(-w * t), 1e-9)


@pytest.mark.parametrize("kp", [20.0, GAINS], ids=["single", "batch"])
@pytest.mark.parametrize("hold", [1, 7])
@pytest.mark.parametrize("method", ["rk4", "semi_implicit_euler", "implicit"])
def test_it_is_the_same_law_in_python(robot, method, hold, kp):
    """The controller has a nominal mass, and the plant another in each row."""
    plant = robot.fork()
    plant.set_parameters({"mass": 1 + np.asarray(kp) / 100})
    options = {"method": method, "hold": hold, "record_every": 3, "time": 0.2}
    options |= {"loads": [kg.Torque("bob", (0, 0.3, 0))]}
    options |= {"sensors": [robot.function("power").bind(weight=kp)]}
    ours, theirs = (
        plant.simulate([0.5], None, 0.3005, forces=law, **options)
        for law in (robot.function("tracking").bind(kp=kp), in_python(robot, kp))
    )
    assert_same_run(ours, theirs)


def test_a_function_is_a_sensor_for_each_of_its_results(robot):
    sensors = [robot.function("power").bind(weight=[1, 2]), robot.function("root")]
    run = robot.simulate([1], None, 0.1, forces=[0.4], sensors=sensors)
    assert list(run.sensors) == ["power.0", "power.1", "root"]
    assert_close(run.sensors["power.0"], [[0.4], [0.8]] * run.qd[..., 0])
    assert_close(run.sensors["power.1"], robot.forward_dynamics(run.q, run.qd, [0.4]))
    assert_close(run.sensors["root"], np.sqrt(run.q[..., 0]))


def test_no_python_runs_for_a_step(robot):
    def python_calls(duration):
        events = []
        sys.setprofile(lambda *event: events.append(event))
        try:
            robot.simulate([0], None, duration, forces=robot.function("tracking").bind(kp=9))
        finally:
            sys.setprofile(None)
        return len(events)

    python_calls(0.01)
    assert python_calls(0.25) == python_calls(0.01)


def test_a_function_that_fails_is_named_or_marked(robot):
    start = np.ones((9, 1))
    start[6] = -1
    with pytest.raises(ValueError, match=r'6.* t = 0 s, the result of the function "root" must'):
        robot.simulate(start, None, 0.1, forces=robot.function("root"))
    run = robot.simulate(start, None, 0.3, forces=robot.function("root"), on_divergence="mark")
    assert run.diverged.tolist() == (start[:, 0] < 0).tolist()
    assert_close(run.q[8], robot.simulate([1], None, 0.3, forces=lambda t, q, qd: q**0.5).q)
    with pytest.raises(kg.SolverError, match="diverged"):
        robot.simulate([1], None, 1, forces=robot.function("tracking").bind(kp=1e9))


def test_a_function_that_does_not_fit_is_refused(robot, arm):
    law = robot.function("tracking")
    with pytest.raises(ValueError, match=r'"tracking" takes "?kp.*bind\(kp=...\)'):
        robot.simulate([0], None, 1, forces=law)
    with pytest.raises(ValueError, match='"power" returns a tuple, but forces must have shape'):
        robot.simulate(
            [0], None, 1, forces=robot.function("power").bind(qdd=[0], forces=[0], weight=1)
        )
    with pytest.raises(ValueError, match='"root" is of another robot'):
        arm.simulate(arm.neutral(), None, 1, sensors=[robot.function("root")])
    with pytest.raises(ValueError, match=r'q0 \(3,\), kp of the function "tracking" \(11,\)'):
        robot.simulate(np.zeros((3, 1)), None, 1, forces=law.bind(kp=GAINS))
    with pytest.raises(TypeError, match="cannot give loads"):
        robot.simulate([0], None, 1, loads=law)


def test_scipy_takes_a_compiled_controller(robot):
    f = robot.right_hand_side(robot.function("tracking").bind(kp=4))
    assert_close(f(0, [0.5, 1]), [1, -2])
