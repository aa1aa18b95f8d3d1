"""A floating base: the hopper falls freely, and stands when the ground pushes on its foot."""

from pathlib import Path

import numpy as np

import kinegen as kg

model = kg.Model.from_urdf(Path(__file__).parent / "robots/hopper.urdf", floating_base=True)
robot = kg.build(model)
q, still = robot.neutral(), np.zeros(robot.generalized_count)

falling = robot.forward_dynamics(q, still, still)
print("in the air the body accelerates at", falling[3:6].round(3), "m/s^2")

weight = 9.80665 * sum(link.mass for link in model.links)
efforts = robot.gravity(q, [kg.Force("foot", (0, 0, weight))])
print("standing, the wrench left on the base is", efforts[:6].round(9))
print("and the leg pushes with", efforts[robot.velocity_slice("leg")].round(2), "N")

assert np.allclose(falling[3:6], (0, 0, -9.80665)) and np.allclose(efforts[:6], 0)
assert np.allclose(efforts[robot.velocity_slice("leg")], 9 * 9.80665)  # It carries 9 kg.
