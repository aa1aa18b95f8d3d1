"""Recovers an unknown payload from noisy joint torques."""

from pathlib import Path

import numpy as np

import kinegen as kg

model = kg.Model.from_urdf(Path(__file__).parent / "robots/arm.urdf", variable_inertia=["tool"])
robot = kg.build(model)

# What a log of the real arm would hold: 10 s of sine waves, carrying 1.3 kg.
real = robot.fork()
real.set_payload("tool", 1.3, com=(0.06, 0, 0.02))
rates = np.array([1.1, 1.7, 2.9])
phase = np.linspace(0, 10, 2000)[:, None] * rates
q, qd, qdd = np.sin(phase), rates * np.cos(phase), -(rates**2) * np.sin(phase)
torques = real.inverse_dynamics(q, qd, qdd) + np.random.default_rng(0).normal(0, 0.05, q.shape)

# The tool is fixed to the forearm, so the payload is the change in that link's parameters.
fit = robot.identify(q, qd, qdd, torques, links=["forearm"])
print(fit)
change = dict(zip(fit.base.names, fit.values - fit.base.values, strict=True))
mass = change["forearm.m"]
along, up = change["forearm.mx"] / mass - 0.3, change["forearm.mz"] / mass
print(f"payload: {mass:.3f} kg, {along * 1e3:.0f} mm along the tool and {up * 1e3:.0f} mm above it")
assert abs(mass - 1.3) < 0.01 and abs(along - 0.06) < 0.003
