import numpy as np

import kinegen as kg

robot = kg.build("examples/robots/arm.urdf")
q0 = [0, -0.8, 1.5]
q = robot.inverse_kinematics(q0, "tool", (0.4, 0.1, 0.3))  # one goal, or kg.SolverError

points = np.linspace((0.3, 0, 0.3), (0.9, 0, 0.3), 5)
found = robot.solve_ik(q0, {"tool": points})
print(found.solved, found.residual)  # the last two are out of reach

upright = kg.Pose((0.4, 0.2, 0.4))
any_heading = {"tool": (1, 1, 0, 1, 1, 1)}
found = robot.solve_ik(q0, {"tool": upright}, weights=any_heading)

found = robot.solve_ik(
    q0, {"forearm": (0.3, 0, 0.3)}, posture=[0, 0, 1], hold=[robot.joint_names[0]]
)
