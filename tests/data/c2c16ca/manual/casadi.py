import casadi as ca

import kinegen as kg

model = kg.Model.from_urdf("examples/robots/arm.urdf", variable_inertia=["tool"])
robot = kg.for_casadi(model)
q, qd, qdd, push = (ca.SX.sym(name, 3) for name in ("q", "qd", "qdd", "push"))
mass = ca.SX.sym("mass")

loads = [kg.Force("tool", push)]
efforts = robot.inverse_dynamics(q, qd, qdd, loads, parameters={"tool.mass": mass})
hessian, gradient = ca.hessian(ca.sumsqr(efforts), ca.vertcat(q, mass))
position = robot.forward_kinematics(q, "tool")[:3, 3]

x, u = ca.SX.sym("x", 6), ca.SX.sym("u", 3)
ode = ca.Function("ode", [x, u], [robot.right_hand_side(u)(0, x)])
step = ca.Function("step", [x, u], [ca.vertcat(*robot.step(x[:3], x[3:], u, dt=0.01))])
states = step.mapaccum(100)(ca.DM.zeros(6), ca.DM.zeros(3, 100))
