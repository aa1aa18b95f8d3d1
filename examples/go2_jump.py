"""Optimises a jump of Go2 from example-robot-data: it pushes off, flies, lands and stands."""

from importlib.metadata import distribution

import numpy as np
import sympy as sp

import kinegen as kg

GO2 = "cmeel.prefix/share/example-robot-data/robots/go2_description/urdf/go2.urdf"
FEET = ["FL_foot", "FR_foot", "RL_foot", "RR_foot"]
DT, TAKEOFF, TOUCHDOWN, STEPS, HEIGHT, FRICTION = 0.01, 20, 52, 80, 0.15, 0.7
STANCE = np.array([0, 0, 0.3, 0, 0, 0, 1, *[0, 0.8, -1.6] * 4])


def stage(robot, q, qd, forces, wrenches, active, places, weight):
    """A foot's force is to stay 2 N inside each face of a pyramid within the friction cone."""
    feet = sp.Matrix.vstack(*(robot.forward_kinematics(q, foot).translation for foot in FEET))
    faces = wrenches[:, 3:] * sp.Matrix([[1, 1, -1, -1], [1, -1, 1, -1], [-FRICTION] * 4])
    outside = sp.diag(*active) * faces.applyfunc(lambda face: sp.Max(face + 2, 0))
    away = robot.difference(STANCE, q)
    return 10 * away, 0.5 * qd, 0.3 * forces, weight * (feet - places), 10 * outside


def end(robot, q, qd):
    return 50 * robot.difference(STANCE, q), 10 * qd


model = kg.Model.from_urdf(distribution("example-robot-data").locate_file(GO2), floating_base=True)
for foot in FEET:
    model.add(kg.RigidContact(foot, "point"))
model.add(kg.Function(stage, places=12, weight=()))
model.add(kg.Function(end))
robot = kg.build(model)

# In flight the feet follow an arc, and they come down where they stood.
knots = np.arange(STEPS)
active = np.tile((knots < TAKEOFF) | (knots >= TOUCHDOWN), (4, 1)).T
lift = HEIGHT * np.sin(np.pi * np.clip((knots - TAKEOFF) / (TOUCHDOWN - TAKEOFF), 0, 1)) ** 2
footholds = np.array([robot.forward_kinematics(STANCE, foot).translation for foot in FEET])
places = (footholds + np.outer(lift, (0, 0, 1))[:, None]).reshape(STEPS, 12)
running = robot.function("stage").bind(places=places, weight=np.where(knots == TOUCHDOWN, 1e4, 300))

# The guess only carries the robot's weight while it stands.
carrying = robot.gravity(STANCE, [kg.Force(foot, (0, 0, 2.45 * robot.total_mass)) for foot in FEET])
problem = {"running": running, "final": robot.function("end"), "active": active}
limits = -robot.effort_limits, robot.effort_limits
plan = robot.optimize(STANCE, None, active[:, :1] * carrying, DT, bounds=limits, **problem)

feet = np.stack([robot.forward_kinematics(plan.q, foot).translation for foot in FEET], axis=1)
clearance = (feet - footholds)[..., 2].min(axis=1).max()
x, y, z = plan.wrenches[active][:, 3:].T
print(f"after {plan.iterations} iterations the feet clear {1000 * clearance:.0f} mm")
assert plan.converged and clearance > 0.9 * HEIGHT and np.abs(plan.qd[-1]).max() < 0.1
assert np.abs(feet[TOUCHDOWN:] - footholds).max() < 3e-3 and (np.hypot(x, y) < FRICTION * z).all()
