"""Swings a cart-pole up by iterative LQR. One batched call linearises the whole trajectory."""

import numpy as np

import kinegen as kg

model = kg.Model("cart_pole")
model.add_link("cart", mass=1.0)
model.add_link("pole", mass=0.3, com=(0, 0, -0.5), inertia=(0.02, 0.02, 0.001))
model.add_joint("rail", "prismatic", kg.GROUND, "cart", axis=(1, 0, 0))
model.add_joint("hinge", "revolute", "cart", "pole", axis=(0, 1, 0))
robot = kg.build(model)

STEPS, DT = 100, 0.025
GOAL = np.array([0, np.pi, 0, 0])
RUNNING, FINAL, EFFORT = np.diag([0.1, 0.01, 0.01, 0.01]), 1000 * np.eye(4), 0.01
MOTOR = np.array([1.0, 0.0])  # Only the cart is driven.


def roll_out(push, gains, around):
    """States and pushes under a feedback law, and their cost."""
    x, u = np.zeros((STEPS + 1, 4)), np.zeros(STEPS)
    for k in range(STEPS):
        u[k] = np.clip(push[k] + gains[k] @ (x[k] - around[k]), -50, 50)
        x[k + 1] = np.concatenate(robot.step(x[k, :2], x[k, 2:], u[k] * MOTOR, DT))
    error = x - GOAL
    return (
        x,
        u,
        np.sum(error[:-1] @ RUNNING * error[:-1]) + EFFORT * u @ u + error[-1] @ FINAL @ error[-1],
    )


def improve(x, u):
    """Riccati's recursion: a change of each push, and a feedback gain."""
    A, B = robot.step_derivatives(x[:-1, :2], x[:-1, 2:], u[:, None] * MOTOR, DT)
    change, gains = np.zeros(STEPS), np.zeros((STEPS, 4))
    curvature, slope = FINAL, FINAL @ (x[-1] - GOAL)
    for k in reversed(range(STEPS)):
        b = B[k] @ MOTOR
        stiffness, coupling = EFFORT + b @ curvature @ b, b @ curvature @ A[k]
        change[k], gains[k] = -(EFFORT * u[k] + b @ slope) / stiffness, -coupling / stiffness
        slope = RUNNING @ (x[k] - GOAL) + A[k].T @ slope + coupling * change[k]
        curvature = RUNNING + A[k].T @ curvature @ A[k] + np.outer(coupling, gains[k])
    return change, gains


x, u, cost = roll_out(np.sin(np.arange(STEPS) * DT * 4), np.zeros((STEPS, 4)), np.zeros((STEPS, 4)))
for _ in range(100):
    change, gains = improve(x, u)
    trials = (roll_out(u + 0.5**halvings * change, gains, x) for halvings in range(12))
    if (better := next((trial for trial in trials if trial[2] < cost - 1e-4), None)) is None:
        break
    x, u, cost = better

print(f"final angle {np.degrees(x[-1, 1]):.2f} degrees, largest push {np.abs(u).max():.1f} N")
assert np.abs(x[-1] - GOAL).max() < 0.02
