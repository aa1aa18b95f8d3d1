import numpy as np

import kinegen as kg

model = kg.Model.from_urdf("examples/robots/arm.urdf", variable_inertia=["tool"])
robot = kg.build(model)
robot.set_payload("tool", mass=2, com=(0.05, 0, 0))
robot.gravity([0.3, -0.5, 0.8])

robot.set_parameters({"tool.mass": np.linspace(0.1, 3, 100)})
robot.gravity([0.3, -0.5, 0.8]).shape  # (100, 3)
