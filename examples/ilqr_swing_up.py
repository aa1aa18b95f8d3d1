"""Swings a cart-pole up by trajectory optimisation, with a bound on the push."""

import numpy as np

import kinegen as kg

model = kg.Model("cart_pole")
model.add_link("cart", mass=1.0)
model.add_link("pole", mass=0.3, com=(0, 0, -0.5), inertia=(0.02, 0.02, 0.001))
model.add_joint("rail", "prismatic", kg.GROUND, "cart", axis=(1, 0, 0))
model.add_joint("hinge", "revolute", "cart", "pole", axis=(0, 1, 0))
STEPS, DT, UPRIGHT = 100, 0.025, np.array([0, np.pi])


def stage(robot, q, qd, forces):
    return 2 * q[0], 0.6 * qd, 0.6 * forces


def end(robot, q, qd):
    return 40 * (q - UPRIGHT), 20 * qd


model.add(kg.Function(stage))
model.add(kg.Function(end))
robot = kg.build(model)

most = np.array([8.0, 0.0])  # Only the cart is driven.
guess = np.zeros((STEPS, 2))
costs = {"running": robot.function("stage"), "final": robot.function("end")}
plan = robot.optimize([0, 0], [0, 0], guess, DT, bounds=(-most, most), **costs)

angle, push = np.degrees(plan.q[-1, 1]), np.abs(plan.forces).max()
print(f"{plan.iterations} iterations: final angle {angle:.2f} degrees, largest push {push:.1f} N")
assert plan.converged and np.abs([plan.q[-1] - UPRIGHT, plan.qd[-1]]).max() < 0.02
assert (np.abs(plan.forces) <= most).all()
