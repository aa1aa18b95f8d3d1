"""Scenes that are put together as the manual says, and random ones in which every shape touches."""

import numpy as np
import pytest

import kinegen as kg
from support.mujoco_steps import trajectories
from support.peers import GO2, PANDA
from support.random_scenes import random_scene

GRAVITY = 9.80665


def hold(model, angle, **gains):
    """Builds it with a servo on each joint, and gives q and the controls for `angle(name)`."""
    for joint in model.joints:
        if joint.type in ("revolute", "prismatic") and not joint.mimic:
            model.add(kg.Servo(joint.name, **gains))
    model.add(kg.StepOptions(method="implicitfast"))
    robot = kg.build(model)
    q, controls = robot.neutral(), np.array([angle(name) for name in robot.control_names])
    for name, value in zip(robot.control_names, controls, strict=True):
        q[robot.position_slice(name)] = value
    return robot, q, controls


def test_a_urdf_arm_leans_on_a_table_beside_a_loose_cube():
    model = kg.Model.from_urdf(PANDA, collision=True)
    model.add(kg.Shape(kg.GROUND, "box", (0.3, 0.3, 0.02), xyz=(0.6, 0, 0.2)))
    model.add_link("cube", mass=0.1, inertia=(6e-5, 6e-5, 6e-5))
    model.add_joint("cube", "floating", kg.GROUND, "cube", reference=(0.6, 0.2, 0.26, 0, 0, 0, 1))
    model.add(kg.Shape("cube", "box", (0.03, 0.03, 0.03)))
    angles = {"panda_joint2": 0.35, "panda_joint4": -1.9, "panda_joint6": 2.25}
    robot, q, controls = hold(model, lambda name: angles.get(name, 0.02), kp=400, kv=40)
    q[robot.position_slice("panda_joint2")] = -0.2
    sensors = [kg.SensorMarker(link, "ContactForce") for link in ("cube", "panda_leftfinger")]
    run = robot.simulate(q, None, 2, controls=controls, sensors=sensors, record_every=500)
    assert run.q[-1, -5] == pytest.approx(0.25, abs=5e-4)
    assert run.sensors["cube.ContactForce"][-1, 2] == pytest.approx(0.1 * GRAVITY)
    assert run.sensors["panda_leftfinger.ContactForce"][-1, 2] > 10


def test_a_urdf_quadruped_stands_on_an_array_of_heights():
    x, y = np.meshgrid(np.linspace(-2, 2, 81), np.linspace(-1, 1, 41))
    feet = [f"{leg}_foot" for leg in ("FL", "FR", "RL", "RR")]
    model = kg.Model.from_urdf(GO2, floating_base=True, collision=feet)
    model.add(kg.Shape(kg.GROUND, "height_field", (2, 1, 0.5), heights=0.1 * x + 0.05 * y - 0.35))
    angles = {"hip": 0, "thigh": 0.9, "calf": -1.8}
    robot, q, controls = hold(model, lambda name: angles[name.split("_")[1]], kp=100, kv=4)
    run = robot.simulate(q, None, 2, controls=controls, record_every=500)
    for foot in feet:
        x, y, z = robot.forward_kinematics(run.q[-1], foot).translation
        assert z - (0.1 * x + 0.05 * y - 0.35) == pytest.approx(0.022, abs=2e-3)  # Its radius


@pytest.mark.parametrize("seed", [8, 9])
def test_random_scenes_in_which_all_shapes_touch(seed):
    m = random_scene(seed, all_touch=True)
    m.opt.ccd_tolerance, m.opt.ccd_iterations = 1e-12, 500
    _, errors = trajectories(m, steps=300).errors(kg.build(kg.Model.from_mjcf(m)))
    assert np.quantile(errors, 0.95) < 1e-4
