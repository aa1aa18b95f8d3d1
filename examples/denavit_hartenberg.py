"""A SCARA arm from a Denavit-Hartenberg table. `kinegen info` takes this file too."""

import math

import kinegen as kg

model = kg.Model.from_dh(
    [
        kg.DHRow(a=0.35, d=0.4, mass=4, com=(-0.175, 0, 0), inertia=(0.005, 0.045, 0.045)),
        kg.DHRow(a=0.3, alpha=math.pi, mass=2, com=(-0.15, 0, 0), inertia=(0.002, 0.016, 0.016)),
        kg.DHRow(type="prismatic", limits=(0, 0.2), mass=0.5, inertia=(0.002, 0.002, 0.0001)),
    ],
    name="scara",
)

if __name__ == "__main__":
    robot = kg.build(model)
    pose, report = robot.forward_kinematics([0.3, 0.9, 0.1], "link3"), kg.verify(robot, model)
    print(pose, report, sep="\n")
    x, y = (0.35 * wave(0.3) + 0.3 * wave(0.3 + 0.9) for wave in (math.cos, math.sin))
    assert math.dist(pose.translation, (x, y, 0.4 - 0.1)) < 1e-12 and report.passed
