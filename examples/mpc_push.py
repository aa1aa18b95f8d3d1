"""Model-predictive control of a cart-pole, which stays upright through an unforeseen push.

Every 20 ms the last plan is improved by one iteration. In between, its gains act every 2 ms.
"""

import time

import numpy as np

import kinegen as kg

model = kg.Model("cart_pole")
model.add_link("cart", mass=1.0)
model.add_link("pole", mass=0.3, com=(0, 0, 0.5), inertia=(0.02, 0.02, 0.001))
model.add_joint("rail", "prismatic", kg.GROUND, "cart", axis=(1, 0, 0))
model.add_joint("hinge", "revolute", "cart", "pole", axis=(0, 1, 0))


def stage(robot, q, qd, forces):
    return 10 * q, 2 * qd, 0.3 * forces


model.add(kg.Function(stage))
robot = kg.build(model)

STEPS, DT, SUBSTEPS, MOST = 75, 0.02, 10, np.array([10.0, 0.0])  # Only the cart is driven.
problem = {"running": robot.function("stage"), "bounds": (-MOST, MOST)}
q, qd, tilts, seconds = np.zeros(2), np.zeros(2), [], []
plan = robot.optimize(q, qd, np.zeros((STEPS, 2)), DT, **problem)
for tick in range(250):
    start = time.perf_counter()
    plan = robot.optimize(q, qd, plan, DT, shift=1, max_iterations=1, **problem)
    seconds.append(time.perf_counter() - start)
    push = [kg.Force("pole", (4, 0, 0), point=(0, 0, 0.5))] if 25 <= tick < 30 else []
    for _ in range(SUBSTEPS):
        away = np.append(q - plan.q[0], qd - plan.qd[0])
        forces = np.clip(plan.forces[0] + plan.gains[0] @ away, -MOST, MOST)
        q, qd = robot.step(q, qd, forces, DT / SUBSTEPS, push)
    tilts.append(np.degrees(abs(q[1])))

print(f"a plan takes {1e6 * np.median(seconds):.0f} µs")
print(f"the push tilts the pole by {max(tilts):.1f} degrees, and {tilts[-1]:.2f} remain")
assert max(tilts) > 5 and np.abs([q, qd]).max() < 0.02
