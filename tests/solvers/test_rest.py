"""Equilibrium, frequencies and `right_hand_side` with actuators and soft constraints."""

import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose

import kinegen as kg
from support.flexible_rigs import CABLE
from support.resting import assert_frequencies_match, comes_to_rest, data_at
from support.rigs import Y

ARM = """<mujoco><option integrator="implicitfast"/><compiler angle="radian"/>
<default><joint axis="0 1 0" damping="0.3"/><geom size="0.03" contype="0"/></default>
<worldbody>
  <body pos="0 0 1"><joint name="arm" range="-0.5 0.5"/><geom pos="0.3 0 -0.1" mass="1"/></body>
  <body pos="1 0 1"><joint name="left"/><geom pos="0.1 0 -0.2" mass="0.5"/></body>
  <body pos="2 0 1"><joint name="right"/><geom pos="0 0 -0.2" mass="2"/></body>
</worldbody>
<equality><joint joint1="left" joint2="right" polycoef="0.1 2 0.5 0 0"/></equality>
<actuator>
  <position joint="arm" kp="100" kv="5" forcerange="-8 8"/><motor joint="right"/>
</actuator></mujoco>"""
BOX = """<mujoco><worldbody><geom name="floor" type="plane" size="5 5 1"/>
<body pos="0 0 0.5"><freejoint/><geom name="crate" type="box" size="0.1 0.2 0.05"/></body>
</worldbody></mujoco>"""


def both(text):
    return kg.build(kg.Model.from_mjcf(text)), mujoco.MjModel.from_xml_string(text)


def test_a_servoed_arm_rests_where_mujoco_does_also_against_its_limits():
    robot, m = both(ARM)
    targets = np.array([[0.2, 0], [0.52, 0.4], [2.0, -1], [-2.0, 0]])
    found = robot.static_equilibrium(robot.neutral(), controls=targets)
    assert (abs(found[1:, 0]) > 0.5).all()
    for q, controls in zip(found, targets, strict=True):
        assert_allclose(q, comes_to_rest(m, robot.neutral(), controls, 20), atol=1e-8)
        assert_frequencies_match(robot, m, q, controls)
    assert robot.mode_shapes(found, controls=targets, count=2).shape == (4, 2, 3)


def test_the_right_hand_side_has_mujocos_accelerations():
    robot, m = both(ARM)
    q, qd = np.array([0.51, 0.3, 0.05]), np.array([0.2, -1, 0.5])
    expected = [*qd, *data_at(m, q, (0.45, 0.3), qd).qacc]
    for controls in (0.45, 0.3), lambda t, q, qd: (0.45, t):
        rates = robot.right_hand_side(controls=controls)(0.3, [*q, *qd])
        assert_allclose(rates, expected, rtol=1e-8)


@pytest.mark.parametrize("height", [0, 0.5, 20])
def test_a_box_comes_to_rest_on_the_floor(height):
    robot, m = both(BOX)
    q = robot.static_equilibrium([0, 0, height, 0, 0, 0, 1])
    assert_allclose(q, comes_to_rest(m, robot.neutral()), atol=1e-8)
    assert_frequencies_match(robot, m, q)


def test_a_tilted_box_falls_flat():
    robot, m = both(BOX)
    start = robot.integrate(robot.neutral(), [0.3, 0.2, 0.1, 0, 0, 0])
    q = robot.static_equilibrium(start)
    assert_allclose(q, comes_to_rest(m, start), atol=1e-6)
    assert abs(data_at(m, q).qacc).max() < 1e-8


def test_a_box_that_friction_holds_on_a_slope_is_refused():
    robot, _ = both(BOX)
    robot.set_gravity((1, 0, -9.8))
    with pytest.raises(ValueError, match=r'friction .* "floor", "crate".* creeps'):
        robot.static_equilibrium(robot.neutral())
    robot.set_gravity((0, 0, 9.8))
    with pytest.raises(kg.SolverError, match="no static equilibrium"):
        robot.static_equilibrium(robot.neutral())


def test_dry_friction_is_refused_where_it_decides_the_answer():
    model = kg.Model("braked")
    model.add_link("rod", mass=1, com=(0, 0, -0.5), inertia=(0.1, 0.1, 0.1))
    model.add_joint("hinge", "revolute", kg.GROUND, "rod", axis=Y)
    model.add(kg.DryFriction("hinge", kg.Parameter("loss", 3.0), name="brake"))
    robot = kg.build(model)
    with pytest.raises(ValueError, match='dry friction "brake"'):
        robot.static_equilibrium([1.0])
    for method in robot.eigenfrequencies, robot.mode_shapes:
        with pytest.raises(ValueError, match='dry friction "brake"'):
            method([0.0])
    assert robot.static_equilibrium([0.0]) == 0
    robot.set_parameters({"loss": 0.02})
    assert_allclose(robot.static_equilibrium([1.0]), 0, atol=1e-9)
    robot.set_parameters({"loss": 0})
    assert_allclose(robot.eigenfrequencies([0.0]), np.sqrt(0.5 * 9.80665 / 0.35) / (2 * np.pi))


def test_a_saturating_servo_holds_a_cable():
    """A jack carries one end of a pinned cable, and so half of its weight."""
    model = kg.Model("lifted", gravity=(0, -9.81, 0))
    cable = model.add(kg.Cable2D("cable", start=(0, 0), end=(2, 0), elements=2, **CABLE))
    model.add_joint("lift", "prismatic", kg.GROUND, model.add_link("jack", mass=1), axis=Y)
    zero, lift = map(kg.MarkerNodeCoordinate, (kg.GROUND, "lift"))
    for end, node, axis in (zero, 0, 0), (zero, 0, 1), (lift, 2, 1):
        model.add(kg.ConnectorCoordinate(end, kg.MarkerNodeCoordinate(cable.node(node), axis)))
    model.add(kg.Servo("lift", kp=1e4, force_range=(-60, 60)))
    robot = kg.build(model)
    q = robot.static_equilibrium(robot.neutral(), controls=[0.1])
    assert 1e4 * (0.1 - q[0]) == pytest.approx((1 + 3) * 9.81, rel=2e-3)
    assert robot.eigenfrequencies(q, controls=[0.1], count=1) > 1


def test_controls_need_actuators(arm):
    for method in arm.static_equilibrium, arm.eigenfrequencies, arm.right_hand_side:
        with pytest.raises(ValueError, match="no actuators"):
            method(arm.neutral(), controls=[0])
