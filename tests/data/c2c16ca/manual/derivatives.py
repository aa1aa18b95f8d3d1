import kinegen as kg

robot = kg.build("examples/robots/arm.urdf", features=["derivatives"])
q, qd, efforts = [0.3, -0.5, 0.8], [0.1, 0, 0], [0, -5, 1]
push = [kg.Force("tool", (0, 0, -30))]

by_q, by_qd, by_efforts = robot.forward_dynamics_derivatives(q, qd, efforts, push)
A, B = robot.step_derivatives(q, qd, efforts, 0.01, push)

error = robot.difference([0, 0, 1], q)
gradient = error @ robot.difference_derivatives([0, 0, 1], q)[1]  # Of ½‖error‖² by q.
