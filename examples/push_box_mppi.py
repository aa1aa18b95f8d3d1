"""Model-predictive path integral control (MPPI) makes an arm push a box to a goal.

Each iteration rolls out noisy plans of the servos' targets, with contact between the arm, the box
and the table, and averages them by their costs.
"""

import time
from pathlib import Path

import numpy as np

import kinegen as kg

#: A tick of the controller lasts HOLD steps of DT seconds, and a plan HORIZON ticks.
DT, HOLD, HORIZON, TICKS = 0.005, 10, 8, 60
#: The rollouts of an iteration, and the standard deviation of a target's change in a tick, in rad.
ROLLOUTS, NOISE = 64, 0.015
#: The box's half width, and its first and last place on the table, in m.
HALF, START, GOAL = 0.04, np.array([0.45, 0.1]), np.array([0.4, 0.3])

model = kg.Model.from_urdf(Path(__file__).parent / "robots/arm.urdf")
for joint in "waist", "shoulder", "elbow":
    model.add(kg.Servo(joint, kp=400, kv=30))
model.add(kg.Shape("forearm", "capsule", (0.015, 0.15), xyz=(0.15, 0, 0), rpy=(0, np.pi / 2, 0)))
model.add(kg.Shape("tool", "sphere", 0.025, friction=0.5))
model.add_link("box", mass=0.3, inertia=np.full(3, 0.3 * 2 / 3 * HALF**2))
model.add_joint("loose", "floating", kg.GROUND, "box")
model.add(kg.Shape("box", "box", (HALF, HALF, HALF), friction=0.5))
model.add(kg.Shape(kg.GROUND, "box", (0.3, 0.5, 0.02), xyz=(0.5, 0, -0.02), friction=0.5))
model.add(kg.StepOptions(timestep=DT, method="implicitfast"))
robot = kg.build(model)
sensors = [kg.SensorMarker(link, "Position", name=link) for link in ("tool", "box")]


def costs(run: kg.Run) -> np.ndarray:
    """The box's distance from the goal, and the tool's from the place behind the box."""
    tool, box = run.sensors["tool"], run.sensors["box"]
    way = np.append(GOAL, HALF) - box
    distance = np.linalg.norm(way, axis=-1)
    behind = box - (HALF + 0.025) * way / np.maximum(distance, 0.02)[..., None]
    return (distance + 0.5 * np.linalg.norm(tool - behind, axis=-1)).sum(axis=-1)


rng, bent = np.random.default_rng(0), np.array([0, -0.15, 1.45])
q, qd = np.array([*bent, *START, HALF, 0, 0, 0, 1]), np.zeros(robot.generalized_count)
plan, seconds = np.tile(bent, (HORIZON, 1)), []
for _ in range(TICKS):
    began = time.perf_counter()
    plans = plan + np.cumsum(NOISE * rng.standard_normal((ROLLOUTS, HORIZON, 3)), axis=1)
    plans[0] = plan
    options = {"hold": HOLD, "record_every": HOLD, "sensors": sensors}
    cost = costs(robot.simulate(q, qd, HORIZON * HOLD * DT, controls=plans, **options))
    weights = np.exp((cost.min() - cost) / (0.1 * (np.median(cost) - cost.min())))
    plan = np.tensordot(weights / weights.sum(), plans, 1)
    seconds.append(time.perf_counter() - began)

    run = robot.simulate(q, qd, HOLD * DT, controls=plan[0])
    q, qd, plan = run.q[-1], run.qd[-1], np.vstack([plan[1:], plan[-1]])

miss = np.linalg.norm(robot.marker("box", q).position[:2] - GOAL)
print(
    f"the box is pushed {np.linalg.norm(GOAL - START):.2f} m, to {1e3 * miss:.0f} mm from its goal"
)
print(
    f"an iteration of {ROLLOUTS} rollouts of {HORIZON * HOLD} steps takes "
    f"{1e3 * np.median(seconds):.1f} ms, and a tick is {1e3 * HOLD * DT:g} ms"
)
assert miss < 0.03
