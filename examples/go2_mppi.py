"""Model-predictive path integral control (MPPI) makes Go2 trot.

Each iteration rolls out noisy plans of the servos' targets, with contact, and averages them by
their costs. No gait is given but the rhythm in which the cost wants the feet lifted.
The robot's file comes from the package example-robot-data.
"""

import time
from importlib.metadata import distribution

import numpy as np

import kinegen as kg

GO2 = "cmeel.prefix/share/example-robot-data/robots/go2_description/urdf/go2.urdf"
FEET = ["FL_foot", "FR_foot", "RL_foot", "RR_foot"]
#: A tick of the controller lasts HOLD steps of DT seconds, and a plan HORIZON ticks.
DT, HOLD, HORIZON, TICKS = 0.01, 2, 16, 125
TICK = DT * HOLD
#: The rollouts of an iteration, the knots of their noise, and its size at hip, thigh and knee.
ROLLOUTS, KNOTS, NOISE = 128, 5, np.tile([0.04, 0.12, 0.16], 4)
#: The speed in m/s, the trunk's height and the feet's lift in m, and the strides a second.
SPEED, HEIGHT, LIFT, CADENCE = 0.5, 0.29, 0.07, 2.0

path = distribution("example-robot-data").locate_file(GO2)
model = kg.Model.from_urdf(path, floating_base=True)
model.add(kg.Shape(kg.GROUND, "plane"))
for foot in FEET:
    model.add(kg.Shape(foot, "sphere", 0.022))
model.add(kg.StepOptions(timestep=DT, method="implicitfast"))
for joint in model.joints:
    if joint.type == "revolute":
        model.add(kg.JointLimit(joint.name))
        model.add(kg.Servo(joint.name, kp=50, kv=1.5))
robot = kg.build(model)

stance = np.tile([0.0, 0.8, -1.6], 4)
ahead = TICK * np.arange(1, HORIZON + 1)
#: Takes knots to ticks, by straight lines.
spline = np.array([np.interp(ahead, np.linspace(0, ahead[-1], KNOTS), k) for k in np.eye(KNOTS)]).T


def costs(run: kg.Run, now: float) -> np.ndarray:
    q, qd = run.q[:, 1:], run.qd[:, 1:]
    phase = 2 * np.pi * CADENCE * (now + ahead[:, None]) + np.pi * np.array([0, 1, 1, 0])
    feet = np.stack([run.sensors[f"{foot}.Position"][:, 1:, 2] for foot in FEET], axis=-1)
    terms = (
        (3, qd[..., 3:6] - (SPEED, 0, 0)),
        (300, q[..., 2:3] - HEIGHT),
        (200, q[..., 3:6]),  # The vector part of the trunk's quaternion.
        (500, feet - 0.02 - LIFT * np.maximum(np.sin(phase), 0)),
        (0.5, q[..., 7:] - stance),
    )
    return sum(weight * (error**2).sum(axis=(1, 2)) for weight, error in terms)


rng, sensors = np.random.default_rng(0), [kg.SensorMarker(foot, "Position") for foot in FEET]
q, qd = np.array([0, 0, 0.31, 0, 0, 0, 1, *stance]), np.zeros(robot.generalized_count)
plan, seconds, states = np.tile(stance, (HORIZON, 1)), [], []
for tick in range(TICKS):
    began = time.perf_counter()
    plans = plan + spline @ (NOISE * rng.standard_normal((ROLLOUTS, KNOTS, len(stance))))
    plans[0] = plan
    options = {"hold": HOLD, "record_every": HOLD, "on_divergence": "mark"}
    run = robot.simulate(q, qd, ahead[-1], controls=plans, sensors=sensors, **options)
    cost = np.where(run.diverged, np.inf, costs(run, tick * TICK))
    weights = np.exp((cost.min() - cost) / (0.1 * (np.median(cost) - cost.min())))
    plan = np.tensordot(weights / weights.sum(), plans, 1)
    seconds.append(time.perf_counter() - began)

    for _ in range(HOLD):
        q, qd = robot.step(q, qd, None, DT, controls=plan[0])
    plan = np.vstack([plan[1:], plan[-1]])
    states.append(q)

lifts = [np.ptp(robot.marker(foot, states[TICKS // 2 :]).position[:, 2]) for foot in FEET]
print(
    f"Go2 walks {q[0]:.2f} m in {TICKS * TICK:g} s, and lifts its feet {min(lifts):.2f} m or more"
)
print(
    f"an iteration of {ROLLOUTS} rollouts of {HORIZON * HOLD} steps takes "
    f"{1e3 * np.median(seconds):.1f} ms, and a tick is {1e3 * TICK:g} ms"
)
assert q[0] > 0.5 * SPEED * TICKS * TICK and q[2] > 0.8 * HEIGHT and min(lifts) > 0.3 * LIFT
