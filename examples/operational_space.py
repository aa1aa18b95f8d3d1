"""Moves a tool that holds 2 kg to a point, with and without telling the controller of the load."""

from pathlib import Path

import numpy as np

import kinegen as kg

model = kg.Model.from_urdf(Path(__file__).parent / "robots/arm.urdf", variable_inertia=["tool"])
unaware = kg.build(model)
loaded = unaware.fork()
loaded.set_payload("tool", 2.0, com=(0.05, 0, 0))

GOAL = np.array([0.3, 0.3, 0.5])
STIFFNESS, DAMPING = 400.0, 40.0


def final_error(belief):
    def efforts(t, q, qd):
        pose, J, M, bias = belief.control_terms(q, qd, "tool")
        J, drift = J[3:], belief.forward_acceleration_kinematics(q, qd, 0 * qd, "tool")[3:]
        wanted = STIFFNESS * (GOAL - pose.translation) - DAMPING * J @ qd
        inverse_inertia = J @ np.linalg.solve(M, J.T)
        return J.T @ np.linalg.solve(inverse_inertia, wanted - drift) + bias

    run = loaded.simulate([0, -1, 1.5], None, duration=1.5, dt=2e-3, forces=efforts)
    return np.linalg.norm(loaded.forward_kinematics(run.q[-1], "tool").translation - GOAL)


knowing, guessing = final_error(loaded), final_error(unaware)
print(f"error knowing the payload: {knowing * 1e3:.3f} mm; not knowing it: {guessing * 1e3:.1f} mm")
assert knowing < 1e-6 < guessing
