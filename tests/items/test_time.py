"""Expressions in time, against closed forms."""

import pickle

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp

import kinegen as kg
from support import exports as ex
from support.driven_rigs import TIME, restless, shaken
from support.families import CONSTRAINTS, DERIVATIVES, FORCES, verify_families

pytestmark = pytest.mark.usefixtures("unoptimised")
ORDERS = {"rk4": 4, "semi_implicit_euler": 1, "implicit": 2}


@pytest.fixture
def robot():
    return kg.build(shaken())


def exact(t):
    """q, qd and aux of one solution of 2 ẍ + 50 (x - cart - t / 5) = 4 sin 2t."""
    cart, speed = 0.1 * (1 - np.cos(3 * t)), 0.3 * np.sin(3 * t)
    x = 0.1 - 5 / 32 * np.cos(3 * t) + t / 5 + 4 / 42 * np.sin(2 * t)
    v = 15 / 32 * np.sin(3 * t) + 1 / 5 + 8 / 42 * np.cos(2 * t)
    return np.stack([cart, x], -1), np.stack([speed, v], -1), np.sin(t)[..., None]


def exact_accelerations(t):
    return np.stack([0.9 * np.cos(3 * t), 45 / 32 * np.cos(3 * t) - 16 / 42 * np.sin(2 * t)], -1)


def error(robot, dt, **options):
    q, qd, aux = exact(0.7)
    run = robot.simulate(q, qd, 1, dt, aux=aux, time=0.7, **options)
    assert_allclose(run.t[[0, -1]], [0.7, 1.7])
    return np.abs(np.hstack([run.q, run.qd, run.aux]) - np.hstack(exact(run.t))).max()


@pytest.mark.parametrize("method", ORDERS)
@pytest.mark.parametrize("forces", [None, lambda t, q, qd: np.zeros(2)], ids=["kernel", "asked"])
def test_each_method_keeps_its_order(robot, method, forces):
    coarse, fine = (error(robot, dt, method=method, forces=forces) for dt in (0.01, 0.005))
    assert np.log2(coarse / fine) == pytest.approx(ORDERS[method], abs=0.1)


@pytest.mark.parametrize("method", ORDERS)
@pytest.mark.parametrize("forces", [(0, 1), lambda t, q, qd: (0, 1)], ids=["held", "asked"])
def test_loads_from_a_function_are_asked_at_every_stage(robot, method, forces):
    def loads(t, q, qd):
        """It cancels the effort, but only at the right time and state."""
        miss = q[..., 1] - exact(t)[0][1]
        return [kg.CoordinateForce("mass_travel", -1 - 30 * miss)]

    coarse, fine = (
        error(robot, dt, method=method, forces=forces, loads=loads) for dt in (0.01, 0.005)
    )
    assert np.log2(coarse / fine) == pytest.approx(ORDERS[method], abs=0.15)


@pytest.mark.parametrize("method", ORDERS)
def test_a_function_gives_each_rollout_its_own_loads(robot, method):
    def pushing(sizes):
        return lambda t, q, qd: kg.CoordinateForce("mass_travel", sizes * t - qd[..., 1])

    sizes, rest = np.array([1.0, -2, 3]), np.zeros((3, 2))
    runs = robot.simulate(rest, rest, 0.1, 0.01, pushing(sizes), method=method)
    last = robot.simulate(rest[0], None, 0.1, 0.01, pushing(3.0), method=method)
    assert_allclose(runs.q[2], last.q, atol=1e-10)
    with pytest.raises(ValueError, match=r"at t = 0 s.*rows of shape \(3,\)"):
        robot.simulate(rest[0], None, 0.1, 0.01, pushing(sizes), method=method)
    with pytest.raises(TypeError, match="at t = 0 s, in what the function returned"):
        robot.simulate(rest[0], None, 0.1, 0.01, lambda t, q, qd: [1.0], method=method)


def test_the_right_hand_side_has_the_time(robot):
    slope = robot.right_hand_side((0, 1), lambda t, q, qd: kg.Force("mass", (-1, 0, 0)))
    found = solve_ivp(slope, (0.7, 1.7), np.hstack(exact(0.7)), rtol=1e-10, atol=1e-12)
    assert_allclose(found.y[:, -1], np.hstack(exact(1.7)), atol=1e-8)


@pytest.mark.parametrize("t", [np.array(0.3), np.linspace(0, 2, 11)], ids=["one", "by row"])
def test_methods_take_the_time(robot, t):
    (q, qd, aux), qdd, none = exact(t), exact_accelerations(t), np.zeros(2)
    tension = 50 * (q[..., 1] - q[..., 0] - t / 5)
    drive = 3 * qdd[..., 0] - tension
    assert_allclose(robot.forward_dynamics(q, qd, none, time=t), qdd, atol=1e-12)
    assert_allclose(robot.inverse_dynamics(q, qd, qdd, time=t)[..., 0], drive, atol=1e-12)
    assert_allclose(robot.constraint_forces(q, qd, none, time=t).multipliers[..., 0], -drive)
    assert_allclose(robot.gravity(q, time=t)[..., 1], -4 * np.sin(2 * t), atol=1e-12)
    assert_allclose(robot.passive_forces(q, qd, time=t)[..., 0], tension, atol=1e-12)
    assert_allclose(robot.potential_energy(q, time=t), tension**2 / 100, atol=1e-12)
    assert_allclose(robot.aux_rates(q, qd, time=t)[..., 0], np.cos(t))
    state = robot.constraints(q, qd, time=t)
    assert_allclose([state.residual, state.velocity_residual], 0, atol=1e-14)
    assert_allclose(state.bias[..., 0], -qdd[..., 0])
    for method, order in ORDERS.items():
        after = robot.step(q, qd, none, 1e-3, aux=aux, time=t, method=method)
        atol = 10 * 1e-3 ** min(order + 1, 4)
        assert_allclose(np.concatenate(after, -1), np.concatenate(exact(t + 1e-3), -1), atol=atol)


@pytest.mark.parametrize("t", [np.array(0.3), np.linspace(0, 2, 4)], ids=["one", "by row"])
def test_solvers_take_the_time(robot, t):
    (q, qd, _), qdd = exact(t), exact_accelerations(t)
    assembled = robot.assemble([0, 0], time=t)
    assert_allclose(np.array(assembled)[..., 0], [q[..., 0], qd[..., 0]], atol=1e-12)
    efforts = robot.actuator_efforts(q, qd, qdd + np.array([0, 1.5]), ["mass_x"], time=t)
    assert_allclose(efforts, np.broadcast_to([0, 3], q.shape), atol=1e-12)
    rest = robot.static_equilibrium([0, 0], time=t)
    assert_allclose(rest.T, [q[..., 0], q[..., 0] + t / 5 + 4 / 50 * np.sin(2 * t)], atol=1e-9)
    assert_allclose(robot.eigenfrequencies(rest, time=t), 5 / (2 * np.pi))


def test_identification_takes_the_time(rng):
    model = kg.Model("pushed")
    model.add(kg.PointMass("bob", 2))
    model.add(kg.Force("bob", (sp.sin(TIME), 0, 0)))
    robot, t = kg.build(model), np.linspace(0, 3, 20)
    q, qd, qdd = rng.normal(size=(3, 20, 3))
    forces = 2.5 * (qdd + np.array([0, 0, 9.80665])) - np.outer(np.sin(t), [1, 0, 0])
    assert_allclose(robot.identify(q, qd, qdd, forces, time=t).values, [2.5])


def test_the_time_is_checked_and_otherwise_zero(robot, arm):
    q = np.zeros(2)
    assert_allclose(robot.forward_dynamics(q, q, q), [0.9, 0], atol=1e-14)
    assert_allclose(pickle.loads(pickle.dumps(robot)).forward_dynamics(q, q, q)[0], 0.9)
    with pytest.raises(ValueError, match="time"):
        robot.forward_dynamics(q, q, q, time=np.nan)
    with pytest.raises(ValueError, match="rollouts share"):
        robot.simulate(q, q, 1, time=[0, 1])
    with pytest.raises(ValueError, match='q0 misses the constraint "drive"'):
        robot.simulate(q, q, 1, time=1)
    still = arm.gravity(arm.neutral())
    assert_allclose(arm.gravity(arm.neutral(), time=[1, 2]), [still, still], atol=1e-13)


def test_a_parameter_within_an_expression(robot):
    robot.set_parameters({"stroke": [0.1, 0.4]})
    run = robot.simulate(np.zeros(2), None, 0.5, 0.01)
    assert_allclose(run.q[:, -1, 0], np.array([0.1, 0.4]) * (1 - np.cos(1.5)))
    assert pickle.loads(pickle.dumps(shaken())).fingerprint == shaken().fingerprint


@pytest.mark.parametrize(("rig", "more"), [(shaken, DERIVATIVES), (restless, {"aux_rates"})])
def test_verify(rig, more):
    report = verify_families(rig(), FORCES | CONSTRAINTS | more)
    assert report.passed, report
    assert all(check.error <= check.tolerance for check in report.checks), report


def test_an_input_named_time_keeps_its_meaning():
    model = kg.Model("named")
    model.add(kg.PointMass("bob", 1))
    x, y = (model.add(kg.MarkerNodeCoordinate("bob", i)) for i in (0, 1))
    model.add(kg.ForceLaw(kg.MarkerNodeCoordinate(kg.GROUND), x, 3 * TIME, inputs={"time": y}))
    equations = kg.equations(model)
    assert equations.passive_forces[0] == -3 * equations.q[1]


def test_equations_show_the_time():
    equations = kg.equations(shaken())
    assert equations.gravity[1] == -4 * sp.sin(2 * TIME)
    assert equations.passive_forces[1].diff(TIME) == 10


def test_refusals(arm):
    with pytest.raises(kg.ModelError, match=r'offset has the unknown symbols "t".*"time"'):
        kg.ConnectorCoordinate("a", "b", offset=sp.Symbol("t"))
    with pytest.raises(kg.ModelError, match="cannot be compiled"):
        kg.SpringDamper("a", "b", stiffness=sp.gamma(TIME))
    with pytest.raises(kg.ModelError, match="distance must be positive"):
        kg.ConnectorDistance("a", "b", TIME)
    for load in kg.Force(1, (TIME, 0, 0)), kg.Torque(1, (0, 0, kg.Parameter("k", 1))):
        with pytest.raises(TypeError, match=r"give it to model\.add"):
            arm.gravity(arm.neutral(), load)


def test_exports_take_the_time(tmp_path):
    ex.need("gcc", "g++")
    kg.export(shaken(), tmp_path, lang="cpp", functions=["forward_dynamics", "step_rk4"])
    main = """
        #include <cstdio>
        #include "shaken.hpp"
        int main() {
            shaken::Robot robot;
            robot.set_time(0.5);
            std::printf("%.17g", robot.forward_dynamics({0, 0}, {0, 0}, {0, 0})[0]);
        }
    """
    ex.run("gcc", *ex.C_FLAGS, "-Iinclude", *tmp_path.glob("[st]*/*.c"), "-lm", cwd=tmp_path)
    assert "all 4 cases passed" in ex.run(tmp_path / "a.out")
    ex.run("gcc", "-c", "-Iinclude", *tmp_path.glob("src/*.c"), cwd=tmp_path)
    ex.run(
        "g++",
        "-Iinclude",
        ex.write(tmp_path / "main.cpp", main),
        *tmp_path.glob("*.o"),
        cwd=tmp_path,
    )
    assert float(ex.run(tmp_path / "a.out")) == pytest.approx(0.9 * np.cos(1.5))


def test_rust_takes_the_time(tmp_path):
    kg.export(shaken(), tmp_path, lang="rust", functions=["forward_dynamics"])
    assert "set_time" in (tmp_path / "tests/self_test.rs").read_text()
    assert "2 passed" in ex.cargo(tmp_path, "test", "--test", "self_test")
