"""An operational-space controller, written once: simulated for 16 payloads, and exported to C.

It moves the tool to a point, with and without being told of the payload. Give a folder as the
argument to keep the export.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

import kinegen as kg

STIFFNESS, DAMPING = 400.0, 40.0
GOAL, MASSES = np.array([0.3, 0.3, 0.5]), np.linspace(0, 3, 16)


def miss(robot, q, goal):
    return robot.forward_kinematics(q, "tool").translation - goal


def reach(robot, q, qd, goal):
    """τ = Jᵀ Λ (a - J̇ q̇) + bias, where Λ = (J M⁻¹ Jᵀ)⁻¹ is the inertia at the tool."""
    _, J, M, bias = robot.control_terms(q, qd, "tool")
    J, drift = J[3:, :], robot.forward_acceleration_kinematics(q, qd, 0 * qd, "tool")[3:, :]
    wanted = -STIFFNESS * miss(robot, q, goal) - DAMPING * J @ qd
    return J.T @ (J @ M.solve(J.T)).solve(wanted - drift) + bias


model = kg.Model.from_urdf(Path(__file__).parent / "robots/arm.urdf", variable_inertia=["tool"])
model.add(kg.Function(reach, goal=3))
model.add(kg.Function(miss, goal=3))
unaware = kg.build(model)
loaded = unaware.fork()
loaded.set_payload("tool", MASSES, com=(0.05, 0, 0))


def final_errors(belief):
    """A function has the parameters of the robot that it came from."""
    controller, sensor = (belief.function(name).bind(goal=GOAL) for name in ("reach", "miss"))
    run = loaded.simulate([0, -1, 1.5], None, 1.5, dt=2e-3, forces=controller, sensors=[sensor])
    return np.linalg.norm(run.sensors["miss"][:, -1], axis=-1)


knowing, guessing = final_errors(loaded), final_errors(unaware)
for mass, known, guessed in list(zip(MASSES, knowing, guessing, strict=True))[::5]:
    print(f"{mass:.0f} kg: {known * 1e3:.3f} mm off if it is known, else {guessed * 1e3:.1f} mm")
assert knowing.max() < 1e-6 and np.all(np.diff(guessing) > 0)

with tempfile.TemporaryDirectory() as temporary:
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else temporary)
    kg.export(model, folder, name="arm", functions=["reach"])
    assert "arm_reach(" in (folder / "include/arm.h").read_text()
    print("in C, the controller is arm_reach")
