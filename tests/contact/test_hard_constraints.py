"""Closed loops and other hard constraints, with soft contact, limits and dry friction."""

import numpy as np
import pytest
import sympy as sp

import kinegen as kg
from support.families import verify_families
from support.linkages import rod
from support.rigs import X, Y, Z

LENGTH, FLOOR, RADIUS = 0.4, 0.15, 0.05


def parallelogram(coupler_mass=1, **options):
    """Two cranks carry a coupler with a foot. Three of the closing hinge's rows are redundant."""
    model = kg.Model("parallelogram", **options)
    crank = rod(model, "crank", Z, LENGTH, width=0.1)
    coupler = model.add_link("coupler", mass=coupler_mass, com=X / 2, inertia=(0.01, 0.1, 0.1))
    model.add_joint("crank", "revolute", kg.GROUND, crank, axis=Y)
    model.add_joint("pin", "revolute", crank, coupler, xyz=LENGTH * Z, axis=Y)
    rocker = rod(model, "rocker", Z, LENGTH, width=0.1)
    model.add_joint("rocker", "revolute", kg.GROUND, rocker, xyz=X, axis=Y)
    model.join("revolute", coupler, rocker, point=X + LENGTH * Z, axis=Y, name="closure")
    model.add(kg.Shape(kg.GROUND, "plane", xyz=FLOOR * Z, friction=0.3))
    model.add(kg.Shape(coupler, "sphere", RADIUS, xyz=0.3 * X, friction=0.3))
    model.add(kg.JointLimit("rocker", (-0.5, 2)))
    model.add(kg.DryFriction("pin", 0.05))
    model.add(kg.JointSpringDamper("crank", damping=0.2))
    model.add(kg.Servo("crank", kp=0.5, kv=0.1))
    return model


def cart():
    """A lift moves in time, a belt ties two velocities, and the lift's paddle meets the floor."""
    model = kg.Model("cart")
    for name, kind, parent, axis in (
        ("lift", "prismatic", kg.GROUND, Z),
        ("paddle", "revolute", "lift", Y),
        ("pulley", "revolute", kg.GROUND, Y),
    ):
        model.add_joint(name, kind, parent, rod(model, name, X, width=0.1), axis=axis)
    still, lift, paddle, pulley = map(
        kg.MarkerNodeCoordinate, (kg.GROUND, "lift", "paddle", "pulley")
    )
    model.add(kg.ConnectorCoordinate(still, lift, offset=0.1 * sp.sin(3 * sp.Symbol("time"))))
    model.add(kg.ConnectorCoordinate(paddle, pulley, factor1=2, velocity_level=True))
    model.add(kg.Shape(kg.GROUND, "plane", xyz=-0.3 * Z))
    model.add(kg.Shape("paddle", "sphere", RADIUS, xyz=X))
    model.add(kg.StepOptions(cone="elliptic"))
    return model


def leaning(angle):
    """Positions or velocities on the parallelogram's branch."""
    return np.multiply.outer(angle, [1.0, -1, 1])


@pytest.fixture(scope="module")
def robot():
    return kg.build(parallelogram())


@pytest.mark.parametrize("method", ["semi_implicit_euler", "implicitfast", "rk4"])
def test_a_loop_falls_on_a_floor_or_a_limit_and_stays_closed(robot, method):
    run = robot.simulate(leaning([0.3, -0.3]), None, 2, method=method)
    np.testing.assert_allclose(run.q, leaning(run.q[..., 0]), atol=1e-12)
    np.testing.assert_allclose(run.qd, leaning(run.qd[..., 0]), atol=1e-11)
    depths = FLOOR + RADIUS - LENGTH * np.cos(run.q[0, -1, 0]), -0.5 - run.q[1, -1, 0]
    assert all(0 < depth < 2e-3 for depth in depths)


def test_the_reaction_counts_the_contact(robot):
    """Euler's equation of the rocker about its hinge, through an impact of the foot."""
    sensors = kg.SensorObject("closure", "Reaction"), kg.SensorMarker("coupler", "ContactForce")
    run = robot.simulate(leaning(1.0), None, 0.2, sensors=sensors, controls=[0.0])
    angle, speed = run.q[:, 0], run.qd[:, 0]
    qdd = (speed[1:] - speed[:-1]) / robot.timestep
    tip = LENGTH * np.stack([np.sin(angle), 0 * angle, np.cos(angle)], axis=-1)
    on_rocker = run.sensors["closure.Reaction"][:, 3:] - 9.80665 / 2 * Z
    assert run.sensors["coupler.ContactForce"][:, 2].max() > 50
    inertia = LENGTH**2 * (1 / 4 + 1.01 / 12)
    # Implicit damping changes the step's accelerations by dt b / inertia.
    moment = np.cross(tip, on_rocker)[:-1, 1]
    np.testing.assert_allclose(moment, inertia * qdd, rtol=3e-3, atol=1e-6)


def test_constraints_in_time_and_on_velocity_hold_through_an_impact():
    robot = kg.build(cart())
    run = robot.simulate([0, 0, 0], [0.3, 0, 0], 1.5)
    lift, paddle, _ = run.q.T
    np.testing.assert_allclose(lift, 0.1 * np.sin(3 * run.t), atol=1e-12)
    np.testing.assert_allclose(run.qd[:, 1], 2 * run.qd[:, 2], atol=1e-12)
    heights = lift - np.sin(paddle) - RADIUS + 0.3
    assert heights.min() > -0.05 and abs(heights[-100:]).max() < 2e-3


def test_accelerations_and_reactions_are_the_references():
    report = verify_families(parallelogram(), {"soft_dynamics", "soft_constraint_forces"})
    assert report.passed and "as no such state" not in str(report), report
