import numpy as np

import kinegen as kg

robot = kg.build("examples/robots/arm.urdf", features=["identification"])

rng = np.random.default_rng(0)
q, qd, qdd = rng.normal(size=(3, 500, 3))  # in place of a log
efforts = robot.inverse_dynamics(q, qd, qdd) + 0.2 * qd + rng.normal(0, 0.05, q.shape)

fit = robot.identify(q, qd, qdd, efforts, friction=True)
print(fit)  # each base parameter's estimate, standard error and value in the model
