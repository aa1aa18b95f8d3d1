import kinegen as kg

model = kg.Model.from_urdf("examples/robots/arm.urdf")
tip = model.add(kg.MarkerBodyRigid("tool", xyz=(0.05, 0, 0), name="tip"))
anchor = model.add(kg.MarkerBodyPosition(kg.GROUND, xyz=(0.7, 0, 0.75), name="anchor"))
model.add(kg.SpringDamper(anchor, tip, stiffness=60, damping=6, reference_length=0.35))

robot = kg.build(model)
state = robot.marker("tip", robot.neutral())  # state.position, state.position_jacobian, ...

import sympy as sp

length, rate = sp.symbols("length rate")
rope = sp.Piecewise((2e3 * (length - 0.6) + 5 * rate, length > 0.6), (0, True))
model.add(kg.ForceLaw(anchor, tip, rope, energy=1e3 * sp.Max(length - 0.6, 0) ** 2))

time = sp.Symbol("time")
stroke = kg.Parameter("stroke", 0.05) * sp.sin(2 * sp.pi * time)
model.add(kg.SpringDamper(anchor, tip, stiffness=60, reference_length=0.35 + stroke))

robot = kg.build(model)
robot.gravity(robot.neutral(), time=0.3)
run = robot.simulate(robot.neutral(), None, duration=1, time=0.3)  # run.t ends at 1.3

a = sp.Symbol("a")
model.add(kg.FirstOrderNode("muscle", reference=[0]))
active = model.add(kg.MarkerNodeODE1Coordinate("muscle", name="active"))
model.add(kg.StateEquation(active, -a / 0.05, inputs={"a": active}))
model.add(kg.ForceLaw(anchor, tip, 40 * a, inputs={"a": active}))

robot = kg.build(model)
run = robot.simulate(robot.neutral(), None, 0.5, loads=[kg.CoordinateForce(active, 1 / 0.05)])
