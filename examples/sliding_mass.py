"""A zip line: a mass slides down a taut cable, which sags and swings under it.

python examples/sliding_mass.py [FOLDER] also saves an animation there.
"""

import sys
from pathlib import Path

import numpy as np

import kinegen as kg

start, end = np.array([0, 0, 4]), np.array([20, 0, 2])
model = kg.Model("zip_line")
line = model.add(
    kg.Cable3D(
        "line",
        start=start,
        end=end,
        elements=20,
        mass_per_length=0.3,
        bending_stiffness=5,
        axial_stiffness=1e6,
        reference_strain=-0.004,  # It is too short for its span, which pulls it to 4 kN.
        clamp_start=True,
        clamp_end=True,
    )
)
model.add(kg.PointMass("rider", 40, xyz=start + 0.1 * (end - start)))
model.add(kg.JointSliding("rider", kg.MarkerBodyBeamShape(line)))

if __name__ == "__main__":
    robot = kg.build(model)
    rider = robot.position_slice("rider")
    run = robot.simulate(robot.neutral(), None, duration=3, dt=2e-3)
    x, _, z = run.q[:, rider].T
    sag = np.interp(x, (start[0], end[0]), (start[2], end[2])) - z
    speed = np.linalg.norm(run.qd[-1, robot.velocity_slice("rider")])
    print(f"after 3 s the rider is at x = {x[-1]:.1f} m, going {speed:.1f} m/s")
    print(f"the line sags by up to {sag.max():.2f} m under it")
    energy = robot.kinetic_energy(run.q, run.qd) + robot.potential_energy(run.q)
    print(f"energy varies by {np.ptp(energy):.2f} J of {40 * speed**2 / 2:.0f} J")
    assert np.ptp(energy) < 0.01 * 40 * speed**2 / 2 and x[-1] > 5 and sag.max() > 0.1
    if len(sys.argv) > 1:
        robot.animate(run, Path(sys.argv[1], "sliding_mass.gif"), view=(5, -90))
