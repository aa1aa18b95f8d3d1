J = robot.jacobian(q, "tool", tool=kg.Pose(translation=(0.1, 0, 0)))

q = np.zeros((100, 1, robot.position_count))
qd = np.ones((20, robot.generalized_count))
robot.velocity_product_forces(q, qd).shape  # (100, 20, G)

single = kg.build(model, float32=True)  # kg.generate takes it too, and the commands take --float32
print(kg.verify(single, model))  # the error of each function
