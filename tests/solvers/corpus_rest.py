"""States of rest of whole robots, and of awkward scenes, against MuJoCo."""

import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose

import kinegen as kg
from support.mujoco_models import mujoco_model
from support.resting import assert_frequencies_match, comes_to_rest, data_at

pytestmark = pytest.mark.filterwarnings("ignore::kinegen.ModelWarning")


def scene(bodies, options=""):
    floor = '<geom type="plane" size="5 5 1"/>'
    text = f"<mujoco><option {options}/><worldbody>{floor}{bodies}</worldbody></mujoco>"
    return kg.build(kg.Model.from_mjcf(text)), mujoco.MjModel.from_xml_string(text)


@pytest.mark.parametrize("has_dry_friction", [True, False])
def test_a_quadruped_stands_on_its_servos(has_dry_friction):
    m = mujoco_model("go1")
    m.dof_frictionloss *= has_dry_friction
    robot = kg.build(kg.Model.from_mjcf(m))
    home, controls = robot.keyframe("home"), robot.keyframe("home", "controls")
    q = robot.static_equilibrium(home, controls=controls)
    assert abs(data_at(m, q, controls).qacc).max() < 1e-7
    gap = robot.difference(q, comes_to_rest(m, home, controls, 100))
    assert abs(gap[5:]).max() < 1e-6
    assert abs(gap[:5]).max() < 1e-3  # Its place on the floor depends on the whole motion.
    if not has_dry_friction:
        assert_frequencies_match(robot, m, q, controls)


@pytest.mark.parametrize("name", ["ant", "half_cheetah", "hopper"])
def test_passive_robots_settle(name):
    m = mujoco_model(name)
    robot = kg.build(kg.Model.from_mjcf(m))
    q = robot.static_equilibrium(robot.neutral())
    assert_allclose(q, comes_to_rest(m, robot.neutral(), duration=30), atol=1e-3)


@pytest.mark.parametrize("size", [1e-3, 30])
def test_the_size_of_a_body_does_not_matter(size):
    box = f'<geom type="box" size="{size} {2 * size} {size / 2}"/>'
    robot, m = scene(f'<body pos="0 0 {2 * size}" euler="10 5 0"><freejoint/>{box}</body>')
    q = robot.static_equilibrium(robot.neutral())
    assert abs(q[3:5]).max() < 1e-8
    assert abs(data_at(m, q).qacc[:3]).max() < 1e-7


def test_a_falling_ball_stops_on_a_thin_shelf():
    shelf = '<geom type="box" pos="0 0 1" size="0.2 0.2 0.002"/>'
    robot, _ = scene(f'{shelf}<body pos="0 0 1.05"><freejoint/><geom size="0.01"/></body>')
    assert robot.static_equilibrium(robot.neutral())[2] == pytest.approx(1.012, abs=1e-3)


def test_a_nearly_rigid_loop_swings_down():
    def bar(name, end):
        return f'<joint name="{name}"/><geom fromto="0 0 0 {end}"/>'

    text = f"""<mujoco><option timestep="0.001"/>
      <default><joint axis="0 1 0" damping="0.05"/><geom type="capsule" size="0.01" contype="0"/>
      </default><worldbody><body>{bar("a", "0.2 0 0.1")}
        <body name="coupler" pos="0.2 0 0.1">{bar("b", "0.5 0 0")}</body></body>
      <body name="rocker" pos="0.4 0 -0.3">{bar("c", "0.3 0 0.4")}</body></worldbody>
      <equality><connect body1="coupler" body2="rocker" anchor="0.5 0 0"
        solref="0.002 1" solimp="0.9999 0.9999 0.001"/></equality></mujoco>"""
    robot, m = kg.build(kg.Model.from_mjcf(text)), mujoco.MjModel.from_xml_string(text)
    q = robot.static_equilibrium(robot.neutral())
    assert abs(q).max() > 1
    assert_allclose(q, comes_to_rest(m, q, duration=5), atol=1e-7)
    assert np.all(robot.eigenfrequencies(q) > 0)
