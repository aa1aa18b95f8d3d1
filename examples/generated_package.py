"""Use a generated package, which needs neither SymPy nor a compiler.

kinegen generate examples/robots/arm.urdf -o build/demo
PYTHONPATH=build/demo python examples/generated_package.py
"""

import arm

from kinegen_runtime import Force

robot = arm.load()
q = [0.0, -0.5, 1.0]
payload = Force("tool", (0, 0, -2 * 9.80665))  # The weight of 2 kg.

print("tool at", robot.forward_kinematics(q, "tool").translation.round(3), "m")
print(f"{'holding torque, N m':20}{'empty':>8}{'with 2 kg':>12}")
for joint, empty, loaded in zip(
    robot.joint_names, robot.gravity(q), robot.gravity(q, [payload]), strict=True
):
    print(f"{joint:20}{empty:z8.3f}{loaded:z12.3f}")

# The shoulder is above the origin, so the payload's lever is the tool's x.
lever = robot.forward_kinematics(q, "tool").translation[0]
assert abs((robot.gravity(q) - robot.gravity(q, [payload]))[1] - 2 * 9.80665 * lever) < 1e-9
