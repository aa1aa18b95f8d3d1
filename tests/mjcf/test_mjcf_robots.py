"""Compiled robots with MuJoCo's features: against MuJoCo, and under `verify`."""

import mujoco
import numpy as np
import pytest

import kinegen as kg
from kinegen.verify.trial import verify_subject
from support.faults import Faulty, failures
from support.mujoco_models import converged, mujoco_model, side_by_side
from support.mujoco_steps import trajectories

#: A prism on a slide and two hinges, whose ends have seven corners, and a second hull on it.
TOP = """
<mujoco>
  <option timestep="0.004"/>
  <asset>
    <mesh name="prism" builtin="cone" params="7 0.6" scale="0.1 0.13 0.05"/>
    <mesh name="chip" vertex="0 0 0  0.1 0 0  0 0.1 0  0 0 0.1"/>
  </asset>
  <worldbody>
    <geom name="floor" type="plane" size="1 1 1" friction="0.4" priority="1" euler="2 1 0"
      margin="0.02"/>
    <body pos="0 0 0.06">
      <joint name="lift" type="slide" range="-0.2 0.3"/>
      <joint name="tilt" axis="1 0 0" frictionloss="0.01"/>
      <joint name="roll" axis="0 1 0" armature="0.001"/>
      <geom type="mesh" mesh="prism"/>
      <geom type="mesh" mesh="chip" pos="0.1 0 -0.04" euler="20 30 0"/>
    </body>
  </worldbody>
  <actuator><position name="servo" joint="roll" kp="0.5" ctrlrange="-2 2"/></actuator>
</mujoco>"""


@pytest.fixture(scope="module")
def top():
    model = kg.Model.from_mjcf(TOP, variable_friction="floor", variable_gains=True)
    return model, kg.build(model)


def test_smooth_dynamics_and_keyframes_are_mujocos():
    m = mujoco_model("rig")
    robot, d = kg.build(m), mujoco.MjData(m)
    converter = robot.converter(m)
    mujoco.mj_resetDataKeyframe(m, d, 0)
    np.testing.assert_allclose(converter.from_library(m.qpos0).q, robot.neutral(), atol=1e-15)
    q, qd, _, _ = converter.from_library(d.qpos, d.qvel)
    np.testing.assert_allclose(robot.keyframe("home"), q, atol=1e-15)
    np.testing.assert_allclose(robot.keyframe("home", "qd"), qd, atol=1e-14)
    assert robot.keyframe("home", "controls").tolist() == d.ctrl.tolist()
    assert (robot.timestep, robot.keyframe_names, robot.control_count) == (0.003, ["home"], 5)
    assert robot.control_limits[:2].tolist() == [[-1, 2], [-np.inf, np.inf]]
    with pytest.raises(ValueError, match='"home"'):
        robot.keyframe("hom")
    for d.qpos[0] in -0.3, 0.1, 0.6:  # The tendon is short, slack and long.
        mujoco.mj_forward(m, d)
        q, qd, qdd, forces = converter.from_library(d.qpos, d.qvel, d.qacc, d.qfrc_actuator)
        np.testing.assert_allclose(robot.forward_dynamics(q, qd, forces), qdd, atol=1e-9)
        for name, site in ("mark", 0), ("arm.site", 1):
            pose = robot.forward_kinematics(q, name)
            np.testing.assert_allclose(pose.translation, d.site_xpos[site], atol=1e-14)
            np.testing.assert_allclose(pose.rotation.ravel(), d.site_xmat[site], atol=1e-14)
    for errors in trajectories(m, count=1, steps=20).errors(robot):
        assert errors.max() < 1e-11
    report = kg.verify(robot, m, samples=2)
    assert report.passed, report


def test_a_ball_joint_has_derivatives_and_inverse_kinematics():
    model = kg.Model("ball")
    model.add_link("hub", mass=1, inertia=(0.1, 0.2, 0.25))
    model.add_link("rod", mass=2, com=(0.1, 0.2, -0.3), inertia=(0.1, 0.12, 0.05))
    model.add_joint("turn", "revolute", kg.GROUND, "hub", axis=(0, 1, 1))
    model.add_joint("ball", "ball", "hub", "rod", xyz=(0.2, 0, 0), rpy=(0.3, 0, 1), armature=0.02)
    model.add(kg.JointSpringDamper("ball", stiffness=kg.Parameter("k", 3), damping=0.1))
    model.add(kg.MarkerNodeCoordinates("ball", name="quaternion"))
    robot = kg.build(model, features=["derivatives"])
    assert robot.neutral().tolist() == [0, 1, 0, 0, 0]
    assert robot.timestep is None
    report = kg.verify(robot, model, samples=2)
    assert report.passed, report
    goal = robot.forward_kinematics(robot.random_configuration(1), "rod")
    assert robot.solve_ik(robot.neutral(), {"rod": goal}).solved


def test_hulls_step_as_in_mujoco_with_parameters(top):
    m, robot = converged(mujoco.MjModel.from_xml_string(TOP)), top[1].fork()
    m.geom("floor").friction[0], m.actuator_gainprm[0, 0], m.actuator_biasprm[0, 1] = 0.7, 2, -2
    robot.set_parameters({"floor.friction": 0.7, "servo.kp": 2})
    steps = trajectories(m, count=4, steps=150, speed=3)
    assert {1, 2, 3, 4} <= set(steps.contact_counts)
    assert steps.errors(robot)[1].max() < 1e-8


def test_capsules_that_are_nearly_parallel_step_as_in_mujoco():
    m = converged(side_by_side(0.1))
    robot = kg.build(m)
    for angle in 0, 1e-6, 0.9e-4, 1.1e-4:
        d = mujoco.MjData(m)
        d.qpos[0] = angle
        _, qd = robot.step(d.qpos, d.qvel, None, robot.timestep)
        mujoco.mj_step(m, d)
        np.testing.assert_allclose(qd, d.qvel, rtol=0, atol=1e-10)


def test_contact_verifies_in_a_robot_and_an_export(top, tmp_path):
    report = kg.verify(top[1], top[0], samples=2)
    assert report.passed and not [what for what in report.unchecked if "1e5" not in what], report
    functions = ["soft_dynamics", "step_implicitfast"]
    kg.export(top[0], tmp_path / "top", functions=functions, verify=True)


@pytest.mark.parametrize(
    ("kernel", "where"),
    [
        ("step_implicitfast", lambda at: -0.201 < at.q[0] < -0.2),
        ("soft_dynamics", lambda at: 0.3 < at.q[0] < 0.301),
        ("step_rk4", lambda at: abs(at.controls[0]) > 2),
        ("soft_dynamics", lambda at: max(abs(at.q).max(), abs(at.qd).max()) < 1e-3),
    ],
)
def test_verify_finds_a_fault_in_one_piece(top, kernel, where):
    report = verify_subject(Faulty(top[1], kernel, where), top[0], samples=2)
    assert failures(report) == {kernel}
