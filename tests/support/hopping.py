"""A small problem for `optimize` with all that it can take: a floating base, a schedule of
contacts, and controls that have limits and an activation.
"""

import numpy as np

import kinegen as kg
from support.rigs import X, Y, Z

STEPS, DT = 12, 0.02
START = np.array([0, 0, 0.5, 0, 0, 0, 1, 0.1, 0])
ACTIVE = (np.arange(STEPS) % 8 < 5)[:, None]
HEIGHTS = np.linspace(0.5, 0.6, STEPS)
PUSH = (1.0, 0.5, 0.0)


def stage(robot, q, qd, controls, wrenches, height):
    return 30 * (q[2] - height), 0.3 * qd, 0.02 * controls, 0.01 * wrenches


def end(robot, q, qd, goal):
    return 3 * robot.difference(goal, q), 0.3 * qd


def hopper(dynamics="filter"):
    model = kg.Model("hopper", floating_base=True)
    model.add_link("trunk", mass=3, inertia=(0.05, 0.06, 0.04))
    model.add_link("thigh", mass=0.4, com=-0.1 * Z, inertia=(0.01, 0.01, 0.002))
    model.add_link("shin", mass=0.2, com=0.01 * X, inertia=(0.002, 0.002, 0.001))
    model.add_joint("hip", "revolute", "trunk", "thigh", axis=Y, damping=0.05)
    model.add_joint("leg", "prismatic", "thigh", "shin", xyz=-0.5 * Z, axis=-Z)
    model.add(kg.RigidContact("shin", "point", position_gain=10))
    lag = {"dynamics": dynamics, "time_constant": 0.04} if dynamics else {}
    model.add(kg.Actuator("hip"))
    model.add(kg.Actuator("leg", control_range=(-20, 60), **lag))
    model.add(kg.Function(stage, height=()))
    model.add(kg.Function(end, goal=len(START)))
    return model


def problem(robot):
    """The keywords of `optimize`."""
    return {
        "running": robot.function("stage").bind(height=HEIGHTS),
        "final": robot.function("end").bind(goal=START),
        "active": ACTIVE,
        "bounds": ([-0.2, -np.inf], np.inf),
        "loads": [kg.Force("trunk", PUSH)],
    }
