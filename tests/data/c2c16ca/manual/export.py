import kinegen as kg

robot = kg.build("examples/robots/arm.urdf")
load = kg.Load(robot.link_id("tool"), torque=(0, 0, 0), force=(0, 0, -10))
efforts = robot.gravity([0.3, -0.5, 0.8], [load])
print(*efforts.round(6))
