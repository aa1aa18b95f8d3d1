"""Systems whose equations are known in closed form."""

import math

import numpy as np
import pytest

import kinegen as kg
from support.peers import assert_close

g = 9.80665


def test_two_link_arm(rng):
    m1, m2, l1, c1, c2, I1, I2 = 1.3, 0.7, 0.5, 0.2, 0.15, 0.04, 0.02
    model = kg.Model("two_link")
    model.add_link("upper", mass=m1, com=(c1, 0, 0), inertia=(0, I1, I1))
    model.add_link("lower", mass=m2, com=(c2, 0, 0), inertia=(0, I2, I2))
    model.add_joint("shoulder", "continuous", kg.GROUND, "upper", axis=(0, -1, 0))
    model.add_joint("elbow", "continuous", "upper", "lower", xyz=(l1, 0, 0), axis=(0, -1, 0))
    robot = kg.build(model)
    q, qd, qdd = rng.normal(size=(3, 2))

    k, h = m2 * l1 * c2 * math.cos(q[1]), m2 * l1 * c2 * math.sin(q[1])
    d = I2 + m2 * c2**2
    M = np.array([[I1 + m1 * c1**2 + m2 * l1**2 + d + 2 * k, d + k], [d + k, d]])
    C = h * np.array([[-qd[1], -qd.sum()], [qd[0], 0]])
    weight = g * m2 * c2 * math.cos(q.sum()) + g * np.array([m1 * c1 + m2 * l1, 0]) * math.cos(q[0])
    height = (m1 * c1 + m2 * l1) * math.sin(q[0]) + m2 * c2 * math.sin(q.sum())
    assert_close(robot.mass_matrix(q), M, 1e-14)
    assert_close(robot.coriolis_matrix(q, qd), C, 1e-14)
    assert_close(robot.gravity(q), weight, 1e-14)
    assert_close(robot.inverse_dynamics(q, qd, qdd), M @ qdd + C @ qd + weight, 1e-14)
    assert_close(robot.potential_energy(q), g * height, 1e-14)


def test_cart_and_pole_with_friction_and_armature():
    M, m, length, rotor, damping, coulomb = 2.0, 0.3, 0.6, 0.05, 0.4, 1.5
    model = kg.Model("cart", friction=True, armature={"hinge": rotor})
    model.add_link("cart", mass=M)
    model.add_link("pole", mass=m, com=(0, 0, length))
    model.add_joint("rail", "prismatic", kg.GROUND, "cart", damping=damping, friction=coulomb)
    model.add_joint("hinge", "continuous", "cart", "pole", axis=(0, 1, 0))
    robot = kg.build(model)
    for speed in 0.0, 0.004, -3.0:
        angle, rate, push = 0.7, -1.2, 2.5
        drag = damping * speed + coulomb * math.tanh(speed / 0.01)
        coupling, lean = m * length * math.cos(angle), m * length * math.sin(angle)
        expected = np.linalg.solve(
            [[M + m, coupling], [coupling, m * length**2 + rotor]],
            [push - drag + lean * rate**2, g * lean],
        )
        assert_close(robot.passive_forces([0.1, angle], [speed, rate]), [-drag, 0], 1e-14)
        assert_close(
            robot.forward_dynamics([0.1, angle], [speed, rate], [push, 0]), expected, 1e-13
        )


def test_a_free_body_obeys_newton_and_euler(rng):
    model = kg.Model("brick", floating_base=True)
    model.add_link("brick", mass=3, inertia=(0.2, 0.3, 0.4))
    robot = kg.build(model)
    q, (qd, wrench) = robot.random_configuration(rng), rng.normal(size=(2, 6))
    R = kg.Pose(rotation_xyzw=q[3:]).rotation
    I, w = R @ np.diag([0.2, 0.3, 0.4]) @ R.T, qd[:3]
    angular = np.linalg.solve(I, wrench[:3] - np.cross(w, I @ w))
    linear = wrench[3:] / 3 - (0, 0, g)
    assert_close(robot.forward_dynamics(q, qd, wrench), [*angular, *linear], 1e-13)
    assert_close(robot.centroidal_momentum_matrix(q) @ qd, [*I @ w, *3 * qd[3:]], 1e-13)


@pytest.mark.parametrize("largest", [1e-9, 4, 1e3, 9e4, 2e5, 1e9, 1e14, 1e100, 1e308])
def test_sines_are_accurate_at_any_angle(arm, rng, largest):
    angles = largest * rng.uniform(-1, 1, 500)
    angles[::2] = np.round(angles[::2] / (math.pi / 2)) * (math.pi / 2)
    q = np.outer(angles, [1, 0, 0])
    expected = [[math.cos(angle), math.sin(angle)] for angle in angles]
    assert_close(arm.forward_kinematics(q, "turret").rotation[:, :2, 0], expected, 1e-15)
    singly = [arm.forward_kinematics(row, "turret").rotation[:2, 0] for row in q]
    assert_close(singly, expected, 1e-15)
