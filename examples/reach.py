"""Solve inverse kinematics along a line, and find the torques that hold each pose, in batches."""

from pathlib import Path

import numpy as np

import kinegen as kg

robot = kg.build(Path(__file__).parent / "robots/arm.urdf")

line = np.linspace((0.3, -0.2, 0.3), (0.6, 0.2, 0.5), 5)
q = robot.inverse_kinematics([0.0, -0.8, 1.5], "tool", line)
torques = robot.gravity(q)

for point, angles, torque in zip(line, q, torques, strict=True):
    print(f"at {point.round(3)}: q = {angles.round(3)}, holding {torque.round(2)} N m")

assert np.allclose(robot.forward_kinematics(q, "tool").translation, line, atol=1e-5)
assert np.allclose(robot.forward_dynamics(q, np.zeros(3), torques), 0)
