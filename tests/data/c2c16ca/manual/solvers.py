import kinegen as kg

robot = kg.build("examples/spring_arm.py")
push = [kg.Force("tip", (0, 0, -5))]
q = robot.static_equilibrium(robot.neutral(), push)
hertz, shapes = robot.eigenfrequencies(q, push), robot.mode_shapes(q, push)
run = robot.simulate(q, None, duration=1, dt=0.01, method="implicit")
