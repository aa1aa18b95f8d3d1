"""A crank-rocker: close a loop, find the motor torque for a steady turn, and let it swing.

python examples/four_bar.py [FOLDER] also saves an animation there.
"""

import sys
from pathlib import Path

import numpy as np

import kinegen as kg

Y = (0, 1, 0)


def add_bar(model: kg.Model, name: str, end: tuple[float, float, float]) -> None:
    """A thin bar of 2 kg/m from the link's origin to `end`."""
    d = np.array(end)
    mass = 2 * np.linalg.norm(d)
    inertia = mass / 12 * (d @ d * np.eye(3) - np.outer(d, d))
    model.add_link(name, mass=mass, com=d / 2, inertia=inertia)


model = kg.Model("four_bar")
add_bar(model, "crank", (0, 0, 0.2))
add_bar(model, "coupler", (0.6, 0, 0.25))
add_bar(model, "rocker", (0, 0, 0.45))
model.add_joint("motor", "continuous", kg.GROUND, "crank", axis=Y)
model.add_joint("pin", "continuous", "crank", "coupler", xyz=(0, 0, 0.2), axis=Y)
model.add_joint("pivot", "continuous", kg.GROUND, "rocker", xyz=(0.6, 0, 0), axis=Y)
# Three of this joint's five equations are redundant in a plane, which is fine.
model.join("revolute", "coupler", "rocker", point=(0.6, 0, 0.45), axis=Y, name="closure")

if __name__ == "__main__":
    robot = kg.build(model)

    # Turn the crank at 2 rad/s. The other joints follow from the constraint.
    q, torques = robot.neutral(), []
    for angle in np.linspace(0, 2 * np.pi, 73):
        q, qd = robot.assemble([angle, *q[1:]], [2, 0, 0], hold=["motor"])
        loop = robot.constraints(q, qd)
        qdd = [0, *np.linalg.lstsq(loop.jacobian[:, 1:], -loop.bias)[0]]
        torques.append(robot.actuator_efforts(q, qd, qdd, actuated=["motor"])[0])
    print(f"a steady turn takes from {min(torques):.2f} to {max(torques):.2f} N m")
    assert abs(np.mean(torques[1:])) < 1e-6 < max(torques)  # A whole turn takes no work.

    run = robot.simulate(*robot.assemble([0.5, 0, 0], hold=["motor"]), duration=2, dt=1e-3)
    energy = robot.kinetic_energy(run.q, run.qd) + robot.potential_energy(run.q)
    gap = np.abs(robot.constraints(run.q).residual).max()
    print(f"swinging freely, energy varies by {np.ptp(energy):.0e} J, the loop opens {gap:.0e} m")
    assert np.ptp(energy) < 1e-6 and gap < 1e-9 and np.ptp(run.q[:, 0]) > 1
    if len(sys.argv) > 1:
        robot.animate(run, Path(sys.argv[1], "four_bar.gif"), view=(10, -80))
