"""The builder's actuators with state and at markers, against closed forms and in every method."""

import casadi as ca
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp

import kinegen as kg

LAG, MASS, SPRING = 0.02, 2.0, 50.0


def slider():
    model = kg.Model("slider", gravity=(0, 0, 0))
    model.add_link("cart", mass=MASS, inertia=(1, 1, 1))
    model.add_joint("rail", "prismatic", kg.GROUND, "cart", axis=(1, 0, 0))
    return model


@pytest.fixture(scope="module")
def model():
    """Of its four actuators, only the last gives a force: its activation, less a spring's."""
    model = slider()
    model.add(kg.FirstOrderNode("constant", reference=[7]))
    idle = {"joint": "rail", "gain": 0}
    model.add(kg.Actuator(**idle, dynamics="integrator", activation_range=(-1, 0.05), name="sum"))
    model.add(kg.Actuator(**idle, name="stateless"))
    model.add(kg.Actuator(**idle, dynamics="filterexact", time_constant=1e-4, name="fast"))
    lag = {"dynamics": "filter", "time_constant": kg.Parameter("lag", LAG)}
    model.add(kg.Actuator("rail", bias=(0, -SPRING, 0), **lag, name="slow"))
    return model


@pytest.fixture(scope="module")
def robot(model):
    return kg.build(model)


def exact(t):
    """The position and aux from rest, under controls of one."""
    w = np.sqrt(SPRING / MASS)
    c = -1 / (MASS / LAG**2 + SPRING)
    x = 1 / SPRING + c * np.exp(-t / LAG) - (1 / SPRING + c) * np.cos(w * t)
    aux = [min(t, 0.05), -np.expm1(-t / 1e-4), -np.expm1(-t / LAG), 7]
    return x + c / (LAG * w) * np.sin(w * t), aux


@pytest.mark.parametrize("forces", [None, lambda t, q, qd: np.zeros(1)])
def test_rk4_follows_the_closed_form(robot, forces):
    run = robot.simulate([0.0], None, 0.1, dt=1e-3, forces=forces, controls=np.ones(4))
    assert run.labels["aux"] == ["sum", "fast", "slow", "3"]
    for k in 1, 30, 100:
        x, aux = exact(run.t[k])
        assert_allclose(run.q[k], x, atol=1e-10)
        assert_allclose(run.aux[k], aux, atol=1e-7)


def test_the_right_hand_side_has_the_activations(robot):
    f = robot.right_hand_side(controls=np.ones(4))
    end = solve_ivp(f, (0, 0.1), [0, 0, 0, 1, 0, 7], rtol=1e-8, atol=1e-10).y[:, -1]
    x, aux = exact(0.1)
    assert_allclose(end[[0, 2, 3, 4, 5]], [x, *aux], atol=1e-6)


def test_casadi_has_the_same_step_and_rates(model, robot):
    symbolic, u, aux = kg.for_casadi(model), [1, 0, 0.5, -1], [0.04, 0.2, 0.3, 7]
    y = [0.1, 0.2, *aux]
    rates = robot.right_hand_side(controls=u)(0, y)
    assert_allclose(symbolic.right_hand_side(controls=u)(0, y).elements(), rates)
    theirs, ours = (
        x.step([0.1], [0.2], None, 0.02, controls=u, aux=aux) for x in (symbolic, robot)
    )
    assert_allclose(ca.vertcat(*theirs).elements(), np.concatenate(ours))


def test_in_equilibrium_a_filter_has_reached_its_control(robot):
    assert_allclose(robot.static_equilibrium([0.0], controls=[0, 0, 0, 3]), 3 / SPRING)
    with pytest.raises(ValueError, match='"sum" integrate'):
        robot.static_equilibrium([0.0], controls=[1, 0, 0, 3])


def test_implicit_steps_refuse_activations(robot):
    with pytest.raises(ValueError, match=r'no method "implicit".*activations.*"slow"'):
        robot.simulate([0.0], None, 0.01, method="implicit")


def test_a_muscle_has_its_peak_force_at_its_optimal_length():
    model = slider()
    model.add(kg.Muscle("rail", force=30, length_range=(-0.1, 0.1), operating_range=(0.8, 1.2)))
    robot = kg.build(model)
    # L is 1, 0.75 and 1.6 here, and in the last row V is -1/2.
    q, qd = [[0], [-0.125], [0.3], [0]], [[0], [0], [0], [-0.375]]
    pull = -MASS * robot.accelerations(q, qd, aux=[1.0])
    assert_allclose(pull.ravel() / 30, [1, 0.5, 1.5 * 1.3, 0.25])
    assert_allclose(robot.aux_rates([0], [0], controls=[1]), 1 / (0.5 * 0.01))


def test_thrust_turns_with_its_marker():
    model = kg.Model("rocket", floating_base=True, gravity=(0, 0, 0))
    model.add_link("hull", mass=MASS, inertia=(1, 1, 1))
    model.add(kg.MarkerBodyRigid("hull", (0.5, 0, 0), name="nozzle"))
    model.add(kg.Actuator("nozzle", gear=(0, 0, 0.1, 0, 0, 1)))
    robot = kg.build(model)
    assert robot.control_names == ["nozzle"]
    rolled = robot.integrate(robot.neutral(), [np.pi / 2, 0, 0, 0, 0, 0])
    qdd = robot.accelerations(rolled, np.zeros(6), controls=[4])
    assert_allclose(qdd, [0, -0.4, -2, 0, -4 / MASS, 0], atol=1e-14)


def test_a_servo_between_two_frames():
    model = slider()
    goal = kg.MarkerBodyRigid(kg.GROUND, (1, 0, 0), rpy=(0, 0, np.pi / 2))
    model.add(kg.Servo("cart", relative_to=goal, gear=(0, 0, 0, 0, 1, 0), kp=10))
    assert_allclose(kg.build(model).accelerations([0.2], [0], controls=[0.3]), 10 * 0.5 / MASS)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: kg.Actuator("rail", dynamics="filter"), "takes one time_constant"),
        (lambda: kg.Actuator("rail", time_constant=1), "takes no time_constant"),
        (lambda: kg.Actuator("rail", dynamics="muscle", time_constant=1), "a pair"),
        (lambda: kg.Actuator("rail", dynamics="filter", time_constant=0), "must be positive"),
        (lambda: kg.Actuator("rail", dynamics="lag"), "filterexact"),
        (lambda: kg.Actuator("rail", early=True), "no activation"),
        (lambda: kg.Actuator("rail", relative_to="cart"), "relative_to needs"),
        (lambda: kg.Actuator("cart"), "gear must be a wrench"),
        (lambda: kg.Actuator("cart", gear=(0, 0, 1)), "gear is a wrench"),
        (lambda: kg.Actuator(kg.MarkerBodyPosition("cart"), gear=np.ones(6)), "provide"),
        (lambda: kg.Servo("cart", gear=np.ones(6), kp=1), "needs relative_to"),
        (lambda: kg.Muscle("rail", force=1, length_range=(1, 1)), "must increase"),
        (lambda: kg.Muscle("rail", force=1, length_range=(0, 1), lmax=1), "lmax above"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(kg.ModelError, match=message):
        slider().add(make())
