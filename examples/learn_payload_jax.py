"""Learns a payload from recorded motions, by gradient descent through rollouts in JAX."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import kinegen as kg

model = kg.Model.from_urdf(Path(__file__).parent / "robots/arm.urdf", variable_inertia=["tool"])
robot = kg.build(model)
arm, dt = kg.for_jax(robot), 0.01

# The recordings: 32 motions of 0.2 s under known efforts, with 1.3 kg in the tool.
rng = np.random.default_rng(0)
starts = rng.uniform(-1, 1, (32, 3))
efforts = robot.gravity(starts)[:, None] + rng.normal(0, 2, (32, 20, 3))
real = robot.fork()
real.set_parameters({"tool.mass": 1.3})
recorded = real.simulate(starts, None, duration=0.2, dt=dt, forces=efforts).q[:, 1:]


def rollout(mass, start, table):
    def step(state, forces):
        q, qd = arm.step(*state, forces, dt, parameters={"tool.mass": mass})
        return (q, qd), q

    return jax.lax.scan(step, (start, jnp.zeros(3)), table)[1]


@jax.jit
@jax.value_and_grad
def loss(log_mass):
    predicted = jax.vmap(rollout, (None, 0, 0))(jnp.exp(log_mass), starts, efforts)
    return jnp.mean((predicted - recorded) ** 2)


log_mass = jnp.log(0.3)
for epoch in range(21):
    error, slope = loss(log_mass)
    log_mass -= 150 * slope
    if epoch % 5 == 0:
        print(f"epoch {epoch:2}: the positions are off by {jnp.sqrt(error):.1e} rad")
print(f"payload: {jnp.exp(log_mass):.3f} kg")
assert abs(jnp.exp(log_mass) - 1.3) < 1e-3
