payload = kg.Force("tool", (0, 0, -19.6))  # applied to the robot, in world axes
efforts = robot.inverse_dynamics(q, qd, qdd, [payload])

pushes = np.random.default_rng(0).normal(size=(1000, 3))
qdd = robot.forward_dynamics(q, qd, efforts, [kg.Force("tool", pushes)])  # (1000, G)

loads, tool = robot.load_buffer(), robot.link_id("tool")
loads.set(tool, force=(0, 0, -10))  # a resisting wrench, like Load
loads.add(kg.Torque("forearm", (0, 1, 0)))  # or any load object
robot.gravity(q, loads, out=efforts)
loads.clear()
