import numpy as np

import kinegen as kg

model = kg.Model.from_urdf("examples/robots/arm.urdf")

import sys

kg.generate(model, "build/tutorial", name="tutorial_arm")
sys.path.insert(0, "build/tutorial")

import tutorial_arm

robot = tutorial_arm.load()
report = kg.verify(robot, model)
print(report)
assert report.passed

print(robot.joint_names)  # ['waist', 'shoulder', 'elbow']
q = np.array([0.0, -0.8, 1.5])
print(robot.forward_kinematics(q, "tool").translation)

many = np.random.default_rng(0).uniform(-1, 1, (10_000, 3))
assert robot.jacobian(many, "tool").shape == (10_000, 6, 3)  # angular rows first

weight = np.array([0, 0, -2 * 9.81])
payload = [kg.Force("tool", weight)]
rest = np.zeros(3)

empty = robot.inverse_dynamics(q, rest, rest)
loaded = robot.inverse_dynamics(q, rest, rest, payload)
assert np.allclose(loaded - empty, -robot.jacobian(q, "tool")[3:].T @ weight)

point = (0.3, 0.3, 0.5)
goal = robot.inverse_kinematics(q, "tool", point)


def controller(t, q, qd):
    return robot.inverse_dynamics(q, qd, 100 * (goal - q) - 20 * qd, payload)

sensors = [kg.SensorMarker("tool", "Position", name="tool")]
run = robot.simulate(q, rest, duration=2, forces=controller, loads=payload, sensors=sensors)
assert np.allclose(run.sensors["tool"][-1], point, atol=1e-5)
run.save("build/tutorial/run.npz")

masses = np.array([1.9, 2.0, 2.1])
actual = [kg.Force("tool", masses[:, None] * (0, 0, -9.81))]
runs = robot.simulate(q, rest, duration=2, forces=controller, loads=actual, sensors=sensors)
light, right, heavy = runs.sensors["tool"][:, -1, 2]
assert light > right > heavy  # The tool ends too high or too low.
