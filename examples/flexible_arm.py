"""A flexible arm with a rigid wrist: its sag, its frequencies, and how its tip rings after a move.

python examples/flexible_arm.py [FOLDER] also saves an animation there.
"""

import sys
from pathlib import Path

import numpy as np

import kinegen as kg

model = kg.Model("flexible_arm")
boom = kg.ModalLink.beam(
    "boom", length=1.2, mass_per_length=0.8, bending_stiffness=(60, 240), modes=5, damping=1e-3
)
model.add(boom)
model.add_joint("shoulder", "revolute", kg.GROUND, "boom", axis=(0, 0, 1), armature=0.05)
flange = model.add(kg.MarkerSuperElementRigid("boom", boom.nodes_at(x=1.2), name="flange"))
model.add_link("hand", mass=0.5, com=(0.05, 0, 0), inertia=(1e-3, 1e-3, 1e-3))
model.add_joint("wrist", "revolute", flange, "hand", axis=(0, 1, 0))
model.add(kg.MarkerBodyPosition("hand", xyz=(0.1, 0, 0), name="tip"))
# Each servo is a spring and a damper on its joint. The shoulder's set point is a parameter.
zero = model.add(kg.MarkerNodeCoordinate(kg.GROUND))
shoulder, wrist = (kg.MarkerNodeCoordinate(joint) for joint in ("shoulder", "wrist"))
goal = kg.Parameter("goal", 0.0)
model.add(kg.CoordinateSpringDamper(zero, shoulder, stiffness=2000, damping=100, offset=goal))
model.add(kg.CoordinateSpringDamper(zero, wrist, stiffness=50, damping=0.2))

if __name__ == "__main__":
    robot = kg.build(model)
    q = robot.static_equilibrium(robot.neutral())
    sag = -robot.marker("tip", q).position[2]
    print(f"the tip sags by {1e3 * sag:.1f} mm")
    # Beam theory, for the boom's weight and the hand's, and then the wrist's spring.
    L, EI, w, W = 1.2, 240, 0.8 * 9.80665, 0.5 * 9.80665
    drop = (w * L**4 / 8 + W * L**3 / 3 + 0.05 * W * L**2 / 2) / EI
    slope = (w * L**3 / 6 + W * L**2 / 2 + 0.05 * W * L) / EI + 0.05 * W / 50
    assert abs(sag / (drop + 0.1 * slope) - 1) < 0.01
    print(f"the lowest frequencies are {robot.eigenfrequencies(q, count=3).round(2)} Hz")

    robot.set_parameters({"goal": 0.2})
    run = robot.simulate(q, None, duration=2, sensors=[kg.SensorMarker("tip", "position")])
    settled = robot.marker("tip", robot.static_equilibrium(q)).position
    error = np.linalg.norm(run.sensors["tip.position"] - settled, axis=1)
    print(f"a second after a turn of 0.2 rad, it still swings {1e3 * error[1000:].max():.0f} mm")
    assert error[1500:].max() < error[1000:].max() < error[0]  # It dies away.
    if len(sys.argv) > 1:
        robot.animate(run, Path(sys.argv[1], "flexible_arm.gif"), view=(50, -70))
