import numpy as np

import kinegen as kg

robot = kg.build(kg.Model.from_urdf("examples/robots/hopper.urdf", floating_base=True))
q, qd = robot.neutral(), np.zeros(robot.generalized_count)
terms = robot.whole_body_terms(q, qd, ["foot"])

foot, desired = terms.poses[0], kg.Pose(translation=(0.1, 0, 0))
in_foot = foot.inverse() @ desired
error = foot.error(desired)
error_by_q = foot.error_jacobian(desired) @ terms.jacobians[0]
