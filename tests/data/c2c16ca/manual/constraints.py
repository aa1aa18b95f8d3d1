import kinegen as kg

model = kg.Model("four_bar")
for link in "crank", "coupler", "rocker":
    model.add_link(link, mass=1, com=(0, 0, 0.1), inertia=(0.01, 0.01, 0.01))
y = (0, 1, 0)
model.add_joint("motor", "continuous", kg.GROUND, "crank", axis=y)
model.add_joint("pin", "continuous", "crank", "coupler", xyz=(0, 0, 0.2), axis=y)
model.add_joint("pivot", "continuous", kg.GROUND, "rocker", xyz=(0.6, 0, 0), axis=y)
model.join("revolute", "coupler", "rocker", point=(0.6, 0, 0.45), axis=y, name="closure")

robot = kg.build(model)
q, qd = robot.assemble([0.5, 0, 0], [2, 0, 0], hold=["motor"])
run = robot.simulate(q, qd, duration=2)

import sympy as sp

driven = kg.Model("driven")
driven.add_link("crank", mass=1, com=(0.1, 0, 0), inertia=(0.01, 0.01, 0.01))
driven.add_joint("motor", "continuous", kg.GROUND, "crank", axis=y)
still, crank = kg.MarkerNodeCoordinate(kg.GROUND), kg.MarkerNodeCoordinate("motor")
angle = 0.3 * (1 - sp.cos(2 * sp.pi * sp.Symbol("time")))
driven.add(kg.ConnectorCoordinate(still, crank, offset=angle))

shaker = kg.build(driven)
state = shaker.assemble([0], time=0.3)
torque = -shaker.constraint_forces(*state, [0], time=0.3).multipliers

qdd = robot.forward_dynamics(q, qd, [1, 0, 0])
robot.actuator_efforts(q, qd, qdd, actuated=["pivot"])  # the same motion, driven from the rocker
robot.constraint_forces(q, qd, [1, 0, 0]).reactions[0, 3:]  # the force on the rocker's pin
