"""Compiled controllers with every kind of model, against the same laws called from Python."""

import numpy as np
import pytest
import sympy as sp

import kinegen as kg
from kinegen_runtime import threads
from support import flexible_rigs, legged, rigs
from support.closed_loops import assert_same_run
from support.mocap_rigs import DRAGGED, driven_pendulum
from support.peers import assert_close
from support.project import ARM, run_python

GAINS = np.linspace(0.5, 2, 19)


def damper(robot, q, qd, time, gain):
    """It reads the last position as it is, which may be a part of a quaternion."""
    return robot.gravity(q) / 2 - gain * (1 + sp.sin(40 * time) * q[-1]) * qd / 10


def servo(robot, q, time, gain):
    return sp.ones(robot.control_count, 1) * gain * (sp.cos(30 * time) - q[-1])


def state(robot, q, qd, qdd, forces, controls, aux, time, active):
    return sp.Matrix([q, qd, qdd, forces, controls, aux, [time], active])


def built(model, *functions, **options):
    for function in functions:
        takes_gain = "gain" in function.__code__.co_varnames
        model.add(kg.Function(function, **({"gain": ()} if takes_gain else {})))
    return kg.build(model, **options)


def in_python(function):
    names = [argument.name for argument in function.free]
    return lambda t, q, qd: function(*({"q": q, "qd": qd, "time": t}[name] for name in names))


def assert_same_in_python(robot, laws, start=None, tolerance=1e-11, **options):
    """`laws` are compiled functions, by the inputs that they give."""
    q, qd = start or (robot.neutral(), np.full(robot.generalized_count, 0.3))
    lead = GAINS.shape if any(f.bound["gain"].ndim > 1 for f in laws.values()) else ()
    q, options = np.tile(q, (*lead, 1)), {"duration": 0.0305, "dt": 1e-3} | options
    ours = robot.simulate(q, qd, **laws, **options)
    theirs = robot.simulate(q, qd, **{x: in_python(f) for x, f in laws.items()}, **options)
    assert_same_run(ours, theirs, tolerance)
    assert not np.allclose(ours.qd, robot.simulate(q, qd, **options).qd)


def with_servos():
    model = kg.Model.from_urdf(ARM)
    for joint in model.joints:
        if joint.type != "fixed":
            model.add(kg.Servo(joint.name, kp=20, kv=2))
    return model


@pytest.mark.parametrize("gain", [1.0, GAINS], ids=["single", "batch"])
@pytest.mark.parametrize("method", ["rk4", "semi_implicit_euler", "implicit"])
@pytest.mark.parametrize("rig", [rigs.everything, rigs.joints, rigs.four_bar, driven_pendulum])
def test_quaternions_first_order_states_loops_and_time(rig, method, gain):
    robot = built(rig(), damper, state)
    start = robot.neutral(), np.full(robot.generalized_count, 0.3)
    start = robot.assemble(*start) if robot.constraint_names else start
    laws = {"forces": robot.function("damper").bind(gain=gain)}
    sensors = [robot.function("state")]
    assert_same_in_python(robot, laws, start, method=method, time=0.1, sensors=sensors)


@pytest.mark.parametrize("hold", [1, 7])
@pytest.mark.parametrize("method", ["rk4", "semi_implicit_euler", "implicitfast", "implicit"])
def test_controls_and_forces_together_over_several_segments(method, hold):
    robot = built(with_servos(), damper, servo, state)
    laws = {"forces": "damper", "controls": "servo"}
    laws = {name: robot.function(x).bind(gain=GAINS) for name, x in laws.items()}
    options = {"hold": hold, "record_every": 5, "sensors": [robot.function("state")]}
    assert_same_in_python(robot, laws, method=method, duration=0.3, **options)


@pytest.mark.parametrize("other", ["forces", "controls", "loads"])
def test_beside_a_python_function(other):
    robot = built(with_servos(), damper, servo, state)
    own, name = ("controls", "servo") if other == "forces" else ("forces", "damper")
    law = (lambda t, q, qd: [kg.Force("tool", q)]) if other == "loads" else lambda t, q, qd: -q
    options = {other: law, "hold": 1 if other == "loads" else 3}
    laws = {own: robot.function(name).bind(gain=GAINS)}
    assert_same_in_python(robot, laws, sensors=[robot.function("state")], **options)


@pytest.mark.parametrize("method", ["auto", "rk4"])
def test_soft_contact_activations_and_mocap_bodies(method):
    def sway(robot, time, gain):
        poses = sp.Matrix([[0, 1, 0.5, 0, 0, 0, 1], [0.4, 0, 0.41, 0, 0, 0, 1]])
        poses[0, 2] += gain * time / 10
        return poses

    def hand(robot, q):
        return robot.forward_kinematics(q, "hand").translation

    def follow(robot, q, gain):
        return gain * hand(robot, q)[2]

    robot = built(kg.Model.from_mjcf(DRAGGED), damper, servo, sway, hand, follow, state)
    laws = {"forces": "damper", "controls": "servo", "mocap": "sway"}
    laws = {name: robot.function(x).bind(gain=GAINS) for name, x in laws.items()}
    sensors = ["accelerometer", robot.function("state")]
    assert_same_in_python(robot, laws, None, 1e-9, method=method, hold=2, sensors=sensors)

    # Functions see the run's poses.
    laws["controls"] = robot.function("follow").bind(gain=1)
    run = robot.simulate(
        robot.neutral(), None, 0.04, **laws, sensors=[robot.function(x) for x in ("hand", "state")]
    )
    heights = 0.5 + GAINS[:, None] * run.t[:-1] / 10
    assert_close(run.sensors["hand"][:, :-1, 2], heights)
    assert_close(run.sensors["state"][:, :-1, -3], heights)


def test_rigid_contacts():
    def stance(robot, time, gain):
        return [0, 0, 0, 0, sp.Piecewise((1, time > gain / 100), (0, True)), 0]

    def push(robot, wrenches):
        return wrenches[4, :].T

    robot = built(legged.one_leg(), damper, stance, state, push)
    laws = {"forces": "damper", "active": "stance"}
    laws = {name: robot.function(x).bind(gain=GAINS) for name, x in laws.items()}
    assert_same_in_python(
        robot, laws, sensors=[robot.function("state")], method="semi_implicit_euler"
    )
    sensors = [robot.function("push"), kg.SensorObject("foot", "Reaction")]
    pushes, reactions = robot.simulate(
        robot.neutral(), None, 0.03, **laws, sensors=sensors
    ).sensors.values()
    assert reactions.any() and np.array_equal(pushes, reactions)


def test_a_flexible_arm():
    robot = built(flexible_rigs.flexible_arm(), damper)
    assert_same_in_python(robot, {"forces": robot.function("damper").bind(gain=1.0)}, None, 1e-9)


def test_a_controller_reads_a_first_order_state():
    """It is the integral of the error, which takes out the sag under gravity."""

    def pid(robot, q, qd, aux):
        return -100 * q - 20 * qd - 200 * aux

    model = kg.Model("pendulum")
    model.add_link("bob", mass=2, com=(0.5, 0, 0), inertia=(0.1, 0.1, 0.1))
    model.add_joint("pivot", "revolute", kg.GROUND, "bob", axis=(0, 1, 0))
    model.add(kg.FirstOrderNode("integral", [0]))
    total, angle = kg.MarkerNodeODE1Coordinate("integral"), kg.MarkerNodeCoordinate("pivot")
    model.add(kg.StateEquation(total, sp.Symbol("e"), inputs={"e": angle}))
    robot = built(model, pid)
    run = robot.simulate([0], None, 10, forces=robot.function("pid"))
    assert_close(np.append(run.q[-1], 200 * run.aux[-1]), [0, 9.80665], 1e-8)
    with pytest.raises(ValueError, match='"pid" takes aux'):
        robot.simulate([0], None, 1, forces=robot.function("pid"), method="implicit")


def test_float32_and_a_controller_of_another_precision():
    single, double = (built(rigs.joints(), damper, float32=x) for x in (True, False))
    start = *double.assemble(double.neutral(), np.full(double.generalized_count, 0.3)), 0.05
    for gain in 1.0, GAINS:
        expected = double.simulate(*start, forces=double.function("damper").bind(gain=gain))
        for plant, belief in (single, single), (single, double), (double, single):
            run = plant.simulate(*start, forces=belief.function("damper").bind(gain=gain))
            assert run.q.dtype == plant.dtype
            assert_same_run(run, expected, 1e-5)


def test_threads_and_two_leading_dimensions_change_no_result():
    robot = built(kg.Model.from_urdf(ARM, variable_inertia=["tool"]), damper)
    robot.set_payload("tool", np.linspace(0, 1, 13)[:, None])
    law, runs, before = robot.function("damper").bind(gain=GAINS), [], threads.limit()
    try:
        for count in 1, 2:
            kg.set_num_threads(count)
            runs.append(robot.simulate(robot.neutral(), None, 0.2, forces=law))
    finally:
        kg.set_num_threads(before)
    assert runs[0].q.shape[:2] == (13, 19) and np.array_equal(runs[0].q, runs[1].q)
    robot.set_payload("tool", 1.0)
    law = robot.function("damper").bind(gain=GAINS[5])
    assert_close(runs[0].q[-1, 5], robot.simulate(robot.neutral(), None, 0.2, forces=law).q)


def test_a_generated_package_needs_no_compiler(tmp_path):
    model = driven_pendulum()
    robot = built(model, damper)
    kg.generate(model, tmp_path, name="driven")
    (tmp_path / "main.py").write_text(
        "import sys, driven\n"
        "robot = driven.load()\n"
        "run = robot.simulate([1], None, 1, forces=robot.function('damper').bind(gain=[1, 2]))\n"
        "assert 'kinegen' not in sys.modules\n"
        "print(*run.q[:, -1, 0])\n"
    )
    expected = robot.simulate([1], None, 1, forces=robot.function("damper").bind(gain=[1, 2]))
    printed = run_python(tmp_path / "main.py", cwd=tmp_path)
    assert_close(np.array(printed.split(), float), expected.q[:, -1, 0])
