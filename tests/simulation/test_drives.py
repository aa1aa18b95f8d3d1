"""Actuators and the joints' own friction, as forces of every integrator."""

import mujoco
import numpy as np
import pytest
import sympy as sp

import kinegen as kg
from kinegen.reference.flexible import FlexibleReference
from kinegen.reference.soft.drives import drive_efforts
from support import flexible_rigs, linkages
from support.families import verify_families

KP, KV = 20.0, 2.0
FLAP = """<robot name="flap"><link name="base"/>
<link name="flap"><inertial><origin xyz="0 0 -0.3"/><mass value="1"/>
<inertia ixx="0.01" iyy="0.01" izz="0.01" ixy="0" ixz="0" iyz="0"/></inertial></link>
<joint name="hinge" type="continuous"><parent link="base"/><child link="flap"/><axis xyz="0 1 0"/>
<dynamics damping="0.7" friction="{}"/><limit effort="3" velocity="9"/></joint></robot>"""


def flap(*items, coulomb=0.1, **options):
    model = kg.Model.from_urdf(FLAP.format(coulomb), **options)
    for item in items:
        model.add(item)
    return model


def finger(*items, **options):
    """An arm with a fingertip whose damping has a time constant of 2 microseconds."""
    model = kg.Model("finger", **options)
    model.add_link("arm", mass=1, com=(0, 0, -0.3), inertia=(0.01, 0.01, 0.01))
    model.add_link("tip", mass=0.01, com=(0, 0, -0.01), inertia=(1e-7, 1e-7, 1e-7))
    model.add_joint("shoulder", "continuous", kg.GROUND, "arm", axis=(0, 1, 0), damping=0.1)
    numbers = {"xyz": (0, 0, -0.5), "axis": (0, 1, 0), "damping": 0.5, "friction": 0.02}
    model.add_joint("knuckle", "continuous", "arm", "tip", effort_limit=2, **numbers)
    for item in items:
        model.add(item)
    return model


def test_a_urdfs_dynamics_acts_in_steps_alone():
    default, everywhere, nowhere = (kg.build(flap(friction=x)) for x in (None, True, False))
    state = [1.0], [2.0], [0.3]
    assert default.forward_dynamics(*state) == pytest.approx(nowhere.forward_dynamics(*state))
    assert default.accelerations(*state) == pytest.approx(everywhere.forward_dynamics(*state))
    assert nowhere.accelerations(*state) == pytest.approx(nowhere.forward_dynamics(*state))
    for method, forces in ("rk4", None), ("rk4", lambda t, q, qd: -q), ("implicit", None):
        runs = (
            x.simulate([1], None, 1, forces=forces, method=method) for x in (default, everywhere)
        )
        np.testing.assert_allclose(*(run.q for run in runs), atol=1e-9)


def test_damping_is_mujocos():
    m = mujoco.MjModel.from_xml_string(FLAP.format(0))
    m.opt.integrator, m.opt.timestep = mujoco.mjtIntegrator.mjINT_RK4, 1e-3
    m.opt.gravity[2], d = -9.80665, mujoco.MjData(m)
    d.qpos[0] = 1
    mujoco.mj_step(m, d, 500)
    assert kg.build(flap(coulomb=0)).simulate([1], None, 0.5).q[-1] == pytest.approx(d.qpos, 1e-10)


@pytest.mark.parametrize(
    ("method", "dt"), [("rk4", 1e-3), ("rk4", 1e-2), ("semi_implicit_euler", 1e-3)]
)
def test_stiff_damping_is_stable(method, dt):
    robot, efforts = kg.build(finger()), [0, 0.1]
    run = robot.simulate([1, 0], [0, 3], 1, dt, forces=efforts, method=method)
    fine = robot.simulate([1, 0], [0, 3], 1, 1e-4, forces=efforts, method="implicit")
    np.testing.assert_allclose(run.q[-1], fine.q[-1], atol=5 * dt)
    assert run.qd[-1, 1] == pytest.approx((0.1 - 0.02) / 0.5, abs=5e-3)


def test_a_servo_changes_neither_method_nor_step():
    plain, driven = kg.build(flap()), kg.build(flap(kg.Servo("hinge", kp=KP, kv=KV)))

    def servo(t, q, qd):
        return np.clip(KP * (0.5 - q) - KV * qd, -3, 3)

    sensors = [kg.SensorMarker("flap", "AngularAcceleration", name="a")]
    for method in "auto", "semi_implicit_euler", "implicit":
        options = {"method": method, "sensors": sensors}
        expected = plain.simulate([0], None, 0.3, forces=servo, **options)
        for given in (
            {"controls": [0.5]},
            {"controls": lambda t, q, qd: [0.5], "hold": 7},
            {"controls": lambda t, q, qd: [0.5], "forces": lambda t, q, qd: 0 * qd},
        ):
            run = driven.simulate([0], None, 0.3, **given, **options)
            np.testing.assert_allclose(run.q, expected.q, atol=1e-8)
            np.testing.assert_allclose(run.sensors["a"], expected.sensors["a"], atol=1e-5)


def test_implicit_steps_follow_a_table_of_controls():
    robot = kg.build(flap(kg.Servo("hinge", kp=KP, kv=KV)))
    table = np.random.default_rng(0).uniform(-0.1, 0.1, (2, 10, 1))
    runs = [
        robot.simulate([0], None, 0.2, controls=table, hold=20, method=x)
        for x in ("rk4", "implicit")
    ]
    np.testing.assert_allclose(runs[0].q, runs[1].q, atol=2e-5)
    q, _ = robot.step([0], [0], None, 1e-3, controls=table[:, 0], method="implicit")
    np.testing.assert_allclose(q, runs[1].q[:, 1], atol=1e-12)


def test_a_stiff_servo_settles_without_chatter():
    model = finger(kg.Servo("knuckle", kp=2000, kv=50), friction=False, lock=["shoulder"])
    run = kg.build(model).simulate([0], None, 1, controls=[0.5])
    assert run.q[-1] == pytest.approx([0.5], abs=1e-5)
    assert abs(run.qd[-100:]).max() < 1e-8


def test_a_servo_drives_a_four_bar():
    plain, model = linkages.parallelogram(), linkages.parallelogram()
    model.add(kg.Servo("a", kp=KP, kv=KV))
    plain, robot = kg.build(plain), kg.build(model)

    def servo(t, q, qd):
        return np.eye(3)[0] * (KP * (0.3 - q[0]) - KV * qd[0])

    sensors = [kg.SensorObject(robot.constraint_names[0], "Reaction", name="f")]
    expected = plain.simulate(plain.neutral(), None, 0.2, forces=servo, sensors=sensors)
    for method, error in ("auto", 1e-10), ("implicit", 1e-5), ("implicitfast", 2e-3):
        run = robot.simulate(
            robot.neutral(), None, 0.2, controls=[0.3], method=method, sensors=sensors
        )
        np.testing.assert_allclose(run.q, expected.q, atol=error)
        np.testing.assert_allclose(run.sensors["f"], expected.sensors["f"], atol=100 * error)


def with_cable(*items):
    model = finger(*items)
    model.add(kg.Cable2D("rope", start=(0, 0), end=(1, 0), elements=1, **flexible_rigs.CABLE))
    return model


def with_state(*items):
    model = finger(kg.FirstOrderNode("heat", (1.0,)), *items)
    inputs = {
        "x": kg.MarkerNodeODE1Coordinate("heat"),
        "angle": kg.MarkerNodeCoordinate("shoulder"),
    }
    model.add(kg.StateEquation(inputs["x"], sp.Symbol("angle") - sp.Symbol("x"), inputs=inputs))
    return model


def test_first_order_states_step_under_a_function_for_the_controls():
    robot = kg.build(with_state(kg.Actuator("shoulder")))
    table, function = (robot.simulate([1, 0], None, 0.1, controls=x) for x in ([1], lambda *_: [1]))
    assert table.aux[-1] != table.aux[0]
    np.testing.assert_allclose(function.aux, table.aux, atol=1e-14)


def test_what_cannot_step_together_is_refused_where_it_is_asked_for():
    robot = kg.build(with_cable(kg.JointLimit("shoulder", (-1, 1))))
    state = robot.neutral(), np.zeros(robot.generalized_count)
    assert robot.forward_kinematics(state[0], "tip").translation[2] == pytest.approx(-0.5)
    for call in (lambda: robot.simulate(*state, 1), lambda: robot.accelerations(*state)):
        with pytest.raises(ValueError, match="flexible bodies and soft constraints"):
            call()
    with pytest.raises(ValueError, match='"implicit" for a model with soft constraints'):
        kg.build(flap(kg.JointLimit("hinge", (-1, 1)))).simulate([0], None, 1, method="implicit")


def test_actuators_keep_to_the_effort_limits():
    def efforts(*actuators, limits=(4, 1, 0)):
        model = kg.Model("hand")
        for name, limit, mimic in zip("abc", limits, (None, kg.Mimic("a", -2), None), strict=True):
            link = model.add_link(name.upper(), mass=1, inertia=(1, 1, 1))
            model.add_joint(name, "continuous", kg.GROUND, link, effort_limit=limit, mimic=mimic)
        for actuator in actuators:
            model.add(actuator)
        rest, controls = np.zeros(2), np.full(len(actuators), 100.0)
        return drive_efforts(FlexibleReference(model), rest, rest, controls).tolist()

    assert efforts(kg.Actuator("a", gear=-5)) == [-4, 0]
    assert efforts(kg.Servo("b", kp=1)) == [-2, 0]
    assert efforts(kg.Actuator("c")) == [0, 100]
    assert efforts(kg.Actuator({"a": 2, "c": 1})) == [4, 2]
    assert efforts(kg.Actuator("a"), kg.Servo("a", kp=1)) == [4, 0]
    assert efforts(kg.Actuator("a", force_range=(-9, 9))) == [9, 0]
    assert efforts(kg.Actuator("a", force_range=(-np.inf, np.inf))) == [100, 0]


def test_accelerations_are_mujocos_qacc():
    text = """<mujoco><worldbody><body><joint name="j" axis="0 1 0" range="-30 30" damping="1"/>
    <geom size="0.05" pos="0.3 0 0" contype="0" conaffinity="0"/></body></worldbody>
    <actuator><position joint="j" kp="30" kv="1"/></actuator></mujoco>"""
    d = mujoco.MjData(m := mujoco.MjModel.from_xml_string(text))
    d.qpos, d.qvel, d.ctrl, d.qfrc_applied = 0.6, 1, 2, 0.5
    mujoco.mj_forward(m, d)
    robot = kg.build(kg.Model.from_mjcf(text))
    assert robot.accelerations([0.6], [1], [0.5], [2]) == pytest.approx(d.qacc, 1e-9)


def test_stiff_steps_and_their_derivatives_verify():
    model = finger(kg.Servo({"shoulder": 0.5, "knuckle": 1}, kp=KP, kv=KV))
    families = {"stage_accelerations", "accelerations", "accelerations_vjp", "step_vjp"}
    assert (report := verify_families(model, families | {"step", "step_derivatives"})).passed, (
        report
    )


def test_a_servo_drives_a_flexible_model():
    plain, driven = (kg.build(with_cable(*x)) for x in ([], [kg.Servo("shoulder", kp=KP, kv=KV)]))

    def servo(t, q, qd):
        return np.eye(len(qd))[0] * (KP * (0.3 - q[0]) - KV * qd[0])

    expected = plain.simulate(plain.neutral(), None, 0.05, forces=servo)
    run = driven.simulate(driven.neutral(), None, 0.05, controls=[0.3])
    np.testing.assert_allclose(run.q, expected.q, atol=1e-8)


def test_implicit_steps_stop_a_light_joint_with_strong_friction():
    """Whole Newton corrections jump between the two signs of the friction, at any step."""
    model, inertia, friction, speed = kg.Model("finger"), 1e-6, 10, 1.0
    model.add_link("tip", mass=0.01, inertia=(inertia,) * 3)
    model.add_joint("knuckle", "continuous", kg.GROUND, "tip", axis=(0, 0, 1), friction=friction)
    run = kg.build(model).simulate([0], [speed], 0.5, method="implicit")
    # It really stops after I v² / 2f = 5e-8 rad, which is far less than one step's motion.
    assert abs(run.qd[-1, 0]) < 1e-6 * speed and abs(run.q[-1, 0]) < 1e-3 * speed
