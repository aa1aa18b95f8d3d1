"""A quadruped whose four feet are held by constraints: what it takes to stand, and a shove.

python examples/quadruped.py [FOLDER] also saves an animation there.
"""

import sys
from pathlib import Path

import numpy as np

import kinegen as kg

HIPS = {"FL": (0.2, 0.1, 0), "FR": (0.2, -0.1, 0), "RL": (-0.2, 0.1, 0), "RR": (-0.2, -0.1, 0)}
BONE, BEND = 0.21, 0.7
X, Y, DOWN = (1, 0, 0), (0, 1, 0), np.array([0, 0, -BONE])
HEIGHT = 2 * BONE * np.cos(BEND)

model = kg.Model("quadruped")
model.add_link("trunk", mass=7, inertia=(0.03, 0.1, 0.11))
model.add_joint("base", "floating", kg.GROUND, "trunk", reference=(0, 0, HEIGHT, 0, 0, 0, 1))
for leg, (x, y, z) in HIPS.items():
    hip = model.add_link(f"{leg}_hip", mass=0.6, inertia=(6e-4, 8e-4, 6e-4))
    thigh = model.add_link(f"{leg}_thigh", mass=1, com=DOWN / 4, inertia=(5e-3, 5e-3, 1e-3))
    calf = model.add_link(f"{leg}_calf", mass=0.2, com=DOWN / 2, inertia=(1e-3, 1e-3, 4e-5))
    model.add_joint(f"{leg}_roll", "revolute", "trunk", hip, xyz=(x, y, z), axis=X)
    model.add_joint(f"{leg}_pitch", "revolute", hip, thigh, axis=Y, reference=BEND)
    model.add_joint(f"{leg}_knee", "revolute", thigh, calf, xyz=DOWN, axis=Y, reference=-2 * BEND)
    model.join("spherical", kg.GROUND, calf, point=(x, y, 0), name=f"{leg}_foot")

if __name__ == "__main__":
    robot = kg.build(model)
    stance, rest = robot.neutral(), np.zeros(robot.generalized_count)
    holding = robot.actuator_efforts(stance, rest, rest, actuated=robot.joint_names[1:])
    lift = robot.constraint_forces(stance, rest, holding).reactions[:, 5]
    print(f"the feet carry {lift.round(1)} N, {lift.sum():.1f} N in all")
    assert np.isclose(lift.sum(), 9.80665 * robot.total_mass) and lift.min() > 0

    def controller(t: float, q: np.ndarray, qd: np.ndarray) -> np.ndarray:
        efforts = holding - 80 * robot.difference(stance, q) - 3 * qd
        efforts[:6] = 0  # No motor drives the base.
        return efforts

    _, shoved = robot.assemble(stance, [0, 0, 0, 0.5, 0.5, -0.5, *rest[6:]], hold=["base"])
    run = robot.simulate(stance, shoved, duration=1.5, dt=2e-3, forces=controller)
    away = 1000 * np.linalg.norm(run.q[:, :3] - stance[:3], axis=1)
    print(f"a shove moves the trunk {away.max():.1f} mm; it ends {away[-1]:.1f} mm from the start")
    assert away[-1] < away.max() / 10
    if len(sys.argv) > 1:
        robot.animate(run, Path(sys.argv[1], "quadruped.gif"), speed=0.5, show_markers=False)
