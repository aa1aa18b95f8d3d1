"""Swings a cart-pole up by multiple shooting. IPOPT gets exact Hessians, through CasADi."""

import casadi as ca
import numpy as np

import kinegen as kg

model = kg.Model("cart_pole")
model.add_link("cart", mass=1.0)
model.add_link("pole", mass=0.3, com=(0, 0, -0.5), inertia=(0.02, 0.02, 0.001))
model.add_joint("rail", "prismatic", kg.GROUND, "cart", axis=(1, 0, 0))
model.add_joint("hinge", "revolute", "cart", "pole", axis=(0, 1, 0))
robot = kg.for_casadi(model)

STEPS, DT, MOST_PUSH, RAIL = 50, 0.04, 15.0, 1.0
START, GOAL = np.zeros(4), np.array([0, np.pi, 0, 0])

x, u = ca.SX.sym("x", 4), ca.SX.sym("u")  # Only the cart is driven.
step = ca.Function("step", [x, u], [ca.vertcat(*robot.step(x[:2], x[2:], [u, 0], DT))])

problem = ca.Opti()
states, pushes = problem.variable(4, STEPS + 1), problem.variable(1, STEPS)
problem.minimize(DT * ca.sumsqr(pushes))
problem.subject_to(states[:, 1:] == step.map(STEPS)(states[:, :-1], pushes))
problem.subject_to([states[:, 0] == START, states[:, -1] == GOAL])
problem.subject_to(problem.bounded(-MOST_PUSH, pushes, MOST_PUSH))
problem.subject_to(problem.bounded(-RAIL, states[0, :], RAIL))
problem.set_initial(states, np.linspace(START, GOAL, STEPS + 1).T)
quiet = {"print_level": 0, "sb": "yes"}
problem.solver("ipopt", {"print_time": False}, {"hessian_approximation": "exact", **quiet})
solution = problem.solve()
plan, iterations = solution.value(pushes), solution.stats()["iter_count"]

# Play the pushes on the compiled robot.
run = kg.build(model).simulate(START[:2], None, STEPS * DT, DT, forces=np.outer(plan, [1, 0]))
print(f"{iterations} iterations, largest push {np.abs(plan).max():.1f} N")
print(f"final angle {np.degrees(run.q[-1, 1]):.2f} degrees")
assert np.abs(np.append(run.q[-1], run.qd[-1]) - GOAL).max() < 1e-4
assert np.abs(plan).max() <= MOST_PUSH + 1e-6 and np.abs(run.q[:, 0]).max() <= RAIL + 1e-4
