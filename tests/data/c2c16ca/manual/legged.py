import numpy as np

import kinegen as kg

model = kg.Model.from_urdf("examples/robots/hopper.urdf", floating_base=True)
model.add(kg.RigidContact("foot", "point"))
robot = kg.build(model, features=["derivatives"])

q, qd = robot.neutral(), np.zeros(robot.generalized_count)
efforts, qd[5] = np.zeros_like(qd), -1  # It falls at 1 m/s,
qd, impulses = robot.impact(q, qd, active=[True])  # lands,
qdd, wrenches = robot.contact_dynamics(q, qd, efforts, active=[True])  # and stands on its foot.

schedule = np.arange(48)[:, None] < 20  # Stance, then flight: one batch for the horizon.
by_q, by_qd, by_efforts, *of_wrenches = robot.contact_dynamics_derivatives(q, qd, efforts, schedule)
