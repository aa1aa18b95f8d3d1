import kinegen as kg

robot = kg.build("examples/robots/arm.urdf")  # compiles once, then loads from a cache
q, qd, qdd = [0.3, -0.5, 0.8], [0, 0, 0], [0, 0, 0]
payload = kg.Force("tool", (0, 0, -19.6))

pose = robot.forward_kinematics(q, "tool")
efforts = robot.inverse_dynamics(q, qd, qdd, [payload])
run = robot.simulate(q, qd, duration=1, forces=efforts, loads=[payload])
