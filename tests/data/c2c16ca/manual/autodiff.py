import jax
import jax.numpy as jnp

import kinegen as kg

model = kg.Model.from_urdf("examples/robots/arm.urdf", variable_inertia=["tool"])
robot = kg.build(model)
arm = kg.for_jax(robot)


def miss(table, mass, push):
    def step(state, forces):
        loads = [kg.Force("tool", push)]
        return arm.step(*state, forces, 0.01, loads, parameters={"tool.mass": mass}), None

    (q, qd), _ = jax.lax.scan(step, (arm.neutral(), jnp.zeros(3)), table)
    return jnp.sum((q - 0.5) ** 2)


by_table, by_mass, by_push = jax.jit(jax.grad(miss, (0, 1, 2)))(jnp.ones((50, 3)), 1.0, jnp.ones(3))

import torch

arm = kg.for_torch(robot)
q, qd = torch.rand(4096, 3, requires_grad=True), torch.zeros(3)
q_next, qd_next = arm.step(q, qd, None, 0.01, parameters={"tool.mass": 1.0})
qd_next.square().sum().backward()
