"""Sensors of accelerations and forces."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kinegen as kg
from support import rigs
from support.driven_rigs import shaken
from support.pendulum import pendulum

METHODS = ["rk4", "semi_implicit_euler", "implicit"]
PUSHES = np.array([1.0, -2, 3])
X = np.array([1.0, 0, 0])


@pytest.fixture
def robot(unoptimised):
    return kg.build(shaken())


def on_mass(push):
    return np.stack([0 * push, push], -1)


#: Ways to push the mass in three rollouts of ten steps, and the push at each recorded time.
DRIVES = {
    "constant": ({"forces": on_mass(PUSHES)}, lambda t, q: 1),
    "table": (
        {"forces": on_mass(np.outer(PUSHES, np.arange(10)))},
        lambda t, q: np.minimum(np.arange(11), 9),
    ),
    "controller": ({"forces": lambda t, q, qd: on_mass(PUSHES * (t + q[:, 1]))}, np.add),
    "loads": ({"loads": kg.CoordinateForce("mass_travel", PUSHES)}, lambda t, q: 1),
    "load function": (
        {"loads": lambda t, q, qd: kg.CoordinateForce("mass_travel", PUSHES * (t + q[:, 1]))},
        np.add,
    ),
}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("drive", DRIVES)
def test_readings_obey_newtons_law(robot, method, drive):
    sensors = [
        kg.SensorMarker("mass", "Acceleration", "a"),
        kg.SensorMarker("cart_travel", "Coordinates_tt", "cart"),
        kg.SensorObject("spring", "force", "tension"),
        kg.SensorObject("drive", "Multipliers"),
    ]
    (options, factor), strokes = DRIVES[drive], np.array([[0.1], [0.2], [0.3]])
    robot.set_parameters({"stroke": strokes[:, 0]})
    start = robot.simulate(np.zeros(2), None, 0.5, 0.01)
    q, qd = start.q[:, -1], start.qd[:, -1]
    run = robot.simulate(q, qd, 0.1, 0.01, time=0.5, sensors=sensors, method=method, **options)
    t, cart, x = run.t, run.q[..., 0], run.q[..., 1]
    tension, shaking = 50 * (x - cart - t / 5), 9 * strokes * np.cos(3 * t)
    a = (PUSHES[:, None] * factor(t, x) + 4 * np.sin(2 * t) - tension) / 2
    assert_allclose(run.sensors["a"], a[..., None] * [1, 0, 0], atol=1e-12)
    assert_allclose(run.sensors["cart"], shaking[..., None], atol=1e-12)
    assert_allclose(run.sensors["tension"], tension[..., None], atol=1e-12)
    assert_allclose(run.sensors["drive.Multipliers"][..., 0], tension - 3 * shaking, atol=1e-12)


@pytest.mark.parametrize(
    ("target", "speed", "acceleration"),
    [
        ("tip", "Velocity", "Acceleration"),
        ("ball", "Velocity", "Acceleration"),
        ("hull", "AngularVelocity", "AngularAcceleration"),
        ("tip", "AngularVelocityLocal", "AngularAccelerationLocal"),
        *((name, "Coordinates_t", "Coordinates_tt") for name in ("gap", "twist", "pose", "all")),
    ],
)
def test_accelerations_are_the_rates_of_velocities(target, speed, acceleration, rng):
    robot = kg.build(rigs.everything())
    sensors = [kg.SensorMarker(target, speed, "v"), kg.SensorMarker(target, acceleration, "a")]
    run = robot.simulate(*rigs.state(robot, rng), 2e-5, 1e-5, sensors=sensors)
    v, a = run.sensors["v"], run.sensors["a"]
    assert_allclose(a[1], (v[2] - v[0]) / 2e-5, atol=1e-6 * np.abs(a).max())


def test_connectors_account_for_the_passive_forces(rng):
    model = rigs.everything()
    robot, (q, qd) = kg.build(model), rigs.state(kg.build(model), rng)
    Q = np.zeros(len(qd))
    for (_, name), item in model._assembly.items.items():
        if hasattr(item, "ends"):
            a, b = (vars(robot.marker(end, q)) for end in item.ends)
            quantities = {"coordinate": "Force", "position": "Force", "rotation": "Torque"}
            for part, quantity in quantities.items():
                if (J := f"{part}_jacobian") in a and J in b:
                    run = robot.simulate(q, qd, 0, sensors=kg.SensorObject(name, quantity, "f"))
                    Q -= run.sensors["f"][0] @ (b[J] - a[J])
    assert_allclose(Q, robot.passive_forces(q, qd), atol=1e-12)


@pytest.mark.parametrize(
    ("sensor", "message"),
    [
        (kg.SensorObject("sprung", "Force"), 'no connector or constraint "sprung".*spring'),
        (kg.SensorObject("spring", "Torque"), 'has no Torque; use "Force"'),
        (kg.SensorObject("drive", "Reaction"), 'has no Reaction; use "Multipliers"'),
        (kg.SensorMarker("cart_travel", "Acceleration"), 'Acceleration on "cart_travel"'),
    ],
)
def test_refusals(robot, sensor, message):
    with pytest.raises(ValueError, match=message):
        robot.simulate(np.zeros(2), None, 1, sensors=sensor)


@pytest.mark.parametrize("method", METHODS[:2])
@pytest.mark.parametrize("cause", ["parameter", "forces", "loads"])
def test_a_failed_rollout_spares_the_readings_of_the_others(method, cause):
    robot = kg.build(pendulum())
    quantities = "Position", "Displacement", "Accelerometer", "AngularAcceleration"
    options = {"sensors": [kg.SensorMarker("tip", x) for x in quantities], "method": method}
    is_bad = np.arange(10).reshape(2, 5) % 4 == 1

    def run(bad):
        robot.set_parameters({"mass": np.where(bad & (cause == "parameter"), 0, 0.01)})
        forces = np.where(bad & (cause == "forces"), 1e308, 0.1)[..., None, None]
        loads = kg.Force("tip", np.where(bad & (cause == "loads"), 1e308, 0.1)[..., None] * X)
        return robot.simulate([0.3], None, 0.01, 1e-3, loads, forces=forces, **options)

    calm = run(np.zeros_like(is_bad))
    options["on_divergence"] = "mark"
    marked = run(is_bad)
    assert (marked.diverged == is_bad).all()
    for name, values in marked.sensors.items():
        assert np.isnan(values[is_bad]).all()
        assert (values[~is_bad] == calm.sensors[name][~is_bad]).all()


def test_a_state_that_cannot_be_read_is_marked_or_named():
    """Without a step, only the sensor meets the missing mass."""
    robot, sensor = kg.build(pendulum()), kg.SensorMarker("rod", "AngularAcceleration", "a")
    robot.set_parameters({"mass": [1, 2, 0, 3, 4]})
    run = robot.simulate([0.3], None, 0, sensors=sensor, on_divergence="mark")
    assert_allclose(run.sensors["a"][:, 0, 1], 9.80665 * np.sin(0.3) * np.r_[1, 1, np.nan, 1, 1])
    with pytest.raises(kg.SolverError, match=r"^row 2: the simulation stopped at t = 0 s: the"):
        robot.simulate([0.3], None, 0, sensors=sensor)
