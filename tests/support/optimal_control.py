"""Two problems for `optimize`, and the same for Crocoddyl. The benchmarks use this too."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import sympy as sp

import kinegen as kg
from kinegen_runtime.package.settings import STANDARD_GRAVITY
from support.legged import GO2_FEET, go2_on_points
from support.peers import GO2, PANDA

#: Its wheel needs Pinocchio 4.0, and the tests 4.1. The Makefile makes this environment.
CROCODDYL = Path(sys.prefix, "crocoddyl/bin/python")


def panda_reach():
    """A function that solves it, and its description for Crocoddyl."""
    locked, tip, dt = ["panda_finger_joint1", "panda_finger_joint2"], "panda_hand", 0.01
    running = {"pose": 1, "posture": 0.1, "speed": 0.3, "effort": 0.01}
    final = {"pose": 30, "posture": 0.1, "speed": 1}
    q0 = np.array([0, -0.785, 0, -2.356, 0, 1.571, 0.785])

    def errors(robot, q, qd, goal, w):
        miss = robot.forward_kinematics(q, tip).error(goal)
        return w["pose"] * miss, w["posture"] * (q - q0), w["speed"] * qd

    def stage(robot, q, qd, forces, goal):
        return *errors(robot, q, qd, goal, running), running["effort"] * forces

    def end(robot, q, qd, goal):
        return errors(robot, q, qd, goal, final)

    model = kg.Model.from_urdf(PANDA, friction=False, lock=dict.fromkeys(locked[:1], 0))
    model.add(kg.Function(stage, goal=(4, 4)))
    model.add(kg.Function(end, goal=(4, 4)))
    robot = kg.build(model)
    goal = robot.forward_kinematics([0.9, 0.2, 0.3, -1.7, -0.4, 2.2, 0.3], tip).matrix
    guess = np.tile(robot.gravity(q0), (100, 1))
    costs = {"running": robot.function("stage").bind(goal=goal)}
    costs["final"] = robot.function("end").bind(goal=goal)
    described = {"kind": "reach", "urdf": PANDA, "locked": locked, "tip": tip, "goal": goal}
    described |= {"q0": q0, "guess": guess, "dt": dt, "running": running, "final": final}
    return partial(robot.optimize, q0, None, guess, dt, **costs), described


def go2_jump():
    """It flies for 0.32 s with its feet on an arc, and lands 0.1 m ahead. The floor is slippery."""
    dt, takeoff, touchdown, steps, friction, least_force = 0.01, 20, 52, 80, 0.3, 2
    running = {"trunk": 5, "posture": 10, "speed": 0.5, "effort": 0.3, "cone": 3}
    final = {"trunk": 50, "posture": 50, "speed": 3}
    model = go2_on_points()
    plain = kg.build(model)
    q0 = plain.neutral()
    q0[7:] = np.tile([0, 0.8, -1.6], 4)
    q0[2] = -plain.forward_kinematics(q0, GO2_FEET[0]).translation[2]

    def errors(robot, q, qd, w):
        away = robot.difference(q0, q)
        return w["trunk"] * away[:6, 0], w["posture"] * away[6:, 0], w["speed"] * qd

    def stage(robot, q, qd, forces, wrenches, active, places, foot_weight):
        feet = [robot.forward_kinematics(q, foot).translation for foot in GO2_FEET]
        outside = []
        for n in range(4):
            x, y, z = wrenches[n, 3:]
            faces = [side - friction * z for side in (x, -x, y, -y)] + [least_force - z]
            outside += [running["cone"] * active[n] * sp.Max(face, 0) for face in faces]
        misses = foot_weight * (sp.Matrix.vstack(*feet) - places)
        return *errors(robot, q, qd, running), running["effort"] * forces, misses, outside

    def end(robot, q, qd):
        return errors(robot, q, qd, final)

    model.add(kg.Function(stage, places=12, foot_weight=()))
    model.add(kg.Function(end))
    robot, knots = kg.build(model), np.arange(steps)
    active = np.tile((knots < takeoff) | (knots >= touchdown), (4, 1)).T
    flown = np.clip((knots - takeoff) / (touchdown - takeoff), 0, 1)
    footholds = [plain.forward_kinematics(q0, foot).translation for foot in GO2_FEET]
    arcs = footholds + np.outer(np.sin(np.pi * flown) ** 2, (0, 0, 0.15))[:, None]
    arcs += np.outer(flown, (0.1, 0, 0))[:, None]
    places, foot_weights = arcs.reshape(steps, 12), np.where(knots == touchdown, 3000.0, 300.0)
    weight = (0, 0, -plain.total_mass * STANDARD_GRAVITY[2] / 4)
    guess = active[:, :1] * plain.gravity(q0, [kg.Force(foot, weight) for foot in GO2_FEET])
    costs = {"running": robot.function("stage").bind(places=places, foot_weight=foot_weights)}
    costs["final"] = robot.function("end")
    described = {"kind": "jump", "urdf": GO2, "joints": robot.joint_names, "feet": GO2_FEET}
    described |= {"q0": q0, "guess": guess, "dt": dt, "running": running, "final": final}
    described |= {"active": active, "places": places, "foot_weights": foot_weights}
    described |= {"friction": friction, "least_force": least_force}
    return partial(robot.optimize, q0, None, guess, dt, active=active, **costs), described


@contextmanager
def crocoddyl(described):
    """A function that solves the problem, given the predicted decrease at which to stop."""
    environment = {key: x for key, x in os.environ.items() if key != "PYTHONPATH"}
    with subprocess.Popen(
        [CROCODDYL, "-I", Path(__file__).with_name("crocoddyl_peer.py")],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=environment | {"OMP_NUM_THREADS": "1"},
    ) as peer:

        def plain(value):
            return str(value) if isinstance(value, Path) else value.tolist()

        def solve(threshold):
            print(threshold, file=peer.stdin, flush=True)
            return json.loads(peer.stdout.readline())

        print(json.dumps(described | {"gravity": STANDARD_GRAVITY}, default=plain), file=peer.stdin)
        yield solve
