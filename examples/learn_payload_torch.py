"""Learns a payload from recorded motions, by gradient descent through rollouts in PyTorch."""

from pathlib import Path

import numpy as np
import torch

import kinegen as kg

model = kg.Model.from_urdf(Path(__file__).parent / "robots/arm.urdf", variable_inertia=["tool"])
robot = kg.build(model)
arm, dt = kg.for_torch(robot), 0.01

# The recordings: 32 motions of 0.2 s under known efforts, with 1.3 kg in the tool.
rng = np.random.default_rng(0)
starts = rng.uniform(-1, 1, (32, 3))
efforts = robot.gravity(starts)[:, None] + rng.normal(0, 2, (32, 20, 3))
real = robot.fork()
real.set_parameters({"tool.mass": 1.3})
recorded = torch.tensor(real.simulate(starts, None, duration=0.2, dt=dt, forces=efforts).q[:, 1:])


def rollouts(mass):
    q, qd, positions = torch.tensor(starts), torch.zeros(3), []
    for forces in torch.tensor(efforts).unbind(1):
        q, qd = arm.step(q, qd, forces, dt, parameters={"tool.mass": mass})
        positions.append(q)
    return torch.stack(positions, 1)


log_mass = torch.tensor(0.3).log().requires_grad_()
optimizer = torch.optim.SGD([log_mass], lr=150)
for epoch in range(21):
    optimizer.zero_grad()
    error = torch.nn.functional.mse_loss(rollouts(log_mass.exp()), recorded)
    error.backward()
    optimizer.step()
    if epoch % 5 == 0:
        print(f"epoch {epoch:2}: the positions are off by {error.sqrt():.1e} rad")
print(f"payload: {log_mass.exp():.3f} kg")
assert abs(log_mass.exp() - 1.3) < 1e-3
